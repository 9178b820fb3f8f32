// Converts a LAPACK call's arguments to cuSOLVER's, and its statuses to errors.
#pragma once

#include <cusolverDn.h>

#include "base/error.hpp"
#include "device/command.hpp"

namespace offramp::cuda {

inline void check(cusolverStatus_t status, std::string_view action) {
  if (status == CUSOLVER_STATUS_SUCCESS) return;
  ErrorCode code = ErrorCode::device_lost;
  if (status == CUSOLVER_STATUS_ALLOC_FAILED) code = ErrorCode::out_of_memory;
  if (status == CUSOLVER_STATUS_INVALID_VALUE || status == CUSOLVER_STATUS_NOT_SUPPORTED) {
    code = ErrorCode::bad_argument;
  }
  fail(code, "cuSOLVER cannot {}: status {}", action, static_cast<int>(status));
}

template <class Element = cuDoubleComplex>
Element* get_array_pointer(const LapackCall& call, Argument array) {
  return reinterpret_cast<Element*>(call[array].start.get_pointer());
}

inline cudaDataType get_data_type(Precision precision) {
  return std::array{CUDA_R_32F, CUDA_R_64F, CUDA_C_32F, CUDA_C_64F}[static_cast<int>(precision)];
}

inline cublasFillMode_t get_fill_mode(const LapackCall& call) {
  return call.uplo == 'U' ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;
}

inline void require_workspace(const LapackCall& call, std::uint64_t bytes) {
  check_bounds(call[Argument::work].start, bytes, bytes, 1);
}

inline cusolverEigMode_t get_eigen_mode(const LapackCall& call) {
  return call.jobz == 'V' ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
}

}  // namespace offramp::cuda
