// Handles one launch's requests for memory and file I/O on the host.
#pragma once

#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <optional>

#include "base/error.hpp"
#include "runtime/kernels/device_heap.hpp"
#include "runtime/kernels/file_table.hpp"
#include "runtime/kernels/kernel_result.hpp"

namespace offramp {

class KernelRequestHandler {
 public:
  /// The services shared by all kernels of a device.
  struct Services {
    Services(Arena& memory, bool on_gpu) : is_gpu{on_gpu}, arena{memory}, heap{memory} {}

    bool is_gpu;
    Arena& arena;
    DeviceHeap heap;
    FileTable files;
  };

  KernelRequestHandler(Services& services, abi::Mailbox& mailbox, const char* kernel_name,
                       std::filesystem::path directory)
      : services_{services},
        mailbox_{mailbox},
        kernel_name_{kernel_name},
        directory_{std::move(directory)} {}

  /// `table` is the device address of the result's segments.
  void add_result(std::uint64_t table, std::shared_ptr<KernelResult> result) {
    results_[table] = std::move(result);
  }

  /// Starts the kernel and handles requests until it ends. Throws if it or a request failed.
  void run_kernel(const std::function<void()>& start_kernel,
                  const std::function<bool(Duration)>& wait_for_kernel);

 private:
  void poll_requests(const std::function<bool(Duration)>& wait_for_kernel);
  std::int64_t allocate_with_timeout(const std::function<std::int64_t()>& allocate);
  std::int64_t handle_request(abi::Service service, std::int64_t first, std::int64_t second,
                              std::int64_t third);
  std::int64_t handle_file_request(abi::Service service, std::int64_t file, std::int64_t second,
                                   std::int64_t third);
  std::uint64_t allocate(std::uint64_t table, std::uint64_t count, std::uint64_t element_bytes);
  std::string_view get_text(std::uint64_t bytes) const;
  void flush_pending_writes();

  Services& services_;
  abi::Mailbox& mailbox_;
  const char* kernel_name_;
  std::filesystem::path directory_;
  std::map<std::uint64_t, std::shared_ptr<KernelResult>> results_;
  std::map<std::int64_t, std::int64_t> deferred_errors_;  // of buffered writes, by file
  std::optional<Error> error_;
  std::future<std::int64_t> allocation_;  // last: its destructor joins a thread that uses the rest
};

}  // namespace offramp
