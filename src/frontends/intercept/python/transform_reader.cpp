#include "frontends/intercept/python/transform_reader.hpp"

#include <algorithm>

namespace offramp::python {
namespace {

/// Returns 0 for anything but a positive integer.
std::uint64_t read_length(PyObject* object) {
  const std::ptrdiff_t length =
      object != nullptr && PyIndex_Check(object) != 0 ? PyNumber_AsSsize_t(object, nullptr) : 0;
  return std::max<std::ptrdiff_t>(length, 0);
}

std::uint64_t multiply_lengths(PyObject* lengths) {
  if (PySequence_Check(lengths) == 0) return read_length(lengths);
  std::uint64_t product = 1;
  for (std::ptrdiff_t i = std::min<std::ptrdiff_t>(PySequence_Size(lengths), 64); i-- > 0;)
    product *= read_length(Reference{PySequence_GetItem(lengths, i)}.get());
  return product;
}

bool read_array(PyObject* array, Location& location, std::optional<ElementFormat>& format) {
  std::uint64_t address = 0;
  int kind = 0;
  int is_byte_swapped = 0;
  int is_conjugated = 0;
  format.emplace();
  if (PyArg_ParseTuple(array, "KCbbppd", &address, &kind, &format->component_bytes,
                       &format->component_count, &is_byte_swapped, &is_conjugated,
                       &format->scale) == 0)
    return false;
  location = {0, address};
  format->kind = static_cast<char>(kind);
  format->is_byte_swapped = is_byte_swapped != 0;
  format->is_conjugated = is_conjugated != 0;
  return true;
}

bool read_axes(PyObject* axes, std::span<Dimension> dimensions, std::size_t& count, FftCall& call,
               std::span<std::int64_t> padding = {}) {
  count = PyTuple_Size(axes);
  call.is_supported &= count <= dimensions.size();
  for (std::size_t i = 0; i < count; ++i) {
    Dimension dimension;
    std::int64_t missing_count = 0;
    if (PyArg_ParseTuple(PyTuple_GetItem(axes, i), "LLLL", &dimension.size, &dimension.input_stride,
                         &dimension.output_stride, &missing_count) == 0)
      return false;
    call.point_count *= dimension.size;
    if (i < dimensions.size()) dimensions[i] = dimension;
    if (i < padding.size()) padding[i] = missing_count;
  }
  return true;
}

}  // namespace

PointEstimator::PointEstimator(PyObject* array_types, PyObject* names)
    : array_types_{array_types},
      array_name_{PyTuple_GetItem(names, 0)},
      length_name_{PyTuple_GetItem(names, 1)},
      shape_name_{PyTuple_GetItem(names, 2)},
      size_name_{PyTuple_GetItem(names, 3)} {}

std::uint64_t PointEstimator::estimate_point_count(PyObject* arguments, PyObject* keywords) const {
  const std::ptrdiff_t positional_count = PyTuple_Size(arguments);
  const auto find_argument = [&](std::ptrdiff_t index, PyObject* name) {
    if (index < positional_count) return PyTuple_GetItem(arguments, index);
    return keywords != nullptr ? PyDict_GetItem(keywords, name) : nullptr;
  };
  PyObject* array = find_argument(0, array_name_);
  if (array == nullptr ||
      PyDict_GetItem(array_types_, Reference{PyObject_Type(array)}.get()) == nullptr)
    return 0;
  std::uint64_t count = read_length(Reference{PyObject_GetAttr(array, size_name_)}.get());
  for (PyObject* name : {length_name_, shape_name_}) {
    if (PyObject* lengths = find_argument(1, name))
      count = std::max(count, multiply_lengths(lengths));
  }
  PyErr_Clear();
  return count;
}

PyObject* read_transform(PyObject* transform, FftCall& call) {
  PyObject* result = nullptr;
  PyObject* input = nullptr;
  PyObject* output = nullptr;
  PyObject* axes = nullptr;
  PyObject* loops = nullptr;
  int is_double = 0;
  call = {.is_supported = true, .flags = fftw_estimate_flag, .relative_host_time = 1};
  if (PyArg_ParseTuple(transform, "ObpOOOOLd", &result, &call.shape.kind, &is_double, &input,
                       &output, &axes, &loops, &call.planner_thread_count,
                       &*call.relative_host_time) == 0 ||
      !read_array(input, call.input, call.input_format) ||
      !read_array(output, call.output, call.output_format) ||
      !read_axes(axes, call.dimensions, call.shape.rank, call, call.padding) ||
      !read_axes(loops, call.loop_dimensions, call.loop_count, call))
    return nullptr;
  call.shape.is_double = is_double != 0;
  std::ranges::transform(call.dimensions, call.shape.sizes.begin(), [](const Dimension& dimension) {
    return dimension.size > 1 ? dimension.size : 0;  // unused sizes are 0
  });
  return result;
}

}  // namespace offramp::python
