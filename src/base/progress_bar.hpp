// A terminal status line with the current step of a long command and its elapsed time.
#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "base/units.hpp"

namespace offramp {

/// Shows nothing unless standard error is a terminal.
class ProgressBar {
 public:
  explicit ProgressBar(std::size_t step_count);

  void begin_step(std::string_view name);

  /// Writes `text` to standard output, above the status line.
  void print(std::string_view text);

  /// Calls `offramp::log_message`, above the status line.
  void log_message(std::string_view line);

 private:
  void run_redraw_loop(const std::stop_token& stop);

  std::size_t step_count_;
  std::size_t step_ = 0;
  std::string step_name_;
  Stopwatch step_stopwatch_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::jthread redraw_thread_;
};

}  // namespace offramp
