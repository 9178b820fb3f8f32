// Exits xerbla by an exception (like Octave), then by longjmp (like R), then makes one large call.
#include <csetjmp>
#include <cstdio>
#include <stdexcept>
#include <vector>

extern "C" void dgemm_(const char*, const char*, const int*, const int*, const int*, const double*,
                       const double*, const int*, const double*, const int*, const double*, double*,
                       const int*);

namespace {

std::jmp_buf jump_buffer;
bool use_longjmp = false;
std::vector<double> matrices(120'000, 1);

[[gnu::noinline]] void multiply(const char* option) {
  const int n = 200;
  const double* a = matrices.data();
  dgemm_(option, "N", &n, &n, &n, a, a, &n, a, &n, a, &matrices[80'000], &n);
}

}  // namespace

extern "C" void xerbla_() {
  if (use_longjmp) std::longjmp(jump_buffer, 1);
  throw std::invalid_argument{"thrown"};
}

int main() {
  try {
    multiply("?");
  } catch (const std::invalid_argument& error) {
    std::puts(error.what());
  }
  use_longjmp = true;
  if (setjmp(jump_buffer) == 0) multiply("?");
  std::puts("jumped");
  multiply("N");
}
