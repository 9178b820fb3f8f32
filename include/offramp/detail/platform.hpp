// Primitives that differ between CPU and GPU threads, for code that runs on both.
#pragma once

#include <sched.h>
#include <time.h>

#include <cstdint>
#include <type_traits>

#include "abi.hpp"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#error "Offramp's kernels need compute capability 7.0 or newer: pass nvcc -arch=native"
#endif

namespace offramp::detail {

/// Memory scope: the device's threads, or those and the host.
enum class Scope : std::uint8_t { device, system };

/// An atomic load. Ordering other accesses requires `fence`.
template <class Word>
OFFRAMP_ANYWHERE Word load_atomic(const Word& word) {
#ifdef __CUDA_ARCH__
  return *static_cast<const volatile Word*>(&word);
#else
  return __atomic_load_n(&word, __ATOMIC_ACQUIRE);
#endif
}

/// After a load that observed a `store_release`, makes the writes before that store visible.
OFFRAMP_ANYWHERE inline void fence([[maybe_unused]] Scope scope) {
#ifdef __CUDA_ARCH__
  scope == Scope::system ? __threadfence_system() : __threadfence();
#endif
}

template <class Word>
OFFRAMP_ANYWHERE void store_release(Word& word, std::type_identity_t<Word> value, Scope scope) {
  fence(scope);
#ifdef __CUDA_ARCH__
  *static_cast<volatile Word*>(&word) = value;
#else
  __atomic_store_n(&word, value, __ATOMIC_RELEASE);
#endif
}

OFFRAMP_ANYWHERE inline bool try_lock(std::uint32_t& lock) {
  if (load_atomic(lock) != 0) return false;
#ifdef __CUDA_ARCH__
  if (atomicExch(&lock, 1) != 0) return false;
  fence(Scope::device);
  return true;
#else
  return __atomic_exchange_n(&lock, 1, __ATOMIC_ACQUIRE) == 0;
#endif
}

template <class Number>
OFFRAMP_ANYWHERE Number fetch_add(Number& sum, Number term) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_integral_v<Number> && sizeof(Number) == 8) {
    return atomicAdd(reinterpret_cast<unsigned long long*>(&sum), term);
  } else {
    return atomicAdd(&sum, term);
  }
#else
  if constexpr (std::is_integral_v<Number>) {
    return __atomic_fetch_add(&sum, term, __ATOMIC_RELAXED);
  } else {
    Number expected{};
    Number desired = term;
    while (!__atomic_compare_exchange(&sum, &expected, &desired, true, __ATOMIC_RELAXED,
                                      __ATOMIC_RELAXED))
      desired = expected + term;
    return expected;
  }
#endif
}

/// Returns a unique id for each CPU thread, and null on a GPU.
OFFRAMP_ANYWHERE inline const void* get_thread_id() {
#ifdef __CUDA_ARCH__
  return nullptr;
#else
  const void* self = nullptr;
  asm("mov %%fs:0, %0" : "=r"(self));
  return self;
#endif
}

OFFRAMP_ANYWHERE inline std::uint32_t floor_log2(std::uint64_t value) {
#ifdef __CUDA_ARCH__
  return 63 - __clzll(static_cast<long long>(value));
#else
  return 63 - __builtin_clzll(value);
#endif
}

OFFRAMP_ANYWHERE inline void copy_bytes(void* to, const void* from, std::uint64_t bytes) {
#ifdef __CUDA_ARCH__
  // A GPU's memcpy copies single bytes, and one thread is fast only with many loads in flight.
  constexpr std::uint64_t batch = 8;
  auto* target = static_cast<char*>(to);
  const auto* source = static_cast<const char*>(from);
  const auto copy_words = [&]<class Word>(Word*) {
    if ((reinterpret_cast<std::uint64_t>(target) | reinterpret_cast<std::uint64_t>(source)) %
        sizeof(Word)) {
      return;
    }
    for (Word words[batch]; bytes >= sizeof words;
         bytes -= sizeof words, source += sizeof words, target += sizeof words) {
      for (std::uint64_t i = 0; i < batch; ++i) words[i] = reinterpret_cast<const Word*>(source)[i];
      for (std::uint64_t i = 0; i < batch; ++i) reinterpret_cast<Word*>(target)[i] = words[i];
    }
  };
  copy_words(static_cast<uint4*>(nullptr));
  copy_words(static_cast<std::uint32_t*>(nullptr));
  memcpy(target, source, bytes);
#else
  __builtin_memcpy(to, from, bytes);
#endif
}

/// Waits longer on each call.
class Backoff {
 public:
  OFFRAMP_ANYWHERE void pause() {
    ++pause_count_;
#ifdef __CUDA_ARCH__
    __nanosleep(64U << (pause_count_ < 32 ? pause_count_ / 4 : 8));
#else
    const timespec sleep_time{0, 20'000};
    if (pause_count_ < 200) {
      __builtin_ia32_pause();
    } else if (pause_count_ < 2000) {
      sched_yield();  // the host thread may need this core to respond
    } else {
      nanosleep(&sleep_time, nullptr);
    }
#endif
  }

 private:
  std::uint32_t pause_count_ = 0;
};

struct ThreadExit {};

/// Requires that the host has already recorded the launch's failure.
[[noreturn]] OFFRAMP_ANYWHERE inline void exit_thread() {
#ifdef __CUDA_ARCH__
  asm volatile("exit;");
  __builtin_unreachable();
#else
  throw ThreadExit{};
#endif
}

}  // namespace offramp::detail
