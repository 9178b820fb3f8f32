#include "frontends/intercept/engine/engine_stack.hpp"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <utility>

#include "base/units.hpp"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

// rbp keeps the caller's stack pointer, so debuggers and profilers can unwind through the switch.
extern "C" void offramp_call_on_stack(void* argument, void (*function)(void*), void* stack_top);
asm(R"(
  .pushsection .text.offramp_call_on_stack, "ax", @progbits
  .type offramp_call_on_stack, @function
offramp_call_on_stack:
  .cfi_startproc
  pushq %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  movq %rsp, %rbp
  .cfi_def_cfa_register %rbp
  movq %rdx, %rsp
  call *%rsi
  leave
  .cfi_def_cfa %rsp, 8
  ret
  .cfi_endproc
  .popsection
)");

namespace offramp {
namespace {

/// The usual size of a main thread's: the host's library and signal handlers run on it too.
constexpr std::size_t stack_bytes = 8 * MiB;
constexpr std::size_t guard_bytes = 64 * KiB;

constinit std::array<std::atomic<std::byte*>, 64> idle_stacks{};

/// Stays set if a floating-point trap's handler jumps out of a call. The next call reuses it.
constinit thread_local std::byte* current_stack = nullptr;

std::byte* acquire_stack() {
  for (std::atomic<std::byte*>& slot : idle_stacks) {
    if (std::byte* stack = slot != nullptr ? slot.exchange(nullptr) : nullptr) return stack;
  }
  void* stack = ::mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
  if (stack == MAP_FAILED) return nullptr;
  ::mprotect(stack, guard_bytes, PROT_NONE);
  return static_cast<std::byte*>(stack);
}

void release_stack(std::byte* stack) {
  for (std::atomic<std::byte*>& slot : idle_stacks) {
    if (std::byte* empty = nullptr; slot.compare_exchange_strong(empty, stack)) return;
  }
  ::munmap(stack, stack_bytes);
}

#ifdef __SANITIZE_ADDRESS__
// AddressSanitizer must know the stack's bounds to clean up after an exception.
void call_on_stack(void (*function)(void*), void* argument, std::byte* stack) {
  void* fake_stack = nullptr;
  auto call = [&] {
    const void* caller_stack = nullptr;
    std::size_t caller_bytes = 0;
    __sanitizer_finish_switch_fiber(nullptr, &caller_stack, &caller_bytes);
    function(argument);
    __sanitizer_start_switch_fiber(nullptr, caller_stack, caller_bytes);
  };
  __sanitizer_start_switch_fiber(&fake_stack, stack, stack_bytes);
  offramp_call_on_stack(
      &call, [](void* state) { (*static_cast<decltype(call)*>(state))(); }, stack + stack_bytes);
  __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
}
#else
void call_on_stack(void (*function)(void*), void* argument, std::byte* stack) {
  offramp_call_on_stack(argument, function, stack + stack_bytes);
}
#endif

}  // namespace

void allocate_thread_state() { *static_cast<std::byte* volatile*>(&current_stack) = current_stack; }

bool run_on_engine_stack(void (*function)(void*), void* argument) {
  if (current_stack == nullptr) current_stack = acquire_stack();
  if (current_stack == nullptr) return false;
  call_on_stack(function, argument, current_stack);
  release_stack(std::exchange(current_stack, nullptr));
  return true;
}

}  // namespace offramp
