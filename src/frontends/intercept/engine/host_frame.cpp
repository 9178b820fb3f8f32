#include "frontends/intercept/engine/host_frame.hpp"

#include <cstddef>

#include "frontends/intercept/hook.hpp"

static_assert(offsetof(offramp::HostFrame, function) == 16 &&
              offsetof(offramp::HostFrame, stack_word_count) == 24 &&
              offsetof(offramp::HostFrame, on_return) == 32);

// Copies the stack arguments, and preserves the result in rax or xmm0.
asm(R"(
  .pushsection .text.offramp_call_in_frame, "ax", @progbits
  .type offramp_call_in_frame, @function
offramp_call_in_frame:
  .cfi_startproc
  endbr64
  pushq %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  movq %rsp, %rbp
  .cfi_def_cfa_register %rbp
  subq $32, %rsp
  movq %r11, -8(%rbp)
  movq 24(%r11), %r10
  jmp 2f
1:
  pushq 16(%rbp, %r10, 8)
2:
  decq %r10
  jns 1b
  call *16(%r11)
  movq %rax, -16(%rbp)
  movq %xmm0, -24(%rbp)
  movq -8(%rbp), %rdi
  call *32(%rdi)
  movq -16(%rbp), %rax
  movq -24(%rbp), %xmm0
  leave
  .cfi_def_cfa %rsp, 8
  ret
  .cfi_endproc
  .size offramp_call_in_frame, . - offramp_call_in_frame
  .popsection
)");
