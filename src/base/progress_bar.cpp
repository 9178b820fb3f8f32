#include "base/progress_bar.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

#include "base/text.hpp"

namespace offramp {
namespace {

void erase_line() { std::fputs("\r\033[K", stderr); }

}  // namespace

ProgressBar::ProgressBar(std::size_t step_count) : step_count_{step_count} {
  if (::isatty(STDERR_FILENO) == 0 || get_environment_value("TERM") == "dumb") return;
  redraw_thread_ = std::jthread{[this](const std::stop_token& stop) { run_redraw_loop(stop); }};
}

void ProgressBar::begin_step(std::string_view name) {
  const std::lock_guard lock{mutex_};
  ++step_;
  step_name_ = name.substr(0, 60);  // a line that wraps cannot be erased
  step_stopwatch_ = {};
  changed_.notify_one();
}

void ProgressBar::print(std::string_view text) {
  const std::lock_guard lock{mutex_};
  if (redraw_thread_.joinable()) erase_line();
  fmt::print("{}", text);
  std::fflush(stdout);
}

void ProgressBar::log_message(std::string_view line) {
  const std::lock_guard lock{mutex_};
  if (redraw_thread_.joinable()) erase_line();
  offramp::log_message(line);
}

void ProgressBar::run_redraw_loop(const std::stop_token& stop) {
  std::unique_lock lock{mutex_};
  for (std::size_t shown_step = 0; !stop.stop_requested();) {
    changed_.wait_for(lock, stop, std::chrono::seconds{1}, [&] { return step_ != shown_step; });
    shown_step = step_;
    erase_line();
    const std::string line = fmt::format("[{}/{}] {}, {:.0f} s", step_, step_count_, step_name_,
                                         step_stopwatch_.get_seconds());
    std::fputs(line.c_str(), stderr);  // unlike fmt::print, never throws on a closed terminal
  }
  erase_line();
}

}  // namespace offramp
