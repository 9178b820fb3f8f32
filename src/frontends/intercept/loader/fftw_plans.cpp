#include "frontends/intercept/loader/fftw_plans.hpp"

#include <array>

#include "frontends/intercept/hook.hpp"
#include "frontends/intercept/loader/threads.hpp"

namespace offramp::loader {
namespace {

// A set-associative table with one cache line of slots per bucket. It is lock-free, so concurrent
// executions and a fork at any time are safe.
constexpr std::size_t way_count = 8;
constexpr int bucket_bits = 10;
constexpr std::size_t capacity = way_count << bucket_bits;
constexpr std::uint64_t empty_slot = 0;
constexpr std::uint64_t reserved_slot = 1;

alignas(64) constinit std::array<std::atomic<std::uint64_t>, capacity> handles{};
constinit std::array<const void*, capacity> libraries{};

// Raw bytes, so that the array is zero-initialized and takes no space in the file.
alignas(FftCall) constinit std::array<std::array<std::byte, sizeof(FftCall)>, capacity> plans{};

std::size_t get_first_slot(std::uint64_t handle) {
  return ((handle * 0x9e3779b97f4a7c15) >> (64 - bucket_bits)) * way_count;
}

/// Returns `capacity` if `handle` is not found.
std::size_t find_slot(std::uint64_t handle) {
  for (std::size_t slot = get_first_slot(handle), end = slot + way_count; slot < end; ++slot) {
    if (handles[slot].load(std::memory_order_acquire) == handle) return slot;
  }
  return capacity;
}

void clear_slot(std::size_t slot) {
  handles[slot] = empty_slot;
  --registered_plan_count;
}

}  // namespace

void register_plan(std::uint64_t handle, const void* library, const FftCall& plan) {
  // Reserve half of each bucket for large plans, so that small ones cannot prevent their offload.
  const std::size_t usable_ways =
      plan.point_count < get_min_gpu_work(fft_routine) && job->settings.mode != OffloadMode::always
          ? way_count / 2
          : way_count;
  for (std::size_t slot = get_first_slot(handle), end = slot + usable_ways; slot < end; ++slot) {
    if (std::uint64_t expected = empty_slot;
        handles[slot].compare_exchange_strong(expected, reserved_slot)) {
      libraries[slot] = library;
      __builtin_memcpy(plans[slot].data(), &plan, sizeof plan);
      ++registered_plan_count;
      handles[slot] = handle;
      return;
    }
  }
}

const FftCall* find_plan(std::uint64_t handle, const void* library) {
  const std::size_t slot = find_slot(handle);
  if (slot == capacity || handle <= reserved_slot || libraries[slot] != library) return nullptr;
  return reinterpret_cast<const FftCall*>(plans[slot].data());
}

void unregister_plan(std::uint64_t handle) {
  if (const std::size_t slot = find_slot(handle); slot != capacity && handle > reserved_slot) {
    clear_slot(slot);
  }
}

void unregister_plans(const void* library) {
  for (std::size_t slot = 0; slot < capacity && registered_plan_count > 0; ++slot) {
    if (handles[slot] > reserved_slot && libraries[slot] == library) clear_slot(slot);
  }
}

}  // namespace offramp::loader
