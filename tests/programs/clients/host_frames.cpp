// Calls routines that Offramp only times, in ways that a wrapper could break.
#include <sys/mman.h>
#include <ucontext.h>

#include <csetjmp>
#include <cstdio>
#include <stdexcept>

// No prototype has the arguments of all of them.
extern "C" void dggevx_(...);
extern "C" double dlange_(...);
extern "C" void dspmv_(...);

namespace {

std::jmp_buf jump_buffer;
bool use_longjmp = false;
int one = 1;
int two = 2;
double a[] = {3, 0, 0, 8};
double norm = 0;

/// dggevx has 29 arguments and 4 hidden lengths, and `info` is the last.
void print_eigenvalues() {
  double b[] = {1, 0, 0, 2};
  double real[2], imaginary[2], beta[2], unused[8][4], work[100];
  int limits[2], iwork[8], bwork[2], lwork = 100, info = -1;
  dggevx_("N", "N", "N", "N", &two, a, &two, b, &two, real, imaginary, beta, unused[0], &one,
          unused[1], &one, &limits[0], &limits[1], unused[2], unused[3], unused[4], unused[5],
          unused[6], unused[7], work, &lwork, iwork, bwork, &info, 1L, 1L, 1L, 1L);
  std::printf("%g %g %d\n", real[0] / beta[0], real[1] / beta[1], info);
}

/// The call is a few words from the end of a coroutine's stack, which a guard page follows.
void print_norm_from_coroutine() {
  constexpr std::size_t bytes = 1 << 16;
  auto* stack = static_cast<char*>(
      mmap(nullptr, bytes + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(stack + bytes, 4096, PROT_NONE);
  ucontext_t caller;
  ucontext_t coroutine;
  getcontext(&coroutine);
  coroutine.uc_stack = {.ss_sp = stack, .ss_flags = 0, .ss_size = bytes};
  coroutine.uc_link = &caller;
  makecontext(&coroutine, [] { norm = dlange_("M", &two, &two, a, &two, a, 1L); }, 0);
  swapcontext(&caller, &coroutine);
  std::printf("%g\n", norm);
}

void make_invalid_call() { dspmv_("?", &two, a, a, a, &one, a, a, &one, &one, &one, 1L); }

}  // namespace

extern "C" void xerbla_() {
  if (use_longjmp) std::longjmp(jump_buffer, 1);
  throw std::invalid_argument{"thrown"};
}

int main() {
  try {
    make_invalid_call();
  } catch (const std::invalid_argument& error) {
    std::puts(error.what());
  }
  use_longjmp = true;
  if (setjmp(jump_buffer) == 0) make_invalid_call();
  std::puts("jumped");
  print_norm_from_coroutine();
  print_eigenvalues();
}
