// The mock's libcublas. Implements the real prototypes with the system BLAS.
#include <cublas_v2.h>

#include "fortran.hpp"

struct cublasContext : mock_cuda::Handle {
  cublasMath_t math_mode = CUBLAS_DEFAULT_MATH;
};

namespace {

using mock_cuda::make_matrix;
using mock_cuda::Matrix;

cublasStatus_t to_cublas_status(CUresult result) {
  if (result == CUDA_ERROR_INVALID_VALUE) return CUBLAS_STATUS_INVALID_VALUE;
  return result == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

template <class... Arguments>
cublasStatus_t call_blas(cublasHandle_t handle, const char* name, const Arguments&... arguments) {
  // The real library would round to TF32 here.
  const char* tf32 = std::getenv("NVIDIA_TF32_OVERRIDE");
  if (tf32 != nullptr && *tf32 == '1' && handle->math_mode != CUBLAS_PEDANTIC_MATH)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  return to_cublas_status(mock_cuda::Call{*handle, name}(arguments...));
}

/// The mock supports only C = A^H.
template <class Value, class CudaValue>
cublasStatus_t geam(cublasHandle_t handle, cublasOperation_t op, int m, int n,
                    const CudaValue* alpha, const CudaValue* a, int lda, const CudaValue* beta,
                    CudaValue* c, int ldc) {
  const auto as_value = [](const CudaValue* pointer) {
    return reinterpret_cast<const Value*>(pointer);
  };
  if (op != (std::is_arithmetic_v<Value> ? CUBLAS_OP_T : CUBLAS_OP_C) ||
      *as_value(alpha) != Value{1} || *as_value(beta) != Value{0}) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  return to_cublas_status(write_adjoint(*handle, make_matrix(as_value(a), n, m, lda),
                                        make_matrix(as_value(c), m, n, ldc)));
}

template <class Value>
Matrix<Value> make_square_matrix(const Value* device, cublasSideMode_t side, int m, int n,
                                 int leading_dimension) {
  const int order = side == CUBLAS_SIDE_LEFT ? m : n;
  return {device, order, order, leading_dimension};
}

using Handle = cublasHandle_t;
using Op = cublasOperation_t;
using Side = cublasSideMode_t;
using Fill = cublasFillMode_t;
using Diag = cublasDiagType_t;

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)

#define SYMM(P, p, T, name)                                                                        \
  cublasStatus_t cublas##P##name##_v2(Handle h, Side side, Fill fill, int m, int n,                \
                                      const T* alpha, const T* a, int lda, const T* b, int ldb,    \
                                      const T* beta, T* c, int ldc) {                              \
    return call_blas(h, #p #name, side, fill, m, n, alpha, make_square_matrix(a, side, m, n, lda), \
                     make_matrix(b, m, n, ldb), beta, make_matrix(c, m, n, ldc));                  \
  }

#define RANK_K(P, p, T, Scale, name)                                                              \
  cublasStatus_t cublas##P##name##_v2(Handle h, Fill fill, Op op, int n, int k,                   \
                                      const Scale* alpha, const T* a, int lda, const Scale* beta, \
                                      T* c, int ldc) {                                            \
    return call_blas(h, #p #name, fill, op, n, k, alpha, make_matrix(a, n, k, lda, op), beta,     \
                     make_matrix(c, n, n, ldc));                                                  \
  }

#define RANK_2K(P, p, T, Scale, name)                                                              \
  cublasStatus_t cublas##P##name##_v2(Handle h, Fill fill, Op op, int n, int k, const T* alpha,    \
                                      const T* a, int lda, const T* b, int ldb, const Scale* beta, \
                                      T* c, int ldc) {                                             \
    return call_blas(h, #p #name, fill, op, n, k, alpha, make_matrix(a, n, k, lda, op),            \
                     make_matrix(b, n, k, ldb, op), beta, make_matrix(c, n, n, ldc));              \
  }

#define SYMV(P, p, T, name)                                                                   \
  cublasStatus_t cublas##P##name##_v2(Handle h, Fill fill, int n, const T* alpha, const T* a, \
                                      int lda, const T* x, int incx, const T* beta, T* y,     \
                                      int incy) {                                             \
    return call_blas(h, #p #name, fill, n, alpha, make_matrix(a, n, n, lda),                  \
                     make_matrix(x, 1, n, incx), beta, make_matrix(y, 1, n, incy));           \
  }

#define TRMV(P, p, T, name)                                                                     \
  cublasStatus_t cublas##P##name##_v2(Handle h, Fill fill, Op op, Diag diag, int n, const T* a, \
                                      int lda, T* x, int incx) {                                \
    return call_blas(h, #p #name, fill, op, diag, n, make_matrix(a, n, n, lda),                 \
                     make_matrix(x, 1, n, incx));                                               \
  }

#define ANY_PRECISION(P, p, T, Value)                                                            \
  cublasStatus_t cublas##P##geam(Handle h, Op op, Op, int m, int n, const T* alpha, const T* a,  \
                                 int lda, const T* beta, const T*, int, T* c, int ldc) {         \
    return geam<Value>(h, op, m, n, alpha, a, lda, beta, c, ldc);                                \
  }                                                                                              \
  cublasStatus_t cublas##P##gemm_v2(Handle h, Op op_a, Op op_b, int m, int n, int k,             \
                                    const T* alpha, const T* a, int lda, const T* b, int ldb,    \
                                    const T* beta, T* c, int ldc) {                              \
    return call_blas(h, #p "gemm", op_a, op_b, m, n, k, alpha, make_matrix(a, m, k, lda, op_a),  \
                     make_matrix(b, k, n, ldb, op_b), beta, make_matrix(c, m, n, ldc));          \
  }                                                                                              \
  cublasStatus_t cublas##P##trsm_v2(Handle h, Side side, Fill fill, Op op, Diag diag, int m,     \
                                    int n, const T* alpha, const T* a, int lda, T* b, int ldb) { \
    return call_blas(h, #p "trsm", side, fill, op, diag, m, n, alpha,                            \
                     make_square_matrix(a, side, m, n, lda), make_matrix(b, m, n, ldb));         \
  }                                                                                              \
  cublasStatus_t cublas##P##trmm_v2(Handle h, Side side, Fill fill, Op op, Diag diag, int m,     \
                                    int n, const T* alpha, const T* a, int lda, const T* b,      \
                                    int ldb, T* c, int ldc) {                                    \
    if (b != c || ldb != ldc) return CUBLAS_STATUS_NOT_SUPPORTED; /* in-place only */            \
    return call_blas(h, #p "trmm", side, fill, op, diag, m, n, alpha,                            \
                     make_square_matrix(a, side, m, n, lda), make_matrix(c, m, n, ldc));         \
  }                                                                                              \
  cublasStatus_t cublas##P##gemv_v2(Handle h, Op op, int m, int n, const T* alpha, const T* a,   \
                                    int lda, const T* x, int incx, const T* beta, T* y,          \
                                    int incy) {                                                  \
    return call_blas(h, #p "gemv", op, m, n, alpha, make_matrix(a, m, n, lda),                   \
                     make_matrix(x, 1, op == CUBLAS_OP_N ? n : m, incx), beta,                   \
                     make_matrix(y, 1, op == CUBLAS_OP_N ? m : n, incy));                        \
  }                                                                                              \
  SYMV(P, p, T, symv)                                                                            \
  TRMV(P, p, T, trmv)                                                                            \
  TRMV(P, p, T, trsv) SYMM(P, p, T, symm) RANK_K(P, p, T, T, syrk) RANK_2K(P, p, T, T, syr2k)

#define HERMITIAN(P, p, T, Real) \
  SYMV(P, p, T, hemv) SYMM(P, p, T, hemm) RANK_K(P, p, T, Real, herk) RANK_2K(P, p, T, Real, her2k)

ANY_PRECISION(S, s, float, float)
ANY_PRECISION(D, d, double, double)
ANY_PRECISION(C, c, cuComplex, std::complex<float>)
ANY_PRECISION(Z, z, cuDoubleComplex, std::complex<double>)
HERMITIAN(C, c, cuComplex, float)
HERMITIAN(Z, z, cuDoubleComplex, double)

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  if (!mock_cuda::can_create_handle()) return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  handle->math_mode = mode;
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "mock CUDA error"; }

// NOLINTEND(bugprone-macro-parentheses)
