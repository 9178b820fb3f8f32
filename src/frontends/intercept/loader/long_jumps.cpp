#include "frontends/intercept/loader/long_jumps.hpp"

#include <bit>
#include <csetjmp>
#include <csignal>

#include "frontends/intercept/loader/engine_link.hpp"
#include "frontends/intercept/loader/system.hpp"
#include "frontends/intercept/loader/threads.hpp"

extern "C" [[gnu::visibility("hidden")]] const Elf64_Ehdr __ehdr_start;

namespace offramp::loader {
namespace {

using JumpFunction = void(__jmp_buf_tag* target, int value);

constexpr auto jump_function_names =
    std::to_array<std::string_view>({"longjmp", "_longjmp", "siglongjmp", "__longjmp_chk"});
constinit std::array<JumpFunction*, jump_function_names.size()> jump_functions{};

struct PendingJump {
  JumpFunction* function;  ///< null if there is none
  __jmp_buf_tag* target;
  int value;
  std::uint64_t signal_mask;  ///< the handler's; a jump keeps it unless `target` saved a mask
};

[[gnu::tls_model("initial-exec")]] constinit thread_local bool is_guarded = false;
[[gnu::tls_model("initial-exec")]] constinit thread_local PendingJump pending_jump{};

constexpr std::uint64_t signal_bit(int number) { return std::uint64_t{1} << (number - 1); }

/// Resuming after one of these signals would raise it again.
constexpr std::uint64_t fault_signals = signal_bit(SIGSEGV) | signal_bit(SIGBUS) |
                                        signal_bit(SIGFPE) | signal_bit(SIGILL) |
                                        signal_bit(SIGABRT);

/// glibc stores the stack pointer XORed with the thread's pointer guard, and rotated.
std::uint64_t get_stack_pointer(const __jmp_buf_tag& target) {
  std::uint64_t pointer_guard = 0;
  asm("mov %%fs:0x30, %0" : "=r"(pointer_guard));
  return std::rotr<std::uint64_t>(target.__jmpbuf[6], 17) ^ pointer_guard;
}

/// Returns only if the jump cannot be postponed.
void postpone_jump(PendingJump jump) {
  const ucontext_t* context = engine.load()->find_signal_context(__ehdr_start);
  const std::uint64_t target = get_stack_pointer(*jump.target);
  const bool stays_in_handler = target > reinterpret_cast<std::uint64_t>(&jump) &&
                                target < reinterpret_cast<std::uint64_t>(context);
  if (stays_in_handler) return;
  system_call(SYS_rt_sigprocmask, SIG_BLOCK, 0, &jump.signal_mask, sizeof jump.signal_mask);
  if (context == nullptr ||
      (jump.signal_mask & ~context->uc_sigmask.__val[0] & fault_signals) != 0) {
    is_guarded = false;
    thread = {};  // no destructor will restore it
    return;
  }
  pending_jump = jump;
  asm volatile("mov %0, %%rsp\n syscall" : : "r"(context), "a"(SYS_rt_sigreturn) : "memory");
}

template <std::size_t Index>
void hook_jump(__jmp_buf_tag* target, int value) {
  if (is_guarded && engine != nullptr) postpone_jump({jump_functions[Index], target, value});
  jump_functions[Index](target, value);
}

}  // namespace

void intercept_long_jumps(const ElfObject& c_library) {
  constexpr std::array jump_hooks{hook_jump<0>, hook_jump<1>, hook_jump<2>, hook_jump<3>};
  for (std::size_t index = 0; index < jump_hooks.size(); ++index) {
    jump_functions[index] = reinterpret_cast<JumpFunction*>(c_library.redirect_symbol(
        jump_function_names[index], reinterpret_cast<void*>(jump_hooks[index])));
  }
}

LongJumpGuard::LongJumpGuard() {
  pending_jump = {};
  std::atomic_signal_fence(std::memory_order_seq_cst);
  is_guarded = true;
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

LongJumpGuard::~LongJumpGuard() {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  is_guarded = false;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const PendingJump jump = pending_jump;
  if (jump.function == nullptr) return;
  system_call(SYS_rt_sigprocmask, SIG_SETMASK, &jump.signal_mask, 0, sizeof jump.signal_mask);
  jump.function(jump.target, jump.value);
}

}  // namespace offramp::loader
