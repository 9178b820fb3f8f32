// Runs BLAS calls on cuBLAS, loaded at run time.
#pragma once

#include <cublas_v2.h>

#include <array>
#include <optional>
#include <string_view>

#include "calls/blas_call.hpp"
#include "device/cuda/driver.hpp"

namespace offramp::cuda {

// The precisions differ only in what their pointers point to, so all are called as the z form.
template <class Prototype, class... Arguments>
auto call_as(void* function, Arguments... arguments) {
  return reinterpret_cast<Prototype*>(function)(arguments...);
}

inline cublasOperation_t to_cublas_transpose(Transpose transpose, Precision precision) {
  if (transpose == Transpose::none) return CUBLAS_OP_N;
  return transpose == Transpose::conjugate && is_complex(precision) ? CUBLAS_OP_C : CUBLAS_OP_T;
}

inline char get_precision_letter(Precision precision) {
  return "SDCZ"[static_cast<int>(precision)];
}

/// Returns the environment variable, if set, that makes the default math mode use TF32 or emulation
/// in `precision`. A server has none; the API runs in the program's own environment.
std::optional<std::string_view> find_math_mode_override(Precision precision);

struct CublasLibrary {
  explicit CublasLibrary(const Driver& driver);

  void check_status(cublasStatus_t status, std::string_view action) const;

  SharedLibrary library;
  std::array<void*, routine_count> routines{};
  OFFRAMP_LOADED(cublasCreate);
  OFFRAMP_LOADED(cublasDestroy);
  OFFRAMP_LOADED(cublasSetStream);
  OFFRAMP_LOADED(cublasSetMathMode);
  OFFRAMP_LOADED(cublasGetStatusString);
};

/// One handle per stream: cuBLAS is bitwise reproducible only with separate workspaces. It uses no
/// TF32 or emulation, regardless of the environment. The context must be current in every call.
class Cublas {
 public:
  Cublas(const Driver& driver, const CublasLibrary& library, CUstream stream);
  Cublas(const Cublas&) = delete;
  Cublas& operator=(const Cublas&) = delete;
  ~Cublas();

  void enqueue(const BlasCall& call) const;

  /// Writes the conjugate transpose of `source`, which has `shape`, to `target`.
  void enqueue_adjoint(Precision precision, const Matrix& source, Shape shape,
                       const Matrix& target) const;

 private:
  const CublasLibrary& library_;
  cublasHandle_t handle_ = nullptr;
};

}  // namespace offramp::cuda
