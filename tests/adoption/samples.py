"""Small sources with one finding each, and a way to read reports."""

import launchlint

KERNEL = "__global__ void k(int* p) { *p = 0; }\n"
NOTE = KERNEL + "void f(int* p) { k<<<1, 1>>>(p); }\n"
WARNING = KERNEL + "void f(int* p, int n) { k<<<n, 1>>>(p); }\n"
BY_MACRO = KERNEL + "void f(int* p, int n) { k<<<n, THREADS>>>(p); }\n"
"""A warning if THREADS is 1."""
WAIT = "  cudaStreamSynchronize(s);\n"
SAFE = f"""int total(int* d, cudaStream_t s) {{
  int* h;
  cudaMallocHost(&h, 4);
  cudaMemcpyAsync(h, d, 4, cudaMemcpyDeviceToHost, s);
{WAIT}  return *h;
}}
"""
RACE = SAFE.replace(WAIT, "")
ON_TWO_STREAMS = """int total(int* d) {
  int* h;
  cudaStream_t s;
  cudaStreamCreate(&s);
  cudaMallocHost(&h, 4);
  cudaMemcpyAsync(h, d, 4, cudaMemcpyDeviceToHost, s);
  cudaStreamSynchronize(0);
  return *h;
}
"""
"""A race only if the default stream is per thread."""


def found(*paths, **options):
    report = launchlint.check(*paths, **options)
    assert not report.failures
    return [(finding.path, finding.rule) for finding in report.findings]


def paths(*arguments, **options):
    return [path for path, _ in found(*arguments, **options)]
