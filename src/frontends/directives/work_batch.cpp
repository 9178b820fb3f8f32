#include "frontends/directives/work_batch.hpp"

#include <pthread.h>

#include <utility>

namespace offramp::directives {
namespace {

constexpr std::size_t max_scalar_bytes = 32;

bool is_on_stack(std::uintptr_t address) {
  static thread_local const std::span<const char> stack = [] {
    pthread_attr_t attributes;
    void* start = nullptr;
    std::size_t bytes = 0;
    if (::pthread_getattr_np(::pthread_self(), &attributes) == 0) {
      ::pthread_attr_getstack(&attributes, &start, &bytes);
      ::pthread_attr_destroy(&attributes);
    }
    return std::span{static_cast<const char*>(start), bytes};
  }();
  return stack.empty() || address - to_address(stack.data()) < stack.size();
}

}  // namespace

const Stream& WorkBatch::get_stream() {
  if (queue_ != nullptr) return queue_->stream;
  if (!stream_) {
    queues_.wait_for_all();
    stream_.emplace(device_.acquire_stream());
  }
  return *stream_;
}

DeviceMemory WorkBatch::allocate(std::size_t bytes) try {
  return device_.allocate_shared(bytes);
} catch (const Error& error) {
  if (error.status() != OFFRAMP_OUT_OF_MEMORY) throw;
  queues_.wait_for_all();
  return device_.allocate_shared(bytes);
}

void WorkBatch::release_memory(DeviceMemory memory) {
  if (memory) released_.push_back(std::move(memory));
}

void WorkBatch::upload(std::uintptr_t to, std::uintptr_t from, std::size_t bytes) {
  const auto* source = reinterpret_cast<const void*>(from);
  if (queue_ != nullptr) return queues_.upload(*queue_, to, source, bytes);
  last_event_ = device_.upload(get_stream(), to, source, bytes);
}

void WorkBatch::download(std::uintptr_t to, std::uintptr_t from, std::size_t bytes) {
  auto* target = reinterpret_cast<void*>(to);
  last_event_ = queue_ != nullptr ? queues_.download(*queue_, target, from, bytes)
                                  : device_.download(get_stream(), target, from, bytes);
  // GCC passes the scalars of `kernels` and `serial` in temporaries that it reads back and reuses
  // immediately.
  if (queue_ != nullptr && has_region_ && bytes <= max_scalar_bytes && is_on_stack(to))
    scalar_download_ = last_event_;
}

void WorkBatch::copy(std::uintptr_t to, std::uintptr_t from, std::size_t bytes) {
  last_event_ = device_.copy(get_stream(), to, from, bytes);
}

void WorkBatch::fill(std::uintptr_t to, int value, std::size_t bytes) {
  last_event_ = RegionDevice::fill(get_stream(), to, value, bytes);
}

void WorkBatch::write_pointer(std::uintptr_t to, std::uintptr_t value) {
  last_event_ = RegionDevice::upload_immediate(get_stream(), to, &value, sizeof value);
}

void WorkBatch::run_region(const Region& region, std::span<const std::uintptr_t> arguments) {
  last_event_ = RegionDevice::run(get_stream(), region, arguments);
  has_region_ = true;
}

void WorkBatch::finish() {
  if (queue_ != nullptr) {
    if (scalar_download_) std::exchange(scalar_download_, {})->wait();
    if (!released_.empty()) queues_.retain_memory(std::exchange(released_, {}));
    return;
  }
  if (stream_) {
    last_event_.wait();
    device_.release_stream(std::move(*stream_));
    stream_.reset();
  } else if (!released_.empty()) {
    queues_.wait_for_all();
  }
  released_.clear();
}

}  // namespace offramp::directives
