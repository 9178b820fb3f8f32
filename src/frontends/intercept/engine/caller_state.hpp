// Isolates the calling thread's floating-point and cancellation state from the engine.
#pragma once

#include <pthread.h>
#include <xmmintrin.h>

#include <cfenv>

namespace offramp {

/// Within its scope, arithmetic uses the default environment, so that the engine neither traps nor
/// sets flags, and cancellation is disabled: a BLAS call is not a cancellation point.
class CallerState {
 public:
  CallerState() {
    _mm_setcsr(default_mxcsr);
    ::pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
  }
  CallerState(const CallerState&) = delete;
  CallerState& operator=(const CallerState&) = delete;
  ~CallerState() {
    ::pthread_setcancelstate(cancel_state_, nullptr);
    _mm_setcsr(caller_mxcsr_);
  }

  bool rounds_to_nearest() const { return (caller_mxcsr_ & _MM_ROUND_MASK) == _MM_ROUND_NEAREST; }

  /// Runs `work` in the caller's environment, and keeps the flags that it raises.
  template <class Work>
  void run_as_caller(const Work& work) {
    _mm_setcsr(caller_mxcsr_);
    work();
    caller_mxcsr_ = _mm_getcsr();
    _mm_setcsr(default_mxcsr);
  }

  /// Raises FE_ flags by real arithmetic, so that they trap if the caller has enabled traps.
  void raise_flags(int flags) {
    if (flags == 0) return;
    run_as_caller([flags] {
      volatile double huge_value = 0x1p1023;
      volatile double zero_value = 0;
      if ((flags & FE_OVERFLOW) != 0) huge_value = huge_value * huge_value;
      if ((flags & FE_INVALID) != 0) zero_value = zero_value / zero_value;
    });
  }

 private:
  static constexpr unsigned default_mxcsr = _MM_MASK_MASK;

  unsigned caller_mxcsr_ = _mm_getcsr();
  int cancel_state_ = 0;
};

}  // namespace offramp
