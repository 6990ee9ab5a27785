#include "../../fixtures/verify/child-per-thread.cu"
#include "harness.cuh"

__global__ void visit_and_mark(int* cells) { cells[blockIdx.x * blockDim.x + threadIdx.x] += 1; }

int main() {
  int* cells = ones<int>(1024);
  compare(7, [&] { visit_all(cells); }, [&] { visit_and_mark<<<4, 256>>>(cells); });
}
