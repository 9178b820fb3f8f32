#include "base/thread.hpp"

#include <linux/close_range.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "base/cpu_allocation.hpp"
#include "base/error.hpp"

namespace offramp {
namespace {

class SignalMaskGuard {
 public:
  SignalMaskGuard() {
    sigset_t all_signals;
    ::sigfillset(&all_signals);
    ::pthread_sigmask(SIG_SETMASK, &all_signals, &previous_);
  }
  SignalMaskGuard(const SignalMaskGuard&) = delete;
  SignalMaskGuard& operator=(const SignalMaskGuard&) = delete;
  ~SignalMaskGuard() { ::pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

}  // namespace

// Uses raw system calls, because libc wrappers and sanitizers assume one table per process.
void take_private_descriptor_table() {
  if (::syscall(SYS_close_range, 0U, ~0U, CLOSE_RANGE_UNSHARE) == 0) return;

  // Before Linux 5.9.
  check_system_call(::unshare(CLONE_FILES), "get a private descriptor table");
  std::vector<int> descriptors;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/thread-self/fd"}) {
    descriptors.push_back(std::stoi(entry.path().filename()));
  }
  for (const int descriptor : descriptors) ::syscall(SYS_close, descriptor);
}

std::jthread start_thread(const char* name, std::function<void()> body) try {
  const SignalMaskGuard inherited_mask;
  return std::jthread{
      [name, cores = CpuAllocation::get_for_this_process(), body = std::move(body)] {
        ::pthread_setname_np(::pthread_self(), name);
        cores.bind_this_thread();
        body();
      }};
} catch (const std::system_error& error) {
  throw std::system_error{error.code(), std::string{"cannot start the thread "} + name};
}

void disable_wakeup_preemption() {
  const sched_param parameters{};
  ::pthread_setschedparam(::pthread_self(), SCHED_BATCH, &parameters);
}

}  // namespace offramp
