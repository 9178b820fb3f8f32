#include "frontends/api/runtime.hpp"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <thread>

#include "base/text.hpp"
#include "device/proxy/local_device.hpp"
#include "device/proxy/server_connection.hpp"
#include "device/proxy/worker_process.hpp"

namespace offramp::api {
namespace {

constinit std::atomic<Runtime*> current = nullptr;
constinit std::atomic<bool> is_initializing = false;
constinit std::uint64_t fork_count = 0;

const bool in_worker = ::dlsym(RTLD_DEFAULT, "offramp_is_worker") != nullptr;
const ProcessEnvironment& initial_environment =
    *new ProcessEnvironment{ProcessEnvironment::capture()};

// The child has none of the threads, and their locks may be held, so it leaks the parent's runtime.
[[maybe_unused]] const int fork_handler = ::pthread_atfork(nullptr, nullptr, [] {
  fork_count += current.exchange(nullptr) != nullptr ? 1 : 0;
  is_initializing = false;
});

// `exit` destroys its thread's objects before the program's static arrays, which may be in use.
struct ExitGuard {
  ~ExitGuard() {
    if (Runtime* runtime = current; runtime != nullptr && ::gettid() == ::getpid())
      runtime->finish_work();
  }
};
[[maybe_unused]] const bool has_exit_guard = [] {
  thread_local const ExitGuard guard;
  return true;
}();

void finish_at_exit() {
  if (Runtime* runtime = current) {
    runtime->finish_work();
    runtime->job.write_files();
  }
}

constinit thread_local std::array<char, 1024> last_error_message{};

}  // namespace

Runtime::Runtime(std::uint64_t fork_depth)
    : job{fork_depth > 0}, handles{fork_depth}, exit_timeout_{proxy::get_hang_timeout() / 6} {}

Runtime& Runtime::get() {
  for (;; std::this_thread::yield()) {
    if (Runtime* runtime = current.load(std::memory_order_acquire)) return *runtime;
    if (is_initializing.exchange(true)) continue;
    try {
      current = new Runtime{fork_count};
    } catch (...) {
      is_initializing = false;
      throw;
    }
    if (fork_count == 0) std::atexit(finish_at_exit);
  }
}

std::shared_ptr<OpenDevice> Runtime::open(std::string_view name,
                                          const std::vector<std::string>* variables) {
  const DeviceName resolved = job.resolve_device_name(name);
  const std::lock_guard open_lock{open_mutex_};
  if (const auto existing = devices_.find(resolved.get_code());
      existing != devices_.end() && !existing->second->is_lost()) {
    return existing->second;
  }
  try {
    auto device = start_device(resolved, variables);
    const JobSettings& settings = job.get_state().settings;
    const ContextLimits limits{.job_limit = settings.memory.get_bytes(device->query_memory().total),
                               .job_id = settings.job_id};
    auto opened = std::make_shared<OpenDevice>(resolved, std::move(device), limits, resources_,
                                               job.get_state().get_device_counters(resolved));
    auto previous = opened;
    const std::lock_guard lock{mutex_};
    devices_[resolved.get_code()].swap(previous);
    return opened;
  } catch (const Error& error) {
    fail(error.get_code(), "cannot open {}: {}", resolved.to_string(), error.what());
  }
}

std::unique_ptr<Device> Runtime::start_device(DeviceName name,
                                              const std::vector<std::string>* variables) const {
  const Backend& backend = name.get_backend();
  if (backend.shares_host)
    return open_worker(name.ordinal, job.get_cores().thread_count, initial_environment, variables);
  return backend.is_remote ? open_local_device(name)
                           : backend.open_device(name.ordinal, DeviceUsage::kernels);
}

// Any kernel may print, and any may never terminate. One that takes `Files` exists for its output,
// so this waits for it without a timeout, as releasing its stream does.
void Runtime::finish_work() {
  const std::lock_guard lock{mutex_};
  if (devices_.empty()) return;
  for (const auto& [code, device] : devices_) device->wait_for_file_work();
  const auto deadline = Clock::now() + exit_timeout_;
  for (const auto& [code, device] : devices_) {
    std::vector<Event> last_events;
    device->for_each_stream(
        [&](Stream& stream) { last_events.push_back(stream.get_last_live_event()); });
    const auto dropped_count = std::ranges::count_if(last_events, [&](const Event& end) {
      try {
        return !end.wait(std::max(Duration::zero(), deadline - Clock::now()));
      } catch (const Error&) {
        return false;
      }
    });
    device->for_each_stream(&Stream::abandon);
    if (dropped_count == 0) continue;
    log_message(
        fmt::format("exiting with unfinished work on {} stream(s) of {}, after a wait of {}; its "
                    "output is lost. Call finish before exit",
                    dropped_count, device->name.to_string(),
                    format_seconds(std::chrono::duration<double>(exit_timeout_).count())));
  }
}

bool is_in_worker() { return in_worker; }

offramp_status set_last_error(offramp_status status, const char* message) noexcept {
  std::snprintf(last_error_message.data(), last_error_message.size(), "%s", message);
  return status;
}

offramp_status translate_exception() noexcept try { throw; } catch (const Error& error) {
  static_assert(static_cast<int>(ErrorCode::failed) + 1 == OFFRAMP_FAILED);
  return set_last_error(static_cast<offramp_status>(static_cast<int>(error.get_code()) + 1),
                        error.what());
} catch (const std::bad_alloc&) {
  return set_last_error(OFFRAMP_OUT_OF_MEMORY, "the host is out of memory");
} catch (const std::exception& error) {
  return set_last_error(OFFRAMP_SYSTEM, error.what());
}

}  // namespace offramp::api

const char* offramp_error() { return offramp::api::last_error_message.data(); }
