#include "../../fixtures/verify/short-kernels.cu"
#include "harness.cuh"

int main() {
  float *a = ones<float>(40 * 256), *b = ones<float>(40 * 256);
  cudaStream_t s;
  cudaStreamCreate(&s);
  cudaGraphExec_t quick_graph = captured(s, [&] { quick(a, b, s); }), slow_graph = captured(s, [&] { slow(a, b, s); });
  compare(10, [&] { quick(a, b, s); }, [&] { cudaGraphLaunch(quick_graph, s); });
  compare(17, [&] { slow(a, b, s); }, [&] { cudaGraphLaunch(slow_graph, s); }, 3);
}
