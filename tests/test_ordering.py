"""The model of streams and events agrees with a real GPU."""

from pathlib import Path

MEASURED = Path(__file__).parents[1] / "fixtures/ordering/measured.txt"
SET_UP = """cudaStream_t a, b, p, q; cudaEvent_t e, f; int *host, *extra, pageable;
    cudaStreamCreate(&a); cudaStreamCreate(&b); cudaEventCreate(&e); cudaEventCreate(&f);
    cudaStreamCreateWithFlags(&p, cudaStreamNonBlocking); cudaStreamCreateWithFlags(&q, cudaStreamNonBlocking);
    cudaMallocHost(&host, 4); cudaMemcpyAsync(host, dev, 4, cudaMemcpyDeviceToHost, {s});""".replace("\n", "")
STEPS = {
    "R": "cudaEventRecord({e}, {s});",
    "W": "cudaStreamWaitEvent({s}, {e}, 0);",
    "S": "cudaStreamSynchronize({s});",
    "Q": "while (cudaStreamQuery({s}) == cudaErrorNotReady);",
    "K": "touch<<<1, 64, 0, {s}>>>(dev);",
    "E": "cudaEventSynchronize({e});",
    "V": "while (cudaEventQuery({e}) != cudaSuccess);",
    "D": "cudaMemcpy(&pageable, dev, 4, cudaMemcpyDeviceToHost);",
    "U": "cudaMemcpy(dev, &pageable, 4, cudaMemcpyHostToDevice);",
    "C": "cudaMemcpy(dev, dev + 1, 4, cudaMemcpyDeviceToDevice);",
    "M": "cudaMemset(dev, 0, 4);",
    "H": "cudaMallocHost(&extra, 4);",
    "P": "cudaMemcpyAsync(&pageable, dev, 4, cudaMemcpyDeviceToHost, {s});",
}
# CUDA documents that `cudaStreamWaitEvent` joins the legacy stream's order. For an event that was done, it did not.
KNOWN_MISSES = {"stale 0 Re0 Req Rep Wea Web Q-b", "stale 0 Rfq Weq Wfb C-- Wfp S-q S-b"}


def test_each_measured_sequence(lint):
    sequences = [line for line in MEASURED.read_text().splitlines() if not line.startswith("#")]
    functions = []
    for i, (_, stream, *steps) in enumerate(map(str.split, sequences)):
        body = " ".join(STEPS[call].format(e=event, s=queue) for call, event, queue in steps)
        functions.append(f"int f{i}(int* dev) {{ {SET_UP.format(s=stream)} {body} return *host; }}\n")
    findings = lint("__global__ void touch(int*) {}\n" + "".join(functions), select=["stale-host-read"]).findings
    reported = {sequences[finding.line - 2] for finding in findings}
    assert reported == {line for line in sequences if line.startswith("stale")} - KNOWN_MISSES
