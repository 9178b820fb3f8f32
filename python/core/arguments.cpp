#include "arguments.hpp"

#include <nanobind/stl/tuple.h>

namespace offramp::python {

void Arguments::add(nb::handle argument, bool is_read_only) {
  PyObject* object = argument.ptr();
  if (args_.empty()) args_.reserve(16);
  if (PyFloat_Check(object)) return add(offramp_real(PyFloat_AsDouble(object), 0));
  if (PyLong_Check(object)) {
    const long long value = PyLong_AsLongLong(object);
    if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error{};
    return add(offramp_int(value));
  }
  if (PyComplex_Check(object)) {
    return add(offramp_real(PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object)));
  }
  if (PyUnicode_Check(object) && PyUnicode_GetLength(object) == 1 &&
      PyUnicode_ReadChar(object, 0) < 128) {  // a routine's option, which needs no encoding
    return add(offramp_host(OFFRAMP_TEXT, PyUnicode_AsUTF8AndSize(object, nullptr), 1));
  }
  if (PyBytes_Check(object)) {
    return add(offramp_host(OFFRAMP_TEXT, PyBytes_AsString(object), PyBytes_Size(object)));
  }
  if (Buffer* buffer = nullptr; nb::try_cast(argument, buffer, false) && buffer != nullptr) {
    buffer->order_use(stream_);
    buffers_.push_back(buffer);
    return add({.kind = OFFRAMP_BUFFER,
                .type = buffer->type,
                .bytes = buffer->bytes,
                .buffer = buffer->id,
                .offset = buffer->offset});
  }

  // The remaining types are rare or slow anyway, and simpler to convert in Python.
  const nb::object converted =
      nb::module_::import_("offramp._arguments").attr("convert")(argument, is_read_only);
  if (!converted_) converted_ = nb::list{};
  nb::borrow<nb::list>(converted_).append(converted);
  if (!nb::isinstance<nb::tuple>(converted)) return add(converted, is_read_only);
  const auto [kind, type, address, bytes, owner] =
      nb::cast<std::tuple<int, std::int32_t, std::uintptr_t, std::size_t, nb::handle>>(converted);
  args_.push_back(
      {.kind = kind, .type = type, .host = reinterpret_cast<void*>(address), .bytes = bytes});
}

void Arguments::record_submission(const Event& event, bool uses_host) {
  for (Buffer* buffer : buffers_) buffer->record_use(stream_, event);
  // Device arrays are not retained: an allocation can wait for memory only once it is released.
  if (uses_host || converted_)
    retain_until(event, nb::make_tuple(stream_object_, converted_ ? converted_ : nb::none()));
}

}  // namespace offramp::python
