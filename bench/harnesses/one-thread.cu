#include "../../fixtures/verify/one-thread.cu"
#include "harness.cuh"

int main() {
  const int n = 1 << 20;
  float* v = ones<float>(n);
  compare(7, [&] { halve_all(v, n); }, [&] { halve<<<n / 256, 256>>>(v, n); });
}
