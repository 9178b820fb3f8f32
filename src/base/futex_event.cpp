#include "base/futex_event.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace offramp {

void FutexEvent::wake_all() {
  ++wake_count_;
  ::syscall(SYS_futex, &wake_count_, FUTEX_WAKE, INT_MAX);
}

void FutexEvent::sleep(std::uint32_t expected_wake_count, Duration timeout) {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(timeout);
  const timespec interval{.tv_sec = seconds.count(), .tv_nsec = (timeout - seconds).count()};
  ::syscall(SYS_futex, &wake_count_, FUTEX_WAIT, expected_wake_count, &interval);
}

}  // namespace offramp
