// The API's per-process state, and the error handling common to all entry points.
#pragma once

#include <offramp/offramp.h>

#include <map>
#include <mutex>

#include "frontends/api/handle_table.hpp"
#include "frontends/api/job_context.hpp"

namespace offramp::api {

/// Never destroyed, so that no destructor blocks or frees state during program exit.
class Runtime {
 public:
  /// Creates the runtime on first use, and again in a forked child.
  static Runtime& get();

  /// A device stays open for later callers, unless it is lost. `variables` is for a worker.
  std::shared_ptr<OpenDevice> open(std::string_view name,
                                   const std::vector<std::string>* variables = nullptr);

  /// At process exit: waits for enqueued work, and logs what it drops. Work that is enqueued later
  /// runs as usual.
  void finish_work();

  JobContext job;
  HandleTable handles;

 private:
  explicit Runtime(std::uint64_t fork_depth);
  std::unique_ptr<Device> start_device(DeviceName name,
                                       const std::vector<std::string>* variables) const;

  Duration exit_timeout_;
  ProcessResources resources_{job.get_cores().thread_count, job.get_trace()};
  std::mutex open_mutex_;
  std::mutex mutex_;
  std::map<std::uint64_t, std::shared_ptr<OpenDevice>> devices_;
};

/// Whether this is a worker's copy of the program, whose static constructors may use the API.
bool is_in_worker();

/// Call in a catch block. Stores the message for `offramp_error`.
offramp_status translate_exception() noexcept;
offramp_status set_last_error(offramp_status status, const char* message) noexcept;

/// Runs `work(runtime)` and converts exceptions to a status. Does nothing in a worker.
template <class Work>
offramp_status catch_as_status(const Work& work) noexcept try {
  if (!is_in_worker()) work(Runtime::get());
  return OFFRAMP_OK;
} catch (...) {
  return translate_exception();
}

/// Dereferences the argument `name`. Throws `bad_argument` if it is null.
template <class Value>
Value& require_non_null(Value* pointer, const char* name) {
  if (pointer == nullptr) fail(ErrorCode::bad_argument, "'{}' is null", name);
  return *pointer;
}

inline void set_event(offramp_event* done, offramp_stream stream, std::uint64_t step) {
  if (done != nullptr) *done = {stream, step};
}

}  // namespace offramp::api
