#include "device/cpu/cpu_device.hpp"

#include <dlfcn.h>
#include <stdio_ext.h>

#include <cstring>
#include <filesystem>
#include <offramp/detail/abi.hpp>

#include "base/cpu_allocation.hpp"
#include "base/error.hpp"
#include "base/host_memory.hpp"
#include "base/resource_limits.hpp"
#include "base/strided_copy.hpp"
#include "base/text.hpp"
#include "base/thread_pool.hpp"
#include "calls/math_library.hpp"
#include "calls/workspace.hpp"
#include "device/cpu/fftw.hpp"
#include "device/host_library.hpp"
#include "device/install_command.hpp"
#include "device/openblas_search.hpp"
#include "device/shared_buffer.hpp"

namespace offramp {
namespace {

// OpenBLAS maps 128 MiB for each thread when it first needs them, and retries forever if that
// fails. Each thread also has a stack and a malloc arena.
void require_address_space(std::uint64_t bytes) {
  const std::uint64_t free_bytes = get_free_address_space();
  if (free_bytes == unlimited) return;
  const std::uint64_t reserved_bytes =
      (CpuAllocation::get_for_this_process().thread_count + 2) * (200 * MiB);
  if (free_bytes < bytes + reserved_bytes) {
    fail(ErrorCode::out_of_memory,
         "the CPU worker needs {} of address space, and has {}; see ulimit -v",
         format_bytes(bytes + reserved_bytes), format_bytes(free_bytes));
  }
}

SharedLibrary load_blas(const std::string& blas_name) {
  require_address_space(0);
  // If the program has its own BLAS, this library's LAPACK must still bind to this library's BLAS.
  const std::vector names = blas_name.empty() ? list_openblas_paths() : std::vector{blas_name};
  try {
    const auto has_symbol = [](const char* symbol) {
      return ::dlsym(RTLD_DEFAULT, symbol) != nullptr;
    };
    const bool is_sanitized =
        has_symbol("__sanitizer_print_stack_trace");  // sanitizers forbid RTLD_DEEPBIND
    return SharedLibrary{names, has_symbol("dgemm_") && !is_sanitized ? RTLD_DEEPBIND : 0};
  } catch (const Error&) {
    if (!blas_name.empty()) throw;
    fail(ErrorCode::unavailable,
         "cannot load libopenblas.so.0; install OpenBLAS, set OFFRAMP_CPU_BLAS to another BLAS, or "
         "run: {}",
         format_install_command("scipy-openblas32"));
  }
}

/// State that a device's queues share. Each member is initialized on first use.
class SharedResources {
 public:
  explicit SharedResources(std::string blas_name) : blas_name_{std::move(blas_name)} {}

  const MathLibrary& get_library() {
    const std::lock_guard lock{mutex_};
    return library_ ? *library_ : library_.emplace(load_blas(blas_name_));
  }

  bool has_library() {
    const std::lock_guard lock{mutex_};
    return library_.has_value();
  }

  ThreadPool& get_thread_pool() {
    const std::lock_guard lock{mutex_};
    return thread_pool_ ? *thread_pool_
                        : thread_pool_.emplace("offramp-kernel",
                                               CpuAllocation::get_for_this_process().thread_count);
  }

  Fftw fftw;

 private:
  std::string blas_name_;
  std::mutex mutex_;
  std::optional<MathLibrary> library_;
  std::optional<ThreadPool> thread_pool_;
};

// LAPACK's own size arithmetic has 32 bits, and its largest workspaces are five matrices.
bool fits_lapack_integers(const LapackCall& call) {
  const bool is_spectral = call.get_kind() >= ProblemKind::least_squares;
  return !is_spectral || call.get_min_dimension() <= 16384;
}

// A command runs synchronously inside `submit`, so every sequence number is already complete.
class CpuQueue final : public Queue {
 public:
  explicit CpuQueue(SharedResources& resources) : resources_{resources} {}

  SequenceNumber submit(const Command& command) override {
    std::visit([&](const auto& alternative) { run(alternative); }, command);
    return ++completed_;
  }

  SequenceNumber launch(const KernelCall& call) override {
    const offramp_kernel& kernel = *call.kernel;
    std::optional<std::string> error_message;
    std::atomic<bool> has_error = false;
    const auto run_thread = [&](std::size_t thread_index, std::size_t thread_count) {
      const char* message = kernel.on_cpu(call.arguments.data(), thread_index, thread_count);
      if (message != nullptr && !has_error.exchange(true)) error_message = message;
    };
    if (kernel.on_all_threads) {
      ThreadPool& thread_pool = resources_.get_thread_pool();
      thread_pool.for_each(thread_pool.size(), [&](std::size_t thread_index) {
        run_thread(thread_index, thread_pool.size());
      });
    } else {
      run_thread(0, 1);
    }
    if (::__fpending(stdout) != 0) std::fflush(stdout);  // a worker never exits normally
    if (error_message) fail(ErrorCode::failed, "uncaught exception: {}", *error_message);
    return ++completed_;
  }

  bool wait(SequenceNumber /*sequence_number*/, Duration /*timeout*/) override { return true; }

 private:
  void run(const Copy& copy) const {
    if (copy.direction == Direction::device_to_device && copy.line_bytes >= MiB) {
      return copy_lines(resources_.get_thread_pool(), copy.device.get_pointer(), copy.device_pitch,
                        copy.host.get_pointer(), copy.host_pitch,
                        {copy.line_bytes, copy.line_count}, false);
    }
    const bool to_device = copy.direction != Direction::download;
    for (std::uint64_t line = 0; line < copy.line_count; ++line) {
      std::byte* host = copy.host.get_pointer() + (line * copy.host_pitch);
      std::byte* device = copy.device.get_pointer() + (line * copy.device_pitch);
      std::memmove(to_device ? device : host, to_device ? host : device, copy.line_bytes);
    }
  }

  void run(const BlasCall& call) const { resources_.get_library().run(call); }
  void run(const FftCommand& transform) const { resources_.fftw.run(transform); }

  void run(LapackCall call) const {
    const MathLibrary& library = resources_.get_library();
    const Workspace workspace{library, call};
    const Location start = call[Argument::work].start;
    check_bounds(start, workspace.get_bytes(), workspace.get_bytes(), 1);
    workspace.assign_to(call, start);
    library.run(call);
  }

  SharedResources& resources_;
  SequenceNumber completed_ = 0;
};

class CpuDevice final : public Device {
 public:
  CpuDevice(int ordinal, const std::string& blas_name, DeviceUsage usage)
      : ordinal_{ordinal}, resources_{blas_name} {
    if (usage == DeviceUsage::math) {
      const std::filesystem::path path = resources_.get_library().get_path();
      workload_name_ = path.filename();
      hardware_ = HostLibrary{path}.get_rates(hardware_.thread_count);
    }
  }

  DeviceInfo get_info() const override {
    const int thread_count = CpuAllocation::get_for_this_process().thread_count;
    return {.description{fmt::format("CPU worker, {} thread{}, {}", thread_count,
                                     thread_count == 1 ? "" : "s", workload_name_)},
            .shares_host = true,
            .uses_host_memory = true,
            .identity{fmt::format("cpu:{}", ordinal_)},
            .kernel_format = KernelFormat::host_code,
            .hardware = hardware_};
  }

  MemoryInfo query_memory() override {
    const HostMemory host = read_host_memory();
    return {host.total_bytes, host.available_bytes};
  }

  std::unique_ptr<Buffer> allocate(std::uint64_t bytes, MemorySpace /*space*/) override {
    if (resources_.has_library()) require_address_space(bytes);
    return std::make_unique<SharedBuffer>(bytes);
  }

  std::optional<std::uint64_t> prepare(const Command& launch) override {
    if (const auto* transform = std::get_if<FftCommand>(&launch)) {
      return resources_.fftw.is_available(transform->shape) ? std::optional{0} : std::nullopt;
    }
    const MathLibrary& library = resources_.get_library();
    const auto* call = std::get_if<LapackCall>(&launch);
    if (call == nullptr) return 0;
    if (!library.has_routine(call->routine) || library.probe_ilp64(call->routine) ||
        !fits_lapack_integers(*call)) {
      return std::nullopt;
    }
    const Workspace workspace{library, *call};
    return workspace.fits_lp64() ? std::optional{workspace.get_bytes()} : std::nullopt;
  }

  std::unique_ptr<Queue> create_queue() override { return std::make_unique<CpuQueue>(resources_); }

 private:
  int ordinal_;
  SharedResources resources_;
  std::string workload_name_ = "kernels";
  HardwareRates hardware_ = get_cpu_rates(CpuAllocation::get_for_this_process().thread_count);
};

}  // namespace

std::unique_ptr<Device> open_cpu_device(int ordinal, DeviceUsage usage) {
  return std::make_unique<CpuDevice>(ordinal, get_environment_value("OFFRAMP_CPU_BLAS"), usage);
}

}  // namespace offramp
