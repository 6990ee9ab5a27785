// Times a case of fixtures/verify against a remedy that is written out in full. It shares no code with the verifier.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

template <class T> T* ones(size_t count) {
  std::vector<T> host(count, T(1));
  T* device;
  cudaMalloc(&device, count * sizeof(T));
  cudaMemcpy(device, host.data(), count * sizeof(T), cudaMemcpyHostToDevice);
  return device;
}

template <class F> double microseconds(F run) {
  cudaDeviceSynchronize();
  auto start = std::chrono::steady_clock::now();
  run();
  if (cudaDeviceSynchronize() || cudaGetLastError()) std::exit(1);
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

template <class F> double warm_median(F run, int samples) {
  std::vector<double> times;
  for (int i = 0; i < samples + 2; ++i) times.push_back(microseconds(run));
  std::sort(times.begin() + 2, times.end());
  return times[2 + samples / 2];
}

// Prints the finding's line, and both times.
template <class A, class B> void compare(int line, A as_written, B remedied, int samples = 21) {
  double before = warm_median(as_written, samples);
  std::printf("%d %f %f\n", line, before, warm_median(remedied, samples));
}

template <class F> cudaGraphExec_t captured(cudaStream_t stream, F queue) {
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  queue();
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&exec, graph, 0);
  cudaGraphDestroy(graph);
  return exec;
}
