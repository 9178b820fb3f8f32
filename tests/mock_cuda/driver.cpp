// The mock's libcuda.so.1.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include "gpu.hpp"

namespace {

std::size_t get_setting(const char* name, std::size_t default_value) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::strtoull(value, nullptr, 10) : default_value;
}

struct Range {
  std::size_t bytes;
  std::byte* backing;
};
using Ranges = std::map<std::uintptr_t, Range>;

std::byte* find_backing(const Ranges& ranges, std::uintptr_t address, std::size_t bytes) {
  auto after = ranges.upper_bound(address);
  if (after == ranges.begin()) return nullptr;
  const auto& [start, range] = *--after;
  return address - start + bytes <= range.bytes ? range.backing + (address - start) : nullptr;
}

std::mutex mutex;  // guards everything below, and the members of contexts and streams
std::condition_variable& work_completed =
    *new std::condition_variable;  // streams outlive exit handlers
std::atomic<bool> initialized = false;
thread_local CUcontext current = nullptr;

}  // namespace

struct CUctx_st {
  Ranges allocations;
  Ranges pinned;
  std::set<CUstream> streams;
  std::size_t used_bytes = 0;
  std::size_t kernel_count = 0;
  bool is_hung = false;  // in a kernel that never ends
  std::atomic<CUresult> sticky_error = CUDA_SUCCESS;
};

struct CUstream_st {
  CUcontext context = current;
  std::deque<std::function<void()>> work;
  std::condition_variable work_arrived;
  std::thread thread{[this] { run(); }};

  void run() {
    std::minstd_rand random{static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(this) >> 4)};
    std::unique_lock lock{mutex};
    while (true) {
      work_arrived.wait(lock, [&] { return !work.empty() && !context->is_hung; });
      const auto& next = work.front();
      lock.unlock();
      if (random() % 64 == 0) std::this_thread::sleep_for(std::chrono::microseconds{150});
      if (context->sticky_error == CUDA_SUCCESS) next();
      lock.lock();
      work.pop_front();
      work_completed.notify_all();
    }
  }
};

struct CUevent_st {
  CUcontext context = current;
  std::shared_ptr<std::atomic<bool>> completed;
  int query_count = 0;  // since it was recorded
};

namespace {

std::map<CUdevice, CUctx_st>& contexts = *new std::map<CUdevice, CUctx_st>;

int get_gpu_count() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && *visible == '\0') return 0;
  return static_cast<int>(get_setting("CUDA_MOCK_GPUS", 2));
}
std::size_t get_total_memory() { return get_setting("CUDA_MOCK_MEMORY", std::size_t{4} << 30); }

/// Runs `body` under the lock if there is a current context with no sticky error.
template <class Body>
CUresult run_in_context(const Body& body) {
  if (const CUresult status = mock_cuda::get_context_status()) return status;
  std::unique_lock lock{mutex};
  return body(lock);
}

/// Counts a step and injects the fault at CUDA_MOCK_FAULT_STEP. Returns the caller's status.
CUresult inject_fault() {
  static std::size_t step_count = 0;
  if (++step_count != get_setting("CUDA_MOCK_FAULT_STEP", 0)) return CUDA_SUCCESS;
  const std::string_view fault = std::getenv("CUDA_MOCK_FAULT");
  if (fault == "die") std::raise(SIGKILL);
  if (fault == "stop") std::raise(SIGSTOP);
  if (fault == "block") ::pause();
  if (fault == "lose") current->sticky_error = CUDA_ERROR_ILLEGAL_ADDRESS;
  if (fault == "spin") current->is_hung = true;
  return fault == "refuse" ? CUDA_ERROR_OUT_OF_MEMORY : current->sticky_error.load();
}

CUresult enqueue(CUstream stream, std::function<void()> work) {
  if (!current->streams.contains(stream)) return CUDA_ERROR_INVALID_HANDLE;
  if (const CUresult fault = inject_fault()) return fault;
  stream->work.push_back(std::move(work));
  stream->work_arrived.notify_one();
  return CUDA_SUCCESS;
}

std::uintptr_t to_integer(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

// A real driver would accept pageable memory, but might block, which Offramp must never allow.
CUresult enqueue_copy(const CUDA_MEMCPY2D& copy, CUstream stream) {
  return run_in_context([&](auto&) {
    const auto resolve_endpoint = [&](CUmemorytype type, const void* host, CUdeviceptr device,
                                      std::size_t pitch) {
      const std::size_t bytes = (pitch * (copy.Height - 1)) + copy.WidthInBytes;
      if (pitch < copy.WidthInBytes || (copy.Height > 1 && pitch >> 31 != 0)) {
        return static_cast<std::byte*>(nullptr);
      }
      return type == CU_MEMORYTYPE_HOST ? find_backing(current->pinned, to_integer(host), bytes)
                                        : find_backing(current->allocations, device, bytes);
    };
    const std::byte* from =
        resolve_endpoint(copy.srcMemoryType, copy.srcHost, copy.srcDevice, copy.srcPitch);
    std::byte* to =
        resolve_endpoint(copy.dstMemoryType, copy.dstHost, copy.dstDevice, copy.dstPitch);
    if (from == nullptr || to == nullptr) return CUDA_ERROR_INVALID_VALUE;
    return enqueue(stream, [=] {
      for (std::size_t line = 0; line < copy.Height; ++line) {
        std::memcpy(to + (line * copy.dstPitch), from + (line * copy.srcPitch), copy.WidthInBytes);
      }
    });
  });
}

CUresult enqueue_contiguous_copy(CUDA_MEMCPY2D copy, std::size_t bytes, CUstream stream) {
  copy.srcPitch = copy.dstPitch = copy.WidthInBytes = bytes;
  copy.Height = 1;
  return enqueue_copy(copy, stream);
}

}  // namespace

CUresult mock_cuda::get_context_status() {
  if (!initialized) return CUDA_ERROR_NOT_INITIALIZED;
  return current == nullptr ? CUDA_ERROR_INVALID_CONTEXT : current->sticky_error.load();
}

CUcontext mock_cuda::get_current_context() { return current; }

bool mock_cuda::can_create_handle() {
  static std::atomic<std::size_t> handle_count = 0;
  return get_context_status() == CUDA_SUCCESS &&
         ++handle_count > get_setting("CUDA_MOCK_FAILED_HANDLES", 0);
}

std::byte* mock_cuda::get_backing_memory(const void* device_address, std::size_t bytes) {
  const std::lock_guard lock{mutex};
  return find_backing(current->allocations, to_integer(device_address), bytes);
}

CUresult mock_cuda::launch(CUstream stream, std::function<void()> kernel) {
  return run_in_context([&](auto&) {
    if (++current->kernel_count == get_setting("CUDA_MOCK_FAULT_AT", 0)) {
      kernel = [context = current] { context->sticky_error = CUDA_ERROR_ILLEGAL_ADDRESS; };
    }
    const char* stall_file = std::getenv("CUDA_MOCK_STALL_FILE");
    if (stall_file != nullptr && ::unlink(stall_file) == 0) {
      kernel = [original = std::move(kernel), release_file = std::string{stall_file} + ".end"] {
        while (::access(release_file.c_str(), F_OK) != 0) ::usleep(5000);
        original();
      };
    }
    return enqueue(stream, std::move(kernel));
  });
}

CUresult cuInit(unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  // As with the real driver, a failure lasts as long as the process.
  const char* fault_file = std::getenv("CUDA_MOCK_FAULT_FILE");
  static const bool has_failed = fault_file != nullptr && ::unlink(fault_file) == 0;
  if (has_failed) return CUDA_ERROR_UNKNOWN;
  initialized = get_gpu_count() > 0;
  return initialized ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int* version) {
  *version = static_cast<int>(get_setting("CUDA_MOCK_VERSION", CUDA_VERSION));
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "mock CUDA error";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = get_gpu_count();
  return initialized ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = 100 + ordinal;  // a handle, not the ordinal
  return initialized && ordinal < get_gpu_count() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice /*device*/) {
  std::snprintf(name, length, "Mock, not a GPU");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  *uuid = {{static_cast<char>(device)}};
  const std::size_t machine_id = get_setting("CUDA_MOCK_MACHINE", 0);
  std::memcpy(uuid->bytes + 1, &machine_id, sizeof machine_id);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* address, int length, CUdevice device) {
  std::snprintf(address, length, "0000:%02X:00.0", device - 99);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  const std::map<CUdevice_attribute, long> values{
      {CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, get_setting("CUDA_MOCK_COMPUTE_MODE", 0)},
      {CU_DEVICE_ATTRIBUTE_INTEGRATED, get_setting("CUDA_MOCK_INTEGRATED", 0)},
      // The figures of an H100 SXM.
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, get_setting("CUDA_MOCK_CAPABILITY", 90) / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, get_setting("CUDA_MOCK_CAPABILITY", 90) % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, get_setting("CUDA_MOCK_MULTIPROCESSORS", 132)},
      {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1'980'000},
      {CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO,
       get_setting("CUDA_MOCK_FP64_RATIO", 2)}};
  if (!values.contains(attribute)) return CUDA_ERROR_INVALID_VALUE;
  *value = static_cast<int>(values.at(attribute));
  return CUDA_SUCCESS;
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, std::size_t count, CUstream stream) {
  return run_in_context([&](auto&) {
    auto* words =
        reinterpret_cast<unsigned*>(find_backing(current->allocations, to, count * sizeof value));
    if (words == nullptr) return CUDA_ERROR_INVALID_VALUE;
    return enqueue(stream, [=] { std::fill_n(words, count, value); });
  });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, std::size_t bytes) {
  return run_in_context([&](auto&) {
    const std::byte* source = find_backing(current->allocations, from, bytes);
    if (source != nullptr) std::memcpy(to, source, bytes);
    return source != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, std::size_t bytes) {
  return run_in_context([&](auto&) {
    std::byte* target = find_backing(current->allocations, to, bytes);
    if (target != nullptr) std::memcpy(target, from, bytes);
    return target != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  if (device < 100 || device >= 100 + get_gpu_count()) return CUDA_ERROR_INVALID_DEVICE;
  const std::lock_guard lock{mutex};
  *context = &contexts[device];
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice /*device*/) { return CUDA_SUCCESS; }

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = current;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  current = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  return run_in_context([&](auto& lock) {
    work_completed.wait(lock, [&] {
      return std::ranges::all_of(current->streams,
                                 [](CUstream stream) { return stream->work.empty(); });
    });
    return current->sticky_error.load();
  });
}

CUresult cuMemGetInfo(std::size_t* available, std::size_t* total) {
  return run_in_context([&](auto&) {
    *total = get_total_memory();
    *available = *total - current->used_bytes;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  return run_in_context([&](auto&) {
    if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
    if (const CUresult fault = inject_fault()) return fault;
    const std::size_t unreported_bytes = get_setting("CUDA_MOCK_TAKEN", 0);
    if (bytes > get_total_memory() - unreported_bytes - current->used_bytes)
      return CUDA_ERROR_OUT_OF_MEMORY;
    *address = to_integer(::mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    current->allocations[*address] = {bytes, new std::byte[bytes]};
    std::memset(current->allocations[*address].backing, 0xff, bytes);
    current->used_bytes += bytes;
    return CUDA_SUCCESS;
  });
}

// Freeing does not wait for streams here, so that a sanitizer sees memory freed while in use.
CUresult cuMemFree(CUdeviceptr address) {
  return run_in_context([&](auto&) {
    const auto entry = current->allocations.extract(address);
    if (entry.empty()) return CUDA_ERROR_INVALID_VALUE;
    ::munmap(reinterpret_cast<void*>(address), entry.mapped().bytes);
    delete[] entry.mapped().backing;
    current->used_bytes -= entry.mapped().bytes;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemHostRegister(void* address, std::size_t bytes, unsigned /*flags*/) {
  return run_in_context([&](auto&) {
    if (const CUresult fault = inject_fault()) return fault;
    if (find_backing(current->pinned, to_integer(address), 1) != nullptr) {
      return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    }
    current->pinned[to_integer(address)] = {bytes, static_cast<std::byte*>(address)};
    return CUDA_SUCCESS;
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* host, unsigned /*flags*/) {
  return run_in_context([&](auto&) {
    *address = to_integer(find_backing(current->pinned, to_integer(host), 1));
    return *address != 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuMemHostUnregister(void* address) {
  return run_in_context([&](auto&) {
    return current->pinned.erase(to_integer(address)) == 1 ? CUDA_SUCCESS
                                                           : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
  });
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* lines, CUstream stream) {
  if (std::max(lines->srcPitch, lines->dstPitch) >= std::size_t{1} << 31)
    return CUDA_ERROR_INVALID_VALUE;
  return enqueue_copy(*lines, stream);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t bytes, CUstream stream) {
  return enqueue_contiguous_copy({.srcMemoryType = CU_MEMORYTYPE_HOST,
                                  .srcHost = from,
                                  .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                  .dstDevice = to},
                                 bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return enqueue_contiguous_copy({.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                                  .srcDevice = from,
                                  .dstMemoryType = CU_MEMORYTYPE_HOST,
                                  .dstHost = to},
                                 bytes, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return enqueue_contiguous_copy({.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                                  .srcDevice = from,
                                  .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                  .dstDevice = to},
                                 bytes, stream);
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  return run_in_context([&](auto&) {
    current->streams.insert(*stream = new CUstream_st);
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return run_in_context([&](auto& lock) {
    if (stream == CU_STREAM_LEGACY) return CUDA_SUCCESS;  // its copies are synchronous here
    if (!current->streams.contains(stream)) return CUDA_ERROR_INVALID_HANDLE;
    work_completed.wait(lock, [&] { return stream->work.empty(); });
    return current->sticky_error.load();
  });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return run_in_context([&](auto&) {
    *event = new CUevent_st;
    return CUDA_SUCCESS;
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return run_in_context([&](auto&) {
    if (event->context != current) return CUDA_ERROR_INVALID_HANDLE;
    event->query_count = 0;
    event->completed = std::make_shared<std::atomic<bool>>(false);
    return enqueue(stream, [completed = event->completed] { *completed = true; });
  });
}

CUresult cuEventQuery(CUevent event) {
  return run_in_context([&](auto& lock) {
    const auto is_completed = [&] { return !event->completed || *event->completed; };
    // These streams need a core, which a caller that polls would keep for its whole time slice.
    if (++event->query_count > 2)
      work_completed.wait_for(lock, std::chrono::microseconds{100}, is_completed);
    return is_completed() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  return run_in_context([&](auto&) {
    if (event->context != current) return CUDA_ERROR_INVALID_HANDLE;
    return enqueue(stream, [completed = event->completed, context = current] {
      std::unique_lock lock{mutex};
      work_completed.wait(
          lock, [&] { return !completed || *completed || context->sticky_error != CUDA_SUCCESS; });
    });
  });
}
