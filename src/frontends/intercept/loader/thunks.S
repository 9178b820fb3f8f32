/* One thunk for each hook, and the entry points that they share.
 *
 * A call that runs on the host is forwarded by a tail jump, with registers and stack unchanged.
 * This preserves Fortran's hidden arguments, and an exception from xerbla unwinds no loader frame.
 */
#include "frontends/intercept/loader/thunks.h"

	.text
	.globl offramp_thunks
	.hidden offramp_thunks, offramp_targets, offramp_hooks, offramp_thread, offramp_process_number
	.hidden offramp_plan_count, offramp_enclosing_call, offramp_pinned_call

	.balign OFFRAMP_THUNK_BYTES
offramp_thunks:
	.set index, 0
	.rept OFFRAMP_THUNK_COUNT
	endbr64
	movl $(OFFRAMP_HOOK_BYTES * index), %r11d
	jmp *offramp_targets + 8 * index(%rip)
	.balign OFFRAMP_THUNK_BYTES
	.set index, index + 1
	.endr

/* The first words of a Frame (calls/frame.hpp), in the red zone. */
	.set frame, -72

/* Leaves the hook's address in r11. */
	.macro function name
	.globl \name
	.hidden \name
	.type \name, @function
	.balign 64
\name:
	.cfi_startproc
	endbr64
	leaq offramp_hooks(%rip), %rax
	addq %rax, %r11
	.endm

/* Stores the register arguments from word `first` on. */
	.macro store_arguments first=0
	.set word, 0
	.irp register, rdi, rsi, rdx, rcx, r8, r9
	.if word >= \first
	movq %\register, frame + 8 * word(%rsp)
	.endif
	.set word, word + 1
	.endr
	.endm

	.macro load_size size_index, wide, narrow, by_value
	movzbl OFFRAMP_HOOK_SIZE_WORDS + \size_index(%r11), \narrow
	.if \by_value
	movl frame(%rsp, \wide, 8), \narrow
	.else
	movq frame(%rsp, \wide, 8), \wide
	movl (\wide), \narrow
	.endif
	.endm

/* Leaves the offset of the thread's state in r10, and the new phase in eax. */
	.macro advance_sample_phase
	movq offramp_thread@gottpoff(%rip), %r10
	movl %fs:OFFRAMP_THREAD_SAMPLE_PHASE(%r10), %eax
	addl $OFFRAMP_SAMPLE_STEP, %eax
	movl %eax, %fs:OFFRAMP_THREAD_SAMPLE_PHASE(%r10)
	.endm

/* These two mirror `get_sample_weight` and `is_inside` in timed_call.hpp. */
	.macro jump_if_sample label
	cmpl $OFFRAMP_SAMPLE_THRESHOLD, %eax
	jb \label
	cmpl $0, OFFRAMP_HOOK_TIMING_CREDIT(%r11)
	jg \label
	.endm

	.macro jump_if_nested label
	.irp call, offramp_enclosing_call, offramp_pinned_call
	movq \call@gottpoff(%rip), %r10
	movq %fs:(%r10), %rax
	cmpq %rsp, %rax
	jbe 9f
	movq (%rax), %rax
	cmpq %fs:8(%r10), %rax
	movq offramp_thread@gottpoff(%rip), %r10
	je \label
9:
	.endr
	.endm

/* Follows `advance_sample_phase`. A sample, and a thread without a row, continue at its label 2. */
	.macro count_and_forward
	jump_if_sample 4f
3:	movq offramp_process_number(%rip), %rax
	movq (%rax), %rax
	cmpq %fs:OFFRAMP_THREAD_PROCESS(%r10), %rax
	jne 2f
	movq %fs:OFFRAMP_THREAD_COUNTS(%r10), %r10
	testq %r10, %r10
	jz 2f
	movzbl OFFRAMP_HOOK_COUNTER(%r11), %eax
	incq (%r10, %rax, 8)
	jmp *OFFRAMP_HOOK_ORIGINAL(%r11)
4:	jump_if_nested 3b
2:
	.endm

/* Counts and forwards a call below the hook's `min_work`. It clobbers no argument register, so it
 * is twice as fast as calling C++. It mirrors route.cpp, which handles all other cases.
 * No size is before word `first_size`.
 */
	.macro forward_if_small by_value, first_size, is_lapack
	store_arguments \first_size
	.if \is_lapack
	load_size (OFFRAMP_HOOK_LWORK_WORD-OFFRAMP_HOOK_SIZE_WORDS), %rax, %eax, \by_value
	cmpl $-1, %eax
	je 2f
	.endif
	load_size 2, %rax, %eax, \by_value
	load_size 3, %r10, %r10d, \by_value
	cmpl %r10d, %eax
	cmovb %r10d, %eax
	load_size 1, %r10, %r10d, \by_value
	imulq %r10, %rax
	jo 2f
	load_size 0, %r10, %r10d, \by_value
	imulq %r10, %rax
	jo 2f
	cmpq OFFRAMP_HOOK_MIN_WORK(%r11), %rax
	jae 2f

	advance_sample_phase
	count_and_forward
	.endm

/* Completes the frame, and calls `route` for a `Continuation`. */
	.macro end_with_route name, route
	.hidden \route
	store_arguments
	addq $frame, %rsp
	.cfi_adjust_cfa_offset -frame
	movq %xmm0, 48(%rsp)
	movq %xmm1, 56(%rsp)
	movq %xmm2, 64(%rsp)
	movq %r11, %rdi
	movq %rsp, %rsi
	call \route
	movq %rdx, %r11
	testq %rax, %rax
	cmovz 64(%rsp), %r11
	movq 0(%rsp), %rdi
	movq 8(%rsp), %rsi
	movq 16(%rsp), %rdx
	movq 24(%rsp), %rcx
	movq 32(%rsp), %r8
	movq 40(%rsp), %r9
	movq 48(%rsp), %xmm0
	movq 56(%rsp), %xmm1
	movq 64(%rsp), %xmm2
	subq $frame, %rsp
	.cfi_adjust_cfa_offset frame
	testq %rax, %rax
	jz 1f
	jmp *%rax
1:	movq %r11, %rax
	ret
	.cfi_endproc
	.size \name, . - \name
	.endm

	.macro define_entry name, by_value, first_size=0, is_lapack=0
	function \name
	forward_if_small \by_value, \first_size, \is_lapack
	end_with_route \name, offramp_route
	.endm

	define_entry offramp_enter_blas, by_value=0, first_size=2
	define_entry offramp_enter_cblas, by_value=1, first_size=3
	define_entry offramp_enter_level2, by_value=0, first_size=1
	define_entry offramp_enter_cblas_level2, by_value=1, first_size=2
	define_entry offramp_enter_lapack, by_value=0, is_lapack=1
	define_entry offramp_enter_lapacke, by_value=1, is_lapack=1

	function offramp_enter_other
	advance_sample_phase
	jump_if_sample 4f
3:	jmp *OFFRAMP_HOOK_ORIGINAL(%r11)
4:	jump_if_nested 3b
	end_with_route offramp_enter_other, offramp_route_other

	function offramp_enter_scalapack
	advance_sample_phase
	end_with_route offramp_enter_scalapack, offramp_route_scalapack

	function offramp_enter_lacon
	end_with_route offramp_enter_lacon, offramp_route_lacon

	function offramp_enter_fftw_execute
	advance_sample_phase
	cmpq $0, offramp_plan_count(%rip)
	jne 2f
	count_and_forward
	end_with_route offramp_enter_fftw_execute, offramp_route_fftw

	function offramp_enter_fftw
	end_with_route offramp_enter_fftw, offramp_route_fftw

	function offramp_enter_array_fft
	advance_sample_phase
	end_with_route offramp_enter_array_fft, offramp_route_array_fft

	.section .note.GNU-stack, "", @progbits
