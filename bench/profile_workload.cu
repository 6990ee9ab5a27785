// profile_workload LAUNCHES MICROSECONDS [queued|waited|crash|killed|threads]
//
// Launches a kernel that takes a given time, and prints the microseconds that each launch took and the peak MiB.
#include <sys/resource.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

__global__ void spin(long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {
  }
}

static void launch(long count, long long cycles, bool waits) {
  for (long i = 0; i < count; ++i) {
    spin<<<1, 1, 0, cudaStreamPerThread>>>(cycles);
    if (waits) cudaStreamSynchronize(cudaStreamPerThread);
  }
  cudaStreamSynchronize(cudaStreamPerThread);
}

int main(int argc, char** argv) {
  long count = atol(argv[1]);
  std::string mode = argc > 3 ? argv[3] : "queued";
  int kilohertz;
  cudaDeviceGetAttribute(&kilohertz, cudaDevAttrClockRate, 0);
  long long cycles = atof(argv[2]) * kilohertz / 1000;
  launch(1000, cycles, false);

  auto start = std::chrono::steady_clock::now();
  std::vector<std::thread> threads;
  for (int i = 0; i < (mode == "threads" ? 4 : 0); ++i) threads.emplace_back(launch, count / 4, cycles, false);
  for (auto& each : threads) each.join();
  if (threads.empty()) launch(count, cycles, mode == "waited");
  std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("%.3f %ld\n", taken.count() / count, usage.ru_maxrss / 1024);
  fflush(stdout);
  if (mode == "crash" || mode == "killed") raise(mode == "crash" ? SIGSEGV : SIGKILL);
  return cudaDeviceSynchronize() != cudaSuccess;
}
