#include "../../fixtures/verify/rebuilt-graph.cu"
#include "harness.cuh"

void simulate_with_one_graph(float* a, float* b, cudaStream_t s) {
  cudaGraphExec_t exec = captured(s, [&] {
    for (int k = 0; k < 10; ++k) {
      nudge<<<40, 256, 0, s>>>(a, b);
      nudge<<<40, 256, 0, s>>>(b, a);
    }
  });
  for (int step = 0; step < 200; ++step) cudaGraphLaunch(exec, s);
  cudaGraphExecDestroy(exec);
}

int main() {
  float *a = ones<float>(40 * 256), *b = ones<float>(40 * 256);
  cudaStream_t s;
  cudaStreamCreate(&s);
  compare(17, [&] { simulate(a, b, s); }, [&] { simulate_with_one_graph(a, b, s); });
}
