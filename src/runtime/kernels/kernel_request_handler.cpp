#include "runtime/kernels/kernel_request_handler.hpp"

#include <atomic>
#include <system_error>

#include "runtime/kernels/message_reader.hpp"

namespace offramp {
namespace {

using abi::Service;
using namespace std::chrono_literals;

/// Poll without sleeping after a request, because another often follows.
constexpr Duration busy_poll_time = 60us;
constexpr Duration max_poll_interval = 1ms;

constexpr Duration driver_timeout = 5s;

constexpr std::int64_t no_file = INT64_MIN;

}  // namespace

void KernelRequestHandler::run_kernel(const std::function<void()>& start_kernel,
                                      const std::function<bool(Duration)>& wait_for_kernel) {
  mailbox_.request_number = mailbox_.response_number = 0;
  mailbox_.pending_file = no_file;
  mailbox_.pending_bytes = 0;
  start_kernel();
  try {
    poll_requests(wait_for_kernel);
  } catch (const Error& error) {
    flush_pending_writes();  // output from before the crash may explain it
    // A thread that the kernel started can only be stopped by terminating the worker.
    if (error_)
      fail(error.get_code(), "{}, after an earlier error: {}", error.what(), error_->what());
    throw;
  }
  flush_pending_writes();
  for (const auto& [file, error] : deferred_errors_) {
    if (error_) break;
    error_ =
        Error{ErrorCode::system, fmt::format("cannot write {}: {}", services_.files.get_name(file),
                                             std::generic_category().message(-error))};
  }
  if (error_) fail(error_->get_code(), "kernel '{}' failed: {}", kernel_name_, error_->what());
}

// A GPU cannot wake a thread, so this polls.
void KernelRequestHandler::poll_requests(const std::function<bool(Duration)>& wait_for_kernel) {
  const std::atomic_ref request_count{mailbox_.request_number};
  for (auto last_request = Clock::now();;) {
    const std::uint32_t request_number = request_count.load(std::memory_order_acquire);
    if (request_number == mailbox_.response_number) {
      const Duration idle = Clock::now() - last_request;
      if (wait_for_kernel(idle < busy_poll_time ? 0us : std::min(idle / 4, max_poll_interval)))
        return;
      continue;
    }
    try {
      flush_pending_writes();
      const std::int64_t first = mailbox_.operands[0];
      const std::int64_t second = mailbox_.operands[1];
      const std::int64_t third = mailbox_.operands[2];
      const Service service = mailbox_.service;
      const auto work = [=, this] { return handle_request(service, first, second, third); };
      const bool needs_driver =
          services_.is_gpu && (service == Service::grow || service == Service::allocate);
      mailbox_.response = needs_driver ? allocate_with_timeout(work) : work();
    } catch (const std::exception& error) {
      const auto* known_error = dynamic_cast<const Error*>(&error);
      error_ =
          known_error != nullptr ? *known_error : Error{ErrorCode::out_of_memory, error.what()};
      mailbox_.response = abi::exit_response;
    }
    std::atomic_ref{mailbox_.response_number}.store(request_number, std::memory_order_release);
    last_request = Clock::now();
  }
}

// cudaFree waits for the running kernel, and blocks driver allocations meanwhile.
std::int64_t KernelRequestHandler::allocate_with_timeout(
    const std::function<std::int64_t()>& allocate) {
  allocation_ = std::async(std::launch::async, allocate);
  if (allocation_.wait_for(driver_timeout) == std::future_status::ready) return allocation_.get();
  fail(ErrorCode::out_of_memory,
       "the driver's allocation timed out after {} s. That happens while another thread is in "
       "cudaFree, which waits for this kernel: wait for the launch before you free",
       driver_timeout / 1s);
}

std::int64_t KernelRequestHandler::handle_request(Service service, std::int64_t first,
                                                  std::int64_t second, std::int64_t third) {
  switch (service) {
    case Service::grow: {
      const auto result = results_.find(first);
      return result != results_.end() ? result->second->add_segment(second)
                                      : services_.heap.get_segment(first, second, third);
    }
    case Service::allocate:
      return allocate(first, second, third);
    case Service::free:
      services_.heap.free(first);
      return 0;
    case Service::open: {
      MessageReader message{get_text(second)};
      const std::string_view path = message.read_string();
      return services_.files.open(path.empty() ? "" : directory_ / path, message.read_string());
    }
    default:
      return handle_file_request(service, first, second, third);
  }
}

std::int64_t KernelRequestHandler::handle_file_request(Service service, std::int64_t file,
                                                       std::int64_t second, std::int64_t third) {
  FileTable& files = services_.files;
  const auto deferred_error = deferred_errors_.extract(file);
  if (service == Service::close) {
    mailbox_.pending_file = no_file;
    const std::int64_t close_result = files.close(file);
    return deferred_error ? deferred_error.mapped() : close_result;
  }
  if (deferred_error) return deferred_error.mapped();

  switch (service) {
    case Service::seek:
      return files.seek(file, second, third);
    case Service::flush: {
      const std::int64_t error = files.write(file, {});
      if (error == 0) mailbox_.pending_file = file;
      return error;
    }
    case Service::write_in_place:
    case Service::read_in_place: {
      char* data = reinterpret_cast<char*>(services_.arena.get_host_pointer(second, third));
      if (data == nullptr) return abi::not_accessible;
      const std::span bytes{data, static_cast<std::size_t>(third)};
      return service == Service::read_in_place ? files.read(file, bytes) : files.write(file, bytes);
    }
    case Service::read:
      return files.read(file,
                        {mailbox_.data, std::min<std::uint64_t>(second, sizeof mailbox_.data)});
    case Service::print:
      return files.write(file, MessageReader{get_text(second)}.read_formatted());
    default:
      fail(ErrorCode::bad_argument, "malformed request to the host: service={}",
           static_cast<int>(service));
  }
}

std::uint64_t KernelRequestHandler::allocate(std::uint64_t table, std::uint64_t count,
                                             std::uint64_t element_bytes) {
  std::uint64_t bytes = 0;
  if (__builtin_mul_overflow(count, element_bytes, &bytes)) {
    fail(ErrorCode::bad_argument, "the size of {} elements of {} bytes overflows", count,
         element_bytes);
  }
  return table == 0 ? services_.heap.allocate(bytes) : results_.at(table)->add_range(bytes);
}

std::string_view KernelRequestHandler::get_text(std::uint64_t bytes) const {
  if (bytes > sizeof mailbox_.text) {
    fail(ErrorCode::bad_argument, "a path or print request of {} bytes exceeds the limit of {}",
         bytes, sizeof mailbox_.text);
  }
  return {mailbox_.text, bytes};
}

void KernelRequestHandler::flush_pending_writes() {
  const std::uint64_t bytes =
      std::min(std::exchange(mailbox_.pending_bytes, 0), sizeof mailbox_.data);
  if (bytes == 0) return;
  const std::int64_t written = services_.files.write(mailbox_.pending_file, {mailbox_.data, bytes});
  if (written < 0) deferred_errors_[std::exchange(mailbox_.pending_file, no_file)] = written;
}

}  // namespace offramp
