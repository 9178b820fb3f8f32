// Postpones a signal handler's longjmp out of an offloaded call until that call is complete.
//
// Otherwise the engine's threads would keep using the caller's arrays, and its locks stay held.
// Blocking signals instead would deliver them to another thread, whose handler must not jump.
#pragma once

#include "frontends/intercept/loader/elf_object.hpp"

namespace offramp::loader {

/// Redirects longjmp and its variants to hooks.
void intercept_long_jumps(const ElfObject& c_library);

/// In this guard's scope, a jump out of a signal handler resumes the interrupted code instead. The
/// destructor then performs the jump.
class LongJumpGuard {
 public:
  LongJumpGuard();
  LongJumpGuard(const LongJumpGuard&) = delete;
  LongJumpGuard& operator=(const LongJumpGuard&) = delete;
  ~LongJumpGuard();
};

}  // namespace offramp::loader
