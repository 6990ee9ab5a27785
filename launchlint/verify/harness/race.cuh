// Makes a race go the wrong way every time, by holding the stream just before the flagged copy or kernel.
//
//     ./experiment                          held, as written
//     LAUNCHLINT_WAIT=1 ./experiment        held, with the remedy: a wait for that work before the host's use
//     LAUNCHLINT_HOLD_MS=0 LAUNCHLINT_WAIT=1 ./experiment       not held: what the program should see
//
// The hold is a host function that sleeps, so a wait that does cover the work ends as it always would.
#pragma once

#include <unistd.h>

#include <atomic>
#include <cstring>
#include <deque>
#include <mutex>
#include <type_traits>
#include <vector>

#include "device.cuh"
#include "queue.cuh"
#include "report.cuh"

namespace launchlint {

using Show = std::string (*)(const void*);

template <class T> std::string show(const void* address) {
  char text[80] = "0x";
  if constexpr (std::is_floating_point_v<T>) std::snprintf(text, sizeof text, "%.*g", sizeof(T) > 4 ? 17 : 9, double(*(const T*)address));
  else if constexpr (std::is_unsigned_v<T>) return std::to_string((unsigned long long)*(const T*)address);
  else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) return std::to_string((long long)*(const T*)address);
  else
    for (size_t i = 0; i < sizeof(T) && i < 32; ++i) std::snprintf(text + 2 + 2 * i, 3, "%02x", ((const unsigned char*)address)[i]);
  return text;
}

// What the flagged work does with the host's memory.
enum class Access { reads, writes };

class Race {
 public:
  bool is_armed = false;

  void hold_next_work(Access access, Work::Kind kind) {
    if (is_armed) is_next_ = true, access_ = access, kind_ = kind;
  }

  void before(const Work& work) {
    if (!is_next_ || work.kind != kind_) return;
    is_next_ = false;
    if (held_.size() == most_holds) return uses_ ? conclude() : void();
    if (held_.empty()) prepare();
    Held& held = held_.emplace_back();
    held.host = (char*)(access_ == Access::writes ? work.to : work.from), held.bytes = work.bytes;
    if (access_ == Access::reads && held.host && work.to) {
      held.intended.assign(held.host, std::min(work.bytes, most_bytes));
      held.arrived = arrivals_ + (held_.size() - 1) * most_bytes;
    }
    require(cudaLaunchHostFunc(work.stream, hold, current_ = &held), "holding the stream");
  }

  void after(const Work& work) {
    if (!current_) return;
    Held& held = *current_;
    current_ = nullptr;
    if (held.arrived) cudaMemcpyAsync(held.arrived, work.to, held.intended.size(), cudaMemcpyDefault, work.stream);
    require(cudaLaunchHostFunc(work.stream, inspect, &held), "watching the stream");
    require(cudaEventCreateWithFlags(&held.done, cudaEventDisableTiming), "creating an event");
    require(cudaEventRecord(held.done, work.stream), "recording an event");
  }

  void read(const void* address, Show show) {
    if (use(address)) report(R"("event": "read", "value": "%s")", show(address).c_str());
  }

  void write(const void* address, size_t bytes, Show show) {
    if (Held* held = use(address)) {
      std::lock_guard<std::mutex> lock(mutex_);
      held->writes.push_back({(const char*)address, bytes, show, show(address)});
    }
  }

  // For a use that is no single lvalue, such as a `memcpy` or a release.
  void read_all() {
    if (Held* held = use(nullptr))
      for (size_t i = 0; held->host && i + 4 <= held->bytes && i < 4 * most_uses; i += 4)
        report(R"("event": "read", "value": "%s")", show<int>(held->host + i).c_str());
  }
  void write_all(bool stands_in_for_next_owner) {
    Held* held = use(nullptr);
    if (held && held->host && stands_in_for_next_owner) std::memset(held->host, 0x7f, held->bytes);
  }

 private:
  struct Write {
    const char* address;
    size_t bytes;
    Show show;
    std::string before, after_hold;
  };
  struct Held {
    char *host = nullptr, *arrived = nullptr;  // `host` is null where the range is unknown, as for a kernel.
    size_t bytes = 0;
    std::string intended;
    std::vector<Write> writes;
    std::atomic<bool> is_over{false};
    cudaEvent_t done = nullptr;
  };
  static constexpr size_t most_holds = 16, most_uses = 4096, most_bytes = 1 << 20;

  // The latest held work that touches the address. This is also where the remedy goes.
  Held* use(const void* address) {
    for (auto held = held_.rbegin(); held != held_.rend(); ++held) {
      if (address && held->host && size_t((const char*)address - held->host) >= held->bytes) continue;
      if (++uses_ > most_uses) conclude();
      if (waits_) require(cudaEventSynchronize(held->done), "the remedy's wait");
      report(R"("event": "use", "early": %s)", held->is_over ? "false" : "true");
      return &*held;
    }
    return nullptr;
  }

  void prepare() {
    report(R"("event": "reached")");
    if (access_ == Access::reads) require(cudaMallocHost(&arrivals_, most_holds * most_bytes), "allocating a buffer");
    std::atexit([] { cudaDeviceSynchronize(); });
  }

  static void conclude() { cudaDeviceSynchronize(), leave(0); }

  static void CUDART_CB hold(void* data) {
    Held& held = *(Held*)data;
    usleep(1000 * setting("HOLD_MS", 100));
    std::lock_guard<std::mutex> lock(mutex_);
    for (Write& write : held.writes) write.after_hold = write.show(write.address);
    held.is_over = true;
  }

  // Runs straight after the work, and tells what it got, or what it left of the host's writes.
  static void CUDART_CB inspect(void* data) {
    Held& held = *(Held*)data;
    std::lock_guard<std::mutex> lock(mutex_);
    if (held.arrived) {
      size_t size = held.writes.empty() ? 4 : held.writes[0].bytes, offset = 0;
      Show shown = held.writes.empty() ? show<int> : held.writes[0].show;
      while (offset < held.intended.size() && held.arrived[offset] == held.intended[offset]) ++offset;
      offset = offset == held.intended.size() ? 0 : offset - offset % size;
      if (offset + size > held.intended.size()) shown = show<unsigned char>;
      return outcome(shown(held.arrived + offset), shown(held.intended.data() + offset));
    }
    for (Write& write : held.writes) {
      if (write.after_hold.empty()) continue;
      if (access_ == Access::reads) outcome(write.after_hold, write.before);
      else outcome(write.show(write.address), write.after_hold);
    }
  }

  static void outcome(const std::string& value, const std::string& expected) {
    report(R"("event": "outcome", "value": "%s", "expected": "%s")", value.c_str(), expected.c_str());
  }

  static inline std::mutex mutex_;
  static inline Access access_;
  Work::Kind kind_ = Work::copy;
  bool is_next_ = false, waits_ = setting("WAIT", 0);
  std::deque<Held> held_;
  Held* current_ = nullptr;
  char* arrivals_ = nullptr;
  size_t uses_ = 0;
};

inline Race& race() {
  static Race& only = *new Race;  // Host functions may still use it as the program exits.
  return only;
}

// The work may be queued by a helper that others call too. Holds start when the flagged call of it is reached.
inline void arm() { race().is_armed = true; }
inline void hold_next_copy(Access access) { race().hold_next_work(access, Work::copy); }
inline void hold_next_kernel(Access access) { race().hold_next_work(access, Work::launch); }

template <class T> __host__ __device__ T& read(T& lvalue) {
#ifndef __CUDA_ARCH__
  race().read((const void*)&lvalue, show<std::remove_cv_t<T>>);
#endif
  return lvalue;
}

template <class T> __host__ __device__ T& written(T& lvalue) {
#ifndef __CUDA_ARCH__
  race().write((const void*)&lvalue, sizeof(T), show<std::remove_cv_t<T>>);
#endif
  return lvalue;
}

inline void before_read() { race().read_all(); }
inline void before_write() { race().write_all(false); }
inline void before_release() { race().write_all(true); }

bool before(Work& work) { return race().before(work), true; }
void after(const Work& work) { race().after(work); }

}  // namespace launchlint
