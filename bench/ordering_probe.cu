// Measures whether a sequence of calls makes the host wait for a download. It made fixtures/ordering/measured.txt:
//
//   nvcc -arch=native -o probe bench/ordering_probe.cu && grep -v '^#' fixtures/ordering/measured.txt | cut -d' ' -f2- | ./probe
//
// A line names the download's stream, then steps of three characters: the call, an event (e, f) and a stream.
// Stream 0 is the legacy default stream, a and b are blocking, and p and q are not.
#include <iostream>
#include <sstream>
#include <string>

__global__ void produce(int* out) {
  long long start = clock64();
  while (clock64() - start < 12000000) {}
  *out = 2;
}
__global__ void touch(int* v) { v[threadIdx.x] = 0; }

cudaStream_t streams[128];
cudaEvent_t events[128];
int *host, *dev, *spare;

bool is_fresh(const std::string& line) {
  int pageable = 0, *extra = nullptr;
  for (char name : {'e', 'f'}) cudaEventCreate(&events[name]);
  cudaMemset(dev, 0, sizeof *dev);
  cudaDeviceSynchronize();
  *host = 1;

  std::istringstream steps(line);
  std::string step;
  steps >> step;
  produce<<<1, 32, 0, streams[step[0]]>>>(dev);
  cudaMemcpyAsync(host, dev, sizeof *dev, cudaMemcpyDeviceToHost, streams[step[0]]);
  while (steps >> step) {
    cudaEvent_t e = events[step[1]];
    cudaStream_t s = streams[step[2]];
    switch (step[0]) {
      case 'R': cudaEventRecord(e, s); break;
      case 'W': cudaStreamWaitEvent(s, e, 0); break;
      case 'S': cudaStreamSynchronize(s); break;
      case 'Q': while (cudaStreamQuery(s) == cudaErrorNotReady) {} break;
      case 'K': touch<<<1, 64, 0, s>>>(spare); break;
      case 'E': cudaEventSynchronize(e); break;
      case 'V': while (cudaEventQuery(e) != cudaSuccess) {} break;
      case 'D': cudaMemcpy(&pageable, spare, 4, cudaMemcpyDeviceToHost); break;
      case 'U': cudaMemcpy(spare, &pageable, 4, cudaMemcpyHostToDevice); break;
      case 'C': cudaMemcpy(spare, spare + 1, 4, cudaMemcpyDeviceToDevice); break;
      case 'M': cudaMemset(spare, 0, 4); break;
      case 'H': cudaMallocHost(&extra, 4); break;
      case 'P': cudaMemcpyAsync(&pageable, spare, 4, cudaMemcpyDeviceToHost, s); break;
    }
  }
  bool fresh = *static_cast<volatile int*>(host) == 2;

  cudaDeviceSynchronize();
  if (extra) cudaFreeHost(extra);
  for (char name : {'e', 'f'}) cudaEventDestroy(events[name]);
  return fresh;
}

int main() {
  for (char name : {'a', 'b'}) cudaStreamCreate(&streams[name]);
  for (char name : {'p', 'q'}) cudaStreamCreateWithFlags(&streams[name], cudaStreamNonBlocking);
  cudaHostAlloc(&host, sizeof *host, cudaHostAllocMapped);
  cudaMalloc(&dev, sizeof *dev);
  cudaMalloc(&spare, 1024);
  is_fresh("0 K-0 M-- C--");  // A first launch can wait for the device while its module loads.
  for (std::string line; std::getline(std::cin, line);) {
    bool first = is_fresh(line);
    std::cout << (first != is_fresh(line) ? "mixed " : first ? "fresh " : "stale ") << line << std::endl;
  }
}
