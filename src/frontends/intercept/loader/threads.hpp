// The loader module's per-thread state: call counters, and whether calls are Offramp's own.
#pragma once

#include <atomic>

#include "job/state.hpp"

namespace offramp::loader {

struct ThreadState {
  CallCounts* counts;             ///< this thread's own row, or null
  std::uint64_t process;          ///< the process number when `counts` was assigned
  std::uint32_t sample_phase;     ///< see thunks.h
  bool is_in_internal_call;       ///< calls are Offramp's own, and are forwarded uncounted
  Routine last_internal_routine;  ///< of the most recent such call
};

[[gnu::tls_model("initial-exec"),
  gnu::visibility(
      "hidden")]] inline constinit thread_local ThreadState thread asm("offramp_thread"){};

inline constinit JobState* job = nullptr;

/// The process's number in the job. Its page is zero after fork, so the child allocates new rows.
inline constinit Counter* process_number asm("offramp_process_number") = nullptr;

/// Must succeed before the first hook is installed.
bool join_job(JobState& state);

inline bool has_private_row() {
  return thread.counts != nullptr &&
         thread.process == process_number->load(std::memory_order_relaxed);
}

inline void count_in_private_row(std::size_t counter_index) {
  Counter& count = (*thread.counts)[counter_index];
  count.store(count.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

/// Counts a call on any thread. Slower than `count_in_private_row`.
void count_call(std::size_t counter_index);

std::uint64_t get_process_number();

/// Within its scope, this thread's calls are not counted. A signal handler may longjmp out of the
/// scope, so the thread's state must never point to this object.
class InternalCallScope {
 public:
  InternalCallScope() : saved_state_{thread} { thread = {nullptr, 0, 0, true, fft_routine}; }
  InternalCallScope(const InternalCallScope&) = delete;
  InternalCallScope& operator=(const InternalCallScope&) = delete;
  ~InternalCallScope() { thread = saved_state_; }

 private:
  ThreadState saved_state_;
};

}  // namespace offramp::loader
