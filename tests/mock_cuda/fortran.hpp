// Runs the mock libraries' routines on the system BLAS and LAPACK, in stream order.
#pragma once

#include <cublas_v2.h>
#include <dlfcn.h>

#include <algorithm>
#include <complex>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "gpu.hpp"

namespace mock_cuda {

struct Handle {
  CUcontext context = get_current_context();
  CUstream stream = nullptr;
};

/// In device memory. Passed to Fortran as an address and a leading dimension.
template <class Value>
struct Matrix {
  const Value* device;
  int rows;
  int columns;
  int leading_dimension;

  /// Returns null if the address, alignment or leading dimension is invalid.
  Value* get_memory() const {
    const std::size_t count = (static_cast<std::size_t>(leading_dimension) * (columns - 1)) + rows;
    const bool is_aligned = reinterpret_cast<std::uintptr_t>(device) % sizeof(Value) == 0;
    if (!is_aligned || leading_dimension < std::max(1, rows)) return nullptr;
    return reinterpret_cast<Value*>(get_backing_memory(device, count * sizeof(Value)));
  }
};

template <class Value>
Matrix<Value> make_matrix(const Value* device, int rows, int columns, int leading_dimension,
                          cublasOperation_t op = CUBLAS_OP_N) {
  if (op != CUBLAS_OP_N) std::swap(rows, columns);
  return {device, rows, columns, leading_dimension};
}

/// In device memory. Passed to Fortran as an address only.
template <class Value>
struct Vector {
  Matrix<Value> column;
};

template <class Value>
Vector<Value> make_vector(const Value* device, int count) {
  return {{device, count, 1, count}};
}

template <class Value>
struct HostScratch {
  int count;
};

/// Checks the arguments and reads the scalars now, and calls `name` in stream order.
class Call {
 public:
  Call(const Handle& handle, const std::string& name) : handle_{handle}, name_{name + '_'} {}

  template <class... Arguments>
  CUresult operator()(const Arguments&... arguments) {
    if (const CUresult status = get_context_status()) return status;
    if (handle_.context != get_current_context()) return CUDA_ERROR_INVALID_CONTEXT;
    std::vector<void*> pointers;
    (add(arguments, pointers), ...);
    return valid_ ? enqueue(std::move(pointers)) : CUDA_ERROR_INVALID_VALUE;
  }

 private:
  template <std::size_t>
  using Pointer = void*;

  CUresult enqueue(std::vector<void*> pointers) {
    static void* const library = ::dlopen("liblapack.so.3", RTLD_NOW);
    constexpr std::size_t max_argument_count = 27;
    pointers.resize(max_argument_count, reinterpret_cast<void*>(1));  // the lengths of strings
    return launch(handle_.stream, [function = ::dlsym(library, name_.c_str()), pointers,
                                   owned_values = owned_values_] {
      [&]<std::size_t... Index>(std::index_sequence<Index...>) {
        reinterpret_cast<void (*)(Pointer<Index>...)>(function)(pointers[Index]...);
      }(std::make_index_sequence<max_argument_count>{});
    });
  }

  template <class Value>
  void add_value(Value value, std::vector<void*>& pointers) {
    pointers.push_back(owned_values_.emplace_back(std::make_shared<Value>(value)).get());
  }

  template <class Value>
  void add(const Vector<Value>& vector, std::vector<void*>& pointers) {
    valid_ &= pointers.emplace_back(vector.column.get_memory()) != nullptr;
  }

  template <class Value>
  void add(const Matrix<Value>& matrix, std::vector<void*>& pointers) {
    const bool is_unused = matrix.columns == 0 && matrix.leading_dimension >= matrix.rows;
    valid_ &= pointers.emplace_back(matrix.get_memory()) != nullptr || is_unused;
    add_value(matrix.leading_dimension, pointers);
  }

  template <class Value>
  void add(const HostScratch<Value>& scratch, std::vector<void*>& pointers) {
    pointers.push_back(owned_values_.emplace_back(std::make_shared<Value[]>(scratch.count)).get());
  }

  template <class Argument>
  void add(const Argument& argument, std::vector<void*>& pointers) {
    if constexpr (std::is_pointer_v<Argument>) {
      add_value(*argument, pointers);
    } else if constexpr (std::is_same_v<Argument, cublasOperation_t>) {
      add_value("NTC"[argument], pointers);
    } else if constexpr (std::is_same_v<Argument, cublasSideMode_t>) {
      add_value(argument == CUBLAS_SIDE_LEFT ? 'L' : 'R', pointers);
    } else if constexpr (std::is_same_v<Argument, cublasFillMode_t>) {
      add_value(argument == CUBLAS_FILL_MODE_UPPER ? 'U' : 'L', pointers);
    } else if constexpr (std::is_same_v<Argument, cublasDiagType_t>) {
      add_value(argument == CUBLAS_DIAG_UNIT ? 'U' : 'N', pointers);
    } else {
      valid_ &= argument >= 0;
      add_value(argument, pointers);
    }
  }

  const Handle& handle_;
  std::string name_;
  std::vector<std::shared_ptr<void>> owned_values_;
  bool valid_ = true;
};

/// Writes the conjugate transpose of `from`.
template <class Value>
CUresult write_adjoint(const Handle& handle, const Matrix<Value>& from, const Matrix<Value>& to) {
  const Value* source = from.get_memory();
  Value* target = to.get_memory();
  if (source == nullptr || target == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return launch(handle.stream, [=] {
    for (int j = 0; j < from.columns; ++j) {
      for (int i = 0; i < from.rows; ++i) {
        Value& value = target[j + (i * to.leading_dimension)] =
            source[i + (j * from.leading_dimension)];
        if constexpr (!std::is_arithmetic_v<Value>) value = std::conj(value);
      }
    }
  });
}

}  // namespace mock_cuda
