#include "device/cuda/cublas.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "calls/encode.hpp"

namespace offramp::cuda {
namespace {

cublasStatus_t call_routine(void* function, cublasHandle_t handle, const BlasCall& call) {
  const Precision precision = call.routine.precision;
  const auto side = call.side == Side::left ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT;
  const auto uplo = call.uplo == Part::upper ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;
  const auto diag = call.diag == Diagonal::unit ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
  const auto trans_a = to_cublas_transpose(call.trans_a, precision);
  const auto trans_b = to_cublas_transpose(call.trans_b, precision);
  const auto m = static_cast<int>(call.m);
  const auto n = static_cast<int>(call.n);
  const auto k = static_cast<int>(call.k);
  const auto lda = static_cast<int>(call.a.leading_dimension);
  const auto ldb = static_cast<int>(call.b.leading_dimension);
  const auto ldc = static_cast<int>(call.c.leading_dimension);
  const auto* a = reinterpret_cast<cuDoubleComplex*>(call.a.start.get_pointer());
  const auto* b = reinterpret_cast<cuDoubleComplex*>(call.b.start.get_pointer());
  auto* c = reinterpret_cast<cuDoubleComplex*>(call.c.start.get_pointer());
  alignas(cuDoubleComplex) const auto alpha_words = encode_scalar(call.alpha, precision);
  alignas(cuDoubleComplex) const auto beta_words = encode_scalar(call.beta, precision);
  const auto* alpha = reinterpret_cast<const cuDoubleComplex*>(alpha_words.data());
  const auto* beta = reinterpret_cast<const cuDoubleComplex*>(beta_words.data());

  switch (call.routine.family) {
    case Family::gemm:
      return call_as<decltype(cublasZgemm)>(function, handle, trans_a, trans_b, m, n, k, alpha, a,
                                            lda, b, ldb, beta, c, ldc);
    case Family::symm:
    case Family::hemm:
      return call_as<decltype(cublasZsymm)>(function, handle, side, uplo, m, n, alpha, a, lda, b,
                                            ldb, beta, c, ldc);
    case Family::syrk:
    case Family::herk:
      return call_as<decltype(cublasZsyrk)>(function, handle, uplo, trans_a, n, k, alpha, a, lda,
                                            beta, c, ldc);
    case Family::syr2k:
    case Family::her2k:
      return call_as<decltype(cublasZsyr2k)>(function, handle, uplo, trans_a, n, k, alpha, a, lda,
                                             b, ldb, beta, c, ldc);
    case Family::trmm:  // cuBLAS writes to a third matrix, which may be the second
      return call_as<decltype(cublasZtrmm)>(function, handle, side, uplo, trans_a, diag, m, n,
                                            alpha, a, lda, c, ldc, c, ldc);
    case Family::trsm:
      return call_as<decltype(cublasZtrsm)>(function, handle, side, uplo, trans_a, diag, m, n,
                                            alpha, a, lda, c, ldc);
    case Family::gemv:
      return call_as<decltype(cublasZgemv)>(function, handle, trans_a, m, n, alpha, a, lda, b, ldb,
                                            beta, c, ldc);
    case Family::symv:
    case Family::hemv:
      return call_as<decltype(cublasZsymv)>(function, handle, uplo, n, alpha, a, lda, b, ldb, beta,
                                            c, ldc);
    case Family::trmv:
    case Family::trsv:
      return call_as<decltype(cublasZtrsv)>(function, handle, uplo, trans_a, diag, n, a, lda, c,
                                            ldc);
    default:
      return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

}  // namespace

std::optional<std::string_view> find_math_mode_override(Precision precision) {
  constexpr auto single_names =
      std::to_array<std::string_view>({"NVIDIA_TF32_OVERRIDE", "CUBLAS_EMULATE_SINGLE_PRECISION"});
  constexpr auto double_names =
      std::to_array<std::string_view>({"CUBLAS_EMULATE_DOUBLE_PRECISION"});
  using Names = std::span<const std::string_view>;
  for (const std::string_view name :
       is_double(precision) ? Names{double_names} : Names{single_names}) {
    if (const std::string value = get_environment_value(name); !value.empty() && value != "0")
      return name;
  }
  return std::nullopt;
}

CublasLibrary::CublasLibrary(const Driver& driver)
    : library{driver.load_toolkit_library("cublas")} {
  for (const Routine routine : blas_routines) {
    routines[routine.get_index()] = library.get_function<void>(fmt::format(
        "cublas{}{}_v2", get_precision_letter(routine.precision), routine.get_blas_row().name));
  }
}

void CublasLibrary::check_status(cublasStatus_t status, std::string_view action) const {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorCode::out_of_memory : ErrorCode::device_lost,
       "cuBLAS cannot {}: {}", action, cublasGetStatusString(status));
}

Cublas::Cublas(const Driver& driver, const CublasLibrary& library, CUstream stream)
    : library_{library} {
  cublasStatus_t status = library_.cublasCreate(&handle_);
  if (status != CUBLAS_STATUS_SUCCESS) driver.throw_handle_error("cuBLAS", status);
  status = library_.cublasSetStream(handle_, stream);
  // Only if overridden, because pedantic mode may also disable fast kernels.
  if (status == CUBLAS_STATUS_SUCCESS &&
      (find_math_mode_override(Precision::s) || find_math_mode_override(Precision::d))) {
    status = library_.cublasSetMathMode(handle_, CUBLAS_PEDANTIC_MATH);
  }
  if (status != CUBLAS_STATUS_SUCCESS) library_.cublasDestroy(handle_);
  library_.check_status(status, "configure a handle");
}

Cublas::~Cublas() { library_.cublasDestroy(handle_); }

void Cublas::enqueue(const BlasCall& call) const {
  const cublasStatus_t status =
      call_routine(library_.routines[call.routine.get_index()], handle_, call);
  if (status == CUBLAS_STATUS_SUCCESS) return;
  library_.check_status(
      status, fmt::format("run {} with m={}, n={}, k={}", SymbolName{call.routine}.view(), call.m,
                          call.n, call.k));
}

void Cublas::enqueue_adjoint(Precision precision, const Matrix& source, Shape shape,
                             const Matrix& target) const {
  alignas(cuDoubleComplex)
      const std::array scalars{encode_scalar(one, precision), encode_scalar(zero, precision)};
  const auto* factors = reinterpret_cast<const cuDoubleComplex*>(scalars.data());
  const auto* input = reinterpret_cast<cuDoubleComplex*>(source.start.get_pointer());
  auto* output = reinterpret_cast<cuDoubleComplex*>(target.start.get_pointer());
  void* geam = library_.library.get_function<void>(
      fmt::format("cublas{}geam", get_precision_letter(precision)));
  // B is not read because beta is 0, and B == C is a documented in-place form.
  library_.check_status(
      call_as<decltype(cublasZgeam)>(
          geam, handle_, to_cublas_transpose(Transpose::conjugate, precision), CUBLAS_OP_N,
          shape.columns, shape.rows, &factors[0], input, source.leading_dimension, &factors[1],
          output, target.leading_dimension, output, target.leading_dimension),
      "transpose");
}

}  // namespace offramp::cuda
