// Reads the transform of a call of numpy.fft or scipy.fft from Python objects.
#pragma once

#include <cstdint>

#include "calls/fft_call.hpp"
#include "frontends/intercept/python/stable_abi.hpp"

namespace offramp::python {

class PointEstimator {
 public:
  /// `names` is a tuple: the array's keyword, "n", "s" and "size".
  PointEstimator(PyObject* array_types, PyObject* names);

  /// Returns the larger of the array's size and the requested lengths' product, or 0 if the type of
  /// the array is not in the dict `array_types`. It sets no exception.
  std::uint64_t estimate_point_count(PyObject* arguments, PyObject* keywords) const;

 private:
  PyObject* array_types_;
  PyObject* array_name_;
  PyObject* length_name_;
  PyObject* shape_name_;
  PyObject* size_name_;
};

/// Reads the result of `Call.describe` in transforms.py. Returns its output array, or null with an
/// exception.
PyObject* read_transform(PyObject* transform, FftCall& call);

}  // namespace offramp::python
