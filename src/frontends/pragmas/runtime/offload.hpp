// Executes one pragma on a device, ordered with respect to other offloads.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "frontends/pragmas/runtime/coprocessor.hpp"
#include "frontends/pragmas/runtime/frame.hpp"
#include "frontends/pragmas/runtime/offload_report.hpp"
#include "frontends/pragmas/runtime/reached_globals.hpp"

namespace offramp::pragmas {

class Offload;
using Offloads = std::vector<std::shared_ptr<Offload>>;

class Offload : public std::enable_shared_from_this<Offload> {
 public:
  Offload(const offramp_pragma& pragma, int device_number) : report{pragma, device_number} {}

  /// A skipped offload, which reports `error` to its waiters.
  Offload(const offramp_pragma& pragma, int device_number, const Error& error)
      : report{pragma, device_number}, error_{error} {}

  /// Blocks until the results are on the host.
  void run(const offramp_pragma& pragma, Coprocessor& device);

  /// Enqueues the work after `awaited`, without blocking. A shared_ptr must own this object.
  void start(const offramp_pragma& pragma, Coprocessor& device, const Offloads& awaited);

  /// Waits for the work of `start`. Throws if it failed.
  void finish();
  bool is_complete() const { return offramp_wait(done_.raw, 0) != OFFRAMP_TIMEOUT; }
  bool was_skipped() const { return error_.has_value(); }
  bool has_succeeded() const { return !error_ && offramp_wait(done_.raw, 0) == OFFRAMP_OK; }

  OffloadReport report;
  std::shared_ptr<ReachedGlobals> reached_globals;  ///< set for asynchronous work, or null

 private:
  friend class ThreadStreams;

  void enqueue(const offramp_pragma& pragma, Coprocessor& device);
  bool shares_memory_with(const Offload& other);
  void release();

  std::optional<Error> error_;
  Frame frame_;
  Offloads awaited_;
  Event done_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<DeviceMemory>> in_use_;
};

}  // namespace offramp::pragmas
