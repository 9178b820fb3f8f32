// The mock's libcusolver. Implements the real prototypes with the system LAPACK.
#include <cusolverDn.h>

#include <complex>
#include <cstring>
#include <vector>

#include "fortran.hpp"

struct cusolverDnContext : mock_cuda::Handle {};
struct cusolverDnParams {};

namespace {

using namespace mock_cuda;
using Solver = cusolverDnHandle_t;
using Fill = cublasFillMode_t;
using Op = cublasOperation_t;
using Side = cublasSideMode_t;
using Job = cusolverEigMode_t;

template <class... Arguments>
cusolverStatus_t call_lapack(Solver handle, const std::string& name,
                             const Arguments&... arguments) {
  const CUresult result = Call{*handle, name}(arguments...);
  if (result == CUDA_ERROR_INVALID_VALUE) return CUSOLVER_STATUS_INVALID_VALUE;
  return result == CUDA_SUCCESS ? CUSOLVER_STATUS_SUCCESS : CUSOLVER_STATUS_EXECUTION_FAILED;
}

/// Overflows int, as in the real library.
int get_lwork(int m, int n) {
  return static_cast<int>(1000 + (8L * std::max(m, n) * (std::min(m, n) + 8)));
}

cusolverStatus_t query_lwork(int m, int n, int* lwork) {
  *lwork = get_lwork(m, n);
  return get_context_status() == CUDA_SUCCESS ? CUSOLVER_STATUS_SUCCESS
                                              : CUSOLVER_STATUS_NOT_INITIALIZED;
}

/// Validates the device workspace, even if the LAPACK routine does not use it.
template <class Value>
bool is_valid_workspace(const Value* work, int lwork, int m, int n) {
  return lwork >= get_lwork(m, n) && get_backing_memory(work, lwork * sizeof(Value)) != nullptr;
}

char to_job_char(Job job) { return job == CUSOLVER_EIG_MODE_VECTOR ? 'V' : 'N'; }

template <class Work>
cusolverStatus_t dispatch_type(cudaDataType type, const Work& work) {
  if (type == CUDA_R_32F) return work("s", float{}, float{});
  if (type == CUDA_R_64F) return work("d", double{}, double{});
  if (type == CUDA_C_32F) return work("c", std::complex<float>{}, float{});
  return work("z", std::complex<double>{}, double{});
}

constexpr std::size_t min_host_work_bytes = 100;

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)

#define REQUIRE(condition) \
  if (const bool is_satisfied = (condition); !is_satisfied) return CUSOLVER_STATUS_INVALID_VALUE

#define SOLVERS(P, p, T, Real, RWORK, gqr, mqr, sy)                                                \
  cusolverStatus_t cusolverDn##P##getrf_bufferSize(Solver, int m, int n, T*, int, int* lwork) {    \
    return query_lwork(m, n, lwork);                                                               \
  }                                                                                                \
  cusolverStatus_t cusolverDn##P##getrf(Solver h, int m, int n, T* a, int lda, T* work, int* ipiv, \
                                        int* info) {                                               \
    REQUIRE(is_valid_workspace(work, get_lwork(m, n), m, n));                                      \
    return call_lapack(h, #p "getrf", m, n, make_matrix(a, m, n, lda),                             \
                       make_vector(ipiv, std::min(m, n)), make_vector(info, 1));                   \
  }                                                                                                \
  cusolverStatus_t cusolverDn##P##getrs(Solver h, Op op, int n, int nrhs, const T* a, int lda,     \
                                        const int* ipiv, T* b, int ldb, int* info) {               \
    return call_lapack(h, #p "getrs", op, n, nrhs, make_matrix(a, n, n, lda),                      \
                       make_vector(ipiv, n), make_matrix(b, n, nrhs, ldb), make_vector(info, 1));  \
  }                                                                                                \
  cusolverStatus_t cusolverDn##P##potrs(Solver h, Fill fill, int n, int nrhs, const T* a, int lda, \
                                        T* b, int ldb, int* info) {                                \
    return call_lapack(h, #p "potrs", fill, n, nrhs, make_matrix(a, n, n, lda),                    \
                       make_matrix(b, n, nrhs, ldb), make_vector(info, 1));                        \
  }                                                                                                \
  CHOLESKY(P, p, T, potrf)                                                                         \
  CHOLESKY(P, p, T, potri)                                                                         \
  cusolverStatus_t cusolverDn##P##geqrf_bufferSize(Solver, int m, int n, T*, int, int* lwork) {    \
    return query_lwork(m, n, lwork);                                                               \
  }                                                                                                \
  cusolverStatus_t cusolverDn##P##geqrf(Solver h, int m, int n, T* a, int lda, T* tau, T* work,    \
                                        int lwork, int* info) {                                    \
    REQUIRE(is_valid_workspace(work, lwork, m, n));                                                \
    return call_lapack(h, #p "geqrf", m, n, make_matrix(a, m, n, lda),                             \
                       make_vector(tau, std::min(m, n)), make_vector(work, lwork), lwork,          \
                       make_vector(info, 1));                                                      \
  }                                                                                                \
  cusolverStatus_t cusolverDn##P##gqr##_bufferSize(Solver, int m, int n, int, const T*, int,       \
                                                   const T*, int* lwork) {                         \
    return query_lwork(m, n, lwork);                                                               \
  }                                                                                                \
  cusolverStatus_t cusolverDn##P##gqr(Solver h, int m, int n, int k, T* a, int lda, const T* tau,  \
                                      T* work, int lwork, int* info) {                             \
    REQUIRE(is_valid_workspace(work, lwork, m, n));                                                \
    return call_lapack(h, #p #gqr, m, n, k, make_matrix(a, m, n, lda), make_vector(tau, k),        \
                       make_vector(work, lwork), lwork, make_vector(info, 1));                     \
  }                                                                                                \
  cusolverStatus_t cusolverDn##P##mqr##_bufferSize(Solver, Side, Op, int m, int n, int, const T*,  \
                                                   int, const T*, const T*, int, int* lwork) {     \
    return query_lwork(m, n, lwork);                                                               \
  }                                                                                                \
  cusolverStatus_t cusolverDn##P##mqr(Solver h, Side side, Op op, int m, int n, int k, const T* a, \
                                      int lda, const T* tau, T* c, int ldc, T* work, int lwork,    \
                                      int* info) {                                                 \
    REQUIRE(is_valid_workspace(work, lwork, m, n));                                                \
    return call_lapack(h, #p #mqr, side, op, m, n, k,                                              \
                       make_matrix(a, side == CUBLAS_SIDE_LEFT ? m : n, k, lda),                   \
                       make_vector(tau, k), make_matrix(c, m, n, ldc), make_vector(work, lwork),   \
                       lwork, make_vector(info, 1));                                               \
  }                                                                                                \
  cusolverStatus_t cusolverDn##P##sy##evd_bufferSize(Solver, Job, Fill, int n, const T*, int,      \
                                                     const Real*, int* lwork) {                    \
    return query_lwork(n, n, lwork);                                                               \
  }                                                                                                \
  cusolverStatus_t cusolverDn##P##sy##evd(Solver h, Job job, Fill fill, int n, T* a, int lda,      \
                                          Real* w, T* work, int lwork, int* info) {                \
    REQUIRE(is_valid_workspace(work, lwork, n, n));                                                \
    return call_lapack(h, #p #sy "evd", to_job_char(job), fill, n, make_matrix(a, n, n, lda),      \
                       make_vector(w, n), make_vector(work, lwork), lwork,                         \
                       RWORK(HostScratch<Real>{lwork}, lwork, ) HostScratch<int>{lwork}, lwork,    \
                       make_vector(info, 1));                                                      \
  }                                                                                                \
  cusolverStatus_t cusolverDn##P##sy##gvd_bufferSize(Solver, cusolverEigType_t, Job, Fill, int n,  \
                                                     const T*, int, const T*, int, const Real*,    \
                                                     int* lwork) {                                 \
    return query_lwork(n, n, lwork);                                                               \
  }                                                                                                \
  cusolverStatus_t cusolverDn##P##sy##gvd(Solver h, cusolverEigType_t type, Job job, Fill fill,    \
                                          int n, T* a, int lda, T* b, int ldb, Real* w, T* work,   \
                                          int lwork, int* info) {                                  \
    REQUIRE(is_valid_workspace(work, lwork, n, n));                                                \
    return call_lapack(h, #p #sy "gvd", static_cast<int>(type), to_job_char(job), fill, n,         \
                       make_matrix(a, n, n, lda), make_matrix(b, n, n, ldb), make_vector(w, n),    \
                       make_vector(work, lwork), lwork,                                            \
                       RWORK(HostScratch<Real>{lwork}, lwork, ) HostScratch<int>{lwork}, lwork,    \
                       make_vector(info, 1));                                                      \
  }                                                                                                \
  cusolverStatus_t cusolverDn##P##gesvd_bufferSize(Solver, int m, int n, int* lwork) {             \
    return query_lwork(m, n, lwork);                                                               \
  }                                                                                                \
  cusolverStatus_t cusolverDn##P##gesvd(Solver h, signed char jobu, signed char jobvt, int m,      \
                                        int n, T* a, int lda, Real* s, T* u, int ldu, T* vt,       \
                                        int ldvt, T* work, int lwork, Real*, int* info) {          \
    REQUIRE(m >= n && is_valid_workspace(work, lwork, m, n));                                      \
    const int u_columns = jobu == 'A' ? m : n;                                                     \
    return call_lapack(h, #p "gesvd", jobu, jobvt, m, n, make_matrix(a, m, n, lda),                \
                       make_vector(s, n), make_matrix(u, m, jobu == 'N' ? 0 : u_columns, ldu),     \
                       make_matrix(vt, n, jobvt == 'N' ? 0 : n, ldvt), make_vector(work, lwork),   \
                       lwork, RWORK(HostScratch<Real>{lwork}, ) make_vector(info, 1));             \
  }

#define REDUCTIONS(P, p, T, Real, trd, mtr)                                                        \
  cusolverStatus_t cusolverDn##P##sytrf_bufferSize(Solver, int n, T*, int, int* lwork) {           \
    return query_lwork(n, n, lwork);                                                               \
  }                                                                                                \
  cusolverStatus_t cusolverDn##P##sytrf(Solver h, Fill fill, int n, T* a, int lda, int* ipiv,      \
                                        T* work, int lwork, int* info) {                           \
    REQUIRE(is_valid_workspace(work, lwork, n, n));                                                \
    return call_lapack(h, #p "sytrf", fill, n, make_matrix(a, n, n, lda), make_vector(ipiv, n),    \
                       make_vector(work, lwork), lwork, make_vector(info, 1));                     \
  }                                                                                                \
  cusolverStatus_t cusolverDn##P##trd##_bufferSize(                                                \
      Solver, Fill, int n, const T*, int, const Real*, const Real*, const T*, int* lwork) {        \
    return query_lwork(n, n, lwork);                                                               \
  }                                                                                                \
  cusolverStatus_t cusolverDn##P##trd(Solver h, Fill fill, int n, T* a, int lda, Real* d, Real* e, \
                                      T* tau, T* work, int lwork, int* info) {                     \
    REQUIRE(is_valid_workspace(work, lwork, n, n));                                                \
    return call_lapack(h, #p #trd, fill, n, make_matrix(a, n, n, lda), make_vector(d, n),          \
                       make_vector(e, n - 1), make_vector(tau, n - 1), make_vector(work, lwork),   \
                       lwork, make_vector(info, 1));                                               \
  }                                                                                                \
  cusolverStatus_t cusolverDn##P##mtr##_bufferSize(Solver, Side, Fill, Op, int m, int n, const T*, \
                                                   int, const T*, const T*, int, int* lwork) {     \
    return query_lwork(m, n, lwork);                                                               \
  }                                                                                                \
  cusolverStatus_t cusolverDn##P##mtr(Solver h, Side side, Fill fill, Op op, int m, int n, T* a,   \
                                      int lda, T* tau, T* c, int ldc, T* work, int lwork,          \
                                      int* info) {                                                 \
    REQUIRE(is_valid_workspace(work, lwork, m, n));                                                \
    const int order = side == CUBLAS_SIDE_LEFT ? m : n;                                            \
    return call_lapack(h, #p #mtr, side, fill, op, m, n, make_matrix(a, order, order, lda),        \
                       make_vector(tau, order - 1), make_matrix(c, m, n, ldc),                     \
                       make_vector(work, lwork), lwork, make_vector(info, 1));                     \
  }                                                                                                \
  cusolverStatus_t cusolverDn##P##gebrd_bufferSize(Solver, int m, int n, int* lwork) {             \
    return query_lwork(m, n, lwork);                                                               \
  }                                                                                                \
  cusolverStatus_t cusolverDn##P##gebrd(Solver h, int m, int n, T* a, int lda, Real* d, Real* e,   \
                                        T* tauq, T* taup, T* work, int lwork, int* info) {         \
    REQUIRE(m >= n && is_valid_workspace(work, lwork, m, n));                                      \
    return call_lapack(h, #p "gebrd", m, n, make_matrix(a, m, n, lda), make_vector(d, n),          \
                       make_vector(e, n - 1), make_vector(tauq, n), make_vector(taup, n),          \
                       make_vector(work, lwork), lwork, make_vector(info, 1));                     \
  }

#define CHOLESKY(P, p, T, name)                                                                 \
  cusolverStatus_t cusolverDn##P##name##_bufferSize(Solver, Fill, int n, T*, int, int* lwork) { \
    return query_lwork(n, n, lwork);                                                            \
  }                                                                                             \
  cusolverStatus_t cusolverDn##P##name(Solver h, Fill fill, int n, T* a, int lda, T* work,      \
                                       int lwork, int* info) {                                  \
    REQUIRE(is_valid_workspace(work, lwork, n, n));                                             \
    return call_lapack(h, #p #name, fill, n, make_matrix(a, n, n, lda), make_vector(info, 1));  \
  }

#define WITH(...) __VA_ARGS__
#define WITHOUT(...)

SOLVERS(S, s, float, float, WITHOUT, orgqr, ormqr, sy)
SOLVERS(D, d, double, double, WITHOUT, orgqr, ormqr, sy)
SOLVERS(C, c, cuComplex, float, WITH, ungqr, unmqr, he)
SOLVERS(Z, z, cuDoubleComplex, double, WITH, ungqr, unmqr, he)
REDUCTIONS(S, s, float, float, sytrd, ormtr)
REDUCTIONS(D, d, double, double, sytrd, ormtr)
REDUCTIONS(C, c, cuComplex, float, hetrd, unmtr)
REDUCTIONS(Z, z, cuDoubleComplex, double, hetrd, unmtr)

// NOLINTEND(bugprone-macro-parentheses)

cusolverStatus_t cusolverDnXtrtri_bufferSize(Solver, Fill, cublasDiagType_t, int64_t, cudaDataType,
                                             void*, int64_t, size_t* device_work_bytes,
                                             size_t* host_work_bytes) {
  *device_work_bytes = 300;
  *host_work_bytes = min_host_work_bytes;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXtrtri(Solver h, Fill fill, cublasDiagType_t diag, int64_t n,
                                  cudaDataType type, void* a, int64_t lda, void* device_work,
                                  size_t device_work_bytes, void* host_work, size_t host_work_bytes,
                                  int* info) {
  REQUIRE(get_backing_memory(device_work, device_work_bytes) != nullptr &&
          host_work_bytes >= min_host_work_bytes);
  std::memset(host_work, 0xff, host_work_bytes);
  return dispatch_type(type, [&]<class T>(const std::string& p, T, auto) {
    REQUIRE(device_work_bytes >= 300 * sizeof(T));
    return call_lapack(h, p + "trtri", fill, diag, static_cast<int>(n),
                       make_matrix(static_cast<T*>(a), n, n, lda), make_vector(info, 1));
  });
}

cusolverStatus_t cusolverDnXgesvdp_bufferSize(Solver, cusolverDnParams_t, Job, int, int64_t m,
                                              int64_t n, cudaDataType, const void*, int64_t,
                                              cudaDataType, const void*, cudaDataType, const void*,
                                              int64_t, cudaDataType, const void*, int64_t,
                                              cudaDataType, size_t* device_work_bytes,
                                              size_t* host_work_bytes) {
  *device_work_bytes = 16 * n * n;  // the mock stores the adjoint of V there
  *host_work_bytes = min_host_work_bytes;
  return m >= n ? CUSOLVER_STATUS_SUCCESS : CUSOLVER_STATUS_INVALID_VALUE;
}

cusolverStatus_t cusolverDnXgesvdp(Solver h, cusolverDnParams_t, Job job, int econ, int64_t m,
                                   int64_t n, cudaDataType type, void* a, int64_t lda, cudaDataType,
                                   void* s, cudaDataType, void* u, int64_t ldu, cudaDataType,
                                   void* v, int64_t ldv, cudaDataType, void* device_work, size_t,
                                   void* host_work, size_t host_work_bytes, int* info,
                                   double* perturbation) {
  REQUIRE(job == CUSOLVER_EIG_MODE_VECTOR && m >= n && host_work_bytes >= min_host_work_bytes);
  std::memset(host_work, 0xff, host_work_bytes);
  const char* reported = std::getenv("CUDA_MOCK_PERTURBATION");
  *perturbation = reported != nullptr ? std::strtod(reported, nullptr) : 0;
  return dispatch_type(type, [&]<class T, class Real>(const std::string& p, T, Real) {
    const int lwork = get_lwork(m, n);
    const auto vt = make_matrix(static_cast<T*>(device_work), n, n, n);
    const auto svd = [&](auto... rwork) {
      return call_lapack(
          h, p + "gesdd", econ != 0 ? 'S' : 'A', static_cast<int>(m), static_cast<int>(n),
          make_matrix(static_cast<T*>(a), m, n, lda), make_vector(static_cast<Real*>(s), n),
          make_matrix(static_cast<T*>(u), m, econ != 0 ? n : m, ldu), vt, HostScratch<T>{lwork},
          lwork, rwork..., HostScratch<int>{lwork}, make_vector(info, 1));
    };
    const cusolverStatus_t status =
        sizeof(T) > sizeof(Real) ? svd(HostScratch<Real>{lwork}) : svd();
    REQUIRE(write_adjoint(*h, vt, make_matrix(static_cast<T*>(v), n, n, ldv)) == CUDA_SUCCESS);
    return status;
  });
}

cusolverStatus_t cusolverDnXsytrs_bufferSize(Solver, Fill, int64_t n, int64_t, cudaDataType,
                                             const void*, int64_t, const int64_t*, cudaDataType,
                                             void*, int64_t, size_t* device_work_bytes,
                                             size_t* host_work_bytes) {
  *device_work_bytes = n * sizeof(int);  // the mock narrows the pivots there
  *host_work_bytes = 0;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXsytrs(Solver h, Fill fill, int64_t n, int64_t nrhs, cudaDataType type,
                                  const void* a, int64_t lda, const int64_t* ipiv, cudaDataType,
                                  void* b, int64_t ldb, void* device_work, size_t, void*, size_t,
                                  int* info) {
  const auto narrow = make_vector(static_cast<int*>(device_work), n);
  const int64_t* from = make_vector(ipiv, n).column.get_memory();
  int* to = narrow.column.get_memory();
  REQUIRE(from != nullptr && to != nullptr &&
          launch(h->stream, [=] { std::copy_n(from, n, to); }) == CUDA_SUCCESS);
  return dispatch_type(type, [&]<class T>(const std::string& p, T, auto) {
    return call_lapack(h, p + "sytrs", fill, static_cast<int>(n), static_cast<int>(nrhs),
                       make_matrix(static_cast<const T*>(a), n, n, lda), narrow,
                       make_matrix(static_cast<T*>(b), n, nrhs, ldb), make_vector(info, 1));
  });
}

cusolverStatus_t cusolverDnXgeev_bufferSize(Solver, cusolverDnParams_t, Job left_job, Job, int64_t,
                                            cudaDataType, const void*, int64_t, cudaDataType,
                                            const void*, cudaDataType, const void*, int64_t,
                                            cudaDataType, const void*, int64_t, cudaDataType,
                                            size_t* device_work_bytes, size_t* host_work_bytes) {
  *device_work_bytes = 300;
  *host_work_bytes = min_host_work_bytes;
  return left_job == CUSOLVER_EIG_MODE_NOVECTOR ? CUSOLVER_STATUS_SUCCESS
                                                : CUSOLVER_STATUS_INVALID_VALUE;
}

// It does not balance, which NVIDIA's documentation does not promise.
cusolverStatus_t cusolverDnXgeev(Solver h, cusolverDnParams_t, Job, Job job, int64_t n,
                                 cudaDataType type, void* a, int64_t lda, cudaDataType, void* w,
                                 cudaDataType, void*, int64_t, cudaDataType, void* vr, int64_t ldvr,
                                 cudaDataType, void* device_work, size_t device_work_bytes,
                                 void* host_work, size_t host_work_bytes, int* info) {
  REQUIRE(get_backing_memory(device_work, device_work_bytes) != nullptr &&
          host_work_bytes >= min_host_work_bytes);
  std::memset(host_work, 0xff, host_work_bytes);
  return dispatch_type(type, [&]<class T, class Real>(const std::string& p, T, Real) {
    const int lwork = get_lwork(n, n);
    const HostScratch<T> unused{static_cast<int>(n)};
    const auto geevx = [&](auto... values) {
      return call_lapack(
          h, p + "geevx", 'N', 'N', to_job_char(job), 'N', static_cast<int>(n),
          make_matrix(static_cast<T*>(a), n, n, lda), values..., unused, 1,
          make_matrix(static_cast<T*>(vr), std::min(n, ldvr), vr != nullptr ? n : 0, ldvr), unused,
          unused, unused, unused, unused, unused, HostScratch<T>{lwork}, lwork,
          HostScratch<Real>{lwork}, make_vector(info, 1));
    };
    const auto* values = static_cast<T*>(w);
    return sizeof(T) > sizeof(Real) ? geevx(make_vector(values, n))
                                    : geevx(make_vector(values, n), make_vector(values + n, n));
  });
}

cusolverStatus_t cusolverGetVersion(int* version) {
  *version = 11600;  // the last version whose trtri workspace sizes count elements
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnCreate(Solver* handle) {
  if (!can_create_handle()) return CUSOLVER_STATUS_INTERNAL_ERROR;
  *handle = new cusolverDnContext;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDestroy(Solver handle) {
  delete handle;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnSetStream(Solver handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnCreateParams(cusolverDnParams_t* parameters) {
  *parameters = new cusolverDnParams;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDestroyParams(cusolverDnParams_t parameters) {
  delete parameters;
  return CUSOLVER_STATUS_SUCCESS;
}
