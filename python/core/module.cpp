// offramp._core: the latency-critical calls, and thin bindings for the rest of the package.
#include <dlfcn.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <cmath>
#include <offramp/detail/abi.hpp>
#include <span>

#include "arguments.hpp"

namespace offramp::python {
namespace {

using namespace nb::literals;

struct Device : Handle {};
struct Result : Handle {};

/// One side of a copy: a buffer or a host address, the line pitch and the plane pitch, in bytes.
using Endpoint = std::tuple<std::variant<std::uintptr_t, Buffer*>, std::size_t, std::size_t>;

Buffer* get_buffer(const Endpoint& endpoint) {
  Buffer* const* buffer = std::get_if<Buffer*>(&std::get<0>(endpoint));
  return buffer != nullptr ? *buffer : nullptr;
}

offramp_place to_offramp_place(const Endpoint& endpoint) {
  const auto& [start, line_pitch, plane_pitch] = endpoint;
  if (const Buffer* buffer = get_buffer(endpoint))
    return {buffer->id, nullptr, 0, buffer->offset, line_pitch, plane_pitch};
  return {0,          reinterpret_cast<void*>(std::get<std::uintptr_t>(start)), 0, 0, line_pitch,
          plane_pitch};
}

Event copy(nb::handle stream, const Endpoint& to, const Endpoint& from, std::size_t line_bytes,
           std::size_t lines, std::size_t planes, nb::handle owners) {
  const offramp_place target = to_offramp_place(to);
  const offramp_place source = to_offramp_place(from);
  const auto& open_stream = nb::cast<const Stream&>(stream);
  const std::array buffers{get_buffer(to), get_buffer(from)};
  for (Buffer* buffer : buffers) {
    if (buffer != nullptr) buffer->order_use(open_stream);
  }
  Event event;
  call_without_gil([&] {
    return offramp_copy(open_stream.id, &target, &source, line_bytes, lines, planes, &event.raw);
  });
  for (Buffer* buffer : buffers) {
    if (buffer != nullptr) buffer->record_use(open_stream, event);
  }
  if (!owners.is_none()) retain_until(event, nb::make_tuple(stream, owners));
  return event;
}

nb::object launch(nb::handle stream, const Kernel& kernel, const nb::args& python_args) {
  const offramp_kernel& descriptor = *kernel.descriptor;
  Arguments arguments{stream};
  std::vector<std::pair<nb::object, const abi::Parameter*>> results;
  std::size_t expected_count = 0;
  for (const abi::Parameter& parameter :
       std::span{descriptor.parameters, descriptor.parameter_count}) {
    if (parameter.role == abi::Role::result) {
      auto* result = new Result;
      results.emplace_back(nb::cast(result, nb::rv_policy::take_ownership), &parameter);
      arguments.add(offramp_host(OFFRAMP_RESULT, &result->id, 0));
    } else if (expected_count++ < python_args.size()) {
      arguments.add(python_args[expected_count - 1], parameter.is_const);
    }
  }
  if (expected_count != python_args.size()) {
    PyErr_Format(PyExc_TypeError, "kernel '%s' takes %zu arguments, not %zu", descriptor.name,
                 expected_count, python_args.size());
    throw nb::python_error{};
  }

  const offramp_stream id = arguments.get_stream_id();
  Event event;
  call_without_gil([&] {
    return offramp_launch(id, &descriptor, arguments.data(), arguments.size(), &event.raw);
  });
  arguments.record_submission(event, descriptor.uses_files);
  if (results.empty()) return nb::cast(event);
  nb::list result_entries;
  for (const auto& [result, parameter] : results)
    result_entries.append(nb::make_tuple(result, parameter->type, parameter->bytes));
  return nb::module_::import_("offramp._results")
      .attr("wrap_results")(stream, event, result_entries);
}

Event call(nb::handle stream, const char* routine, const nb::args& python_args) {
  Arguments arguments{stream};
  for (const nb::handle argument : python_args) arguments.add(argument, false);
  const offramp_stream id = arguments.get_stream_id();
  Event event;
  call_without_gil(
      [&] { return offramp_call(id, routine, arguments.data(), arguments.size(), &event.raw); });
  // LAPACK's info is checked on the host.
  arguments.record_submission(event, true);
  return event;
}

Event transform(nb::handle stream, int kind, int real_bytes, const std::vector<std::int64_t>& sizes,
                nb::handle input, nb::handle output) {
  Arguments arrays{stream};
  arrays.add(input, true);
  arrays.add(output, false);
  const offramp_stream id = arrays.get_stream_id();
  Event event;
  call_without_gil([&] {
    return offramp_fft(id, static_cast<offramp_fft_kind>(kind), real_bytes,
                       static_cast<int>(sizes.size()), sizes.data(), arrays.data(),
                       arrays.data() + 1, &event.raw);
  });
  arrays.record_submission(event);
  return event;
}

std::uintptr_t get_device_address(const Buffer& buffer) {
  void* address = nullptr;
  call_without_gil([&] { return offramp_native_pointer(buffer.id, &address); });
  return reinterpret_cast<std::uintptr_t>(address) + buffer.offset;
}

nb::object to_dlpack(nb::handle array, const std::vector<std::size_t>& shape,
                     const std::vector<std::int64_t>& strides, std::uint8_t code, std::uint8_t bits,
                     int ordinal) {
  return nb::cast(
      nb::ndarray<>{reinterpret_cast<void*>(get_device_address(nb::cast<Buffer&>(array))),
                    shape.size(),
                    shape.data(),
                    array,
                    strides.data(),
                    {code, bits, 1},
                    nb::device::cuda::value,
                    ordinal});
}

void bind_events(nb::module_& module) {
  nb::class_<Event>(module, "Event", "A point in a stream.")
      .def(
          "wait",
          [](const Event& event, std::optional<double> timeout) {
            if (!event.wait(timeout.value_or(HUGE_VAL))) {
              PyErr_Format(PyExc_TimeoutError, "the event did not complete within timeout=%R",
                           nb::cast(timeout).ptr());
              throw nb::python_error{};
            }
          },
          "timeout"_a = nb::none(),
          "Raises TimeoutError after `timeout` seconds, or the error of the failed work.")
      .def(
          "done", [](const Event& event) { return event.wait(0); },
          "Returns whether the event has completed, without blocking.");
}

void bind_memory(nb::module_& module) {
  nb::class_<Handle>(module, "Handle").def("_query", [](const Handle& owner) {
    offramp_device_info info{};
    release_finished();
    call_without_gil([&] { return offramp_query(owner.id, &info); });
    return nb::make_tuple(&info.name[0], &info.description[0], info.total_bytes, info.safe_bytes,
                          info.held_bytes, info.cap_bytes);
  });
  nb::class_<Device, Handle>(module, "Device").def("__init__", [](Device* self, const char* name) {
    offramp_device handle = 0;
    call_without_gil([&] { return offramp_open(name, &handle); });
    (new (self) Device)->id = handle;
  });
  nb::class_<Result, Handle>(module, "Result")
      .def("size",
           [](const Result& result) {
             std::size_t bytes = 0;
             call_without_gil([&] { return offramp_result_size(result.id, &bytes); });
             return bytes;
           })
      .def("read", [](const Result& result, std::uintptr_t address, std::size_t bytes) {
        call_without_gil([&] {
          return offramp_result_read(result.id, reinterpret_cast<void*>(address), bytes, 0);
        });
      });
  nb::class_<Buffer, Handle>(module, "Buffer")
      .def(
          "__init__",
          [](Buffer* self, const Handle& owner, std::optional<std::size_t> bytes,
             std::int32_t type) {
            offramp_buffer handle = 0;
            release_finished();
            call_without_gil([&] {
              return bytes ? offramp_allocate(owner.id, *bytes, &handle)
                           : offramp_result_buffer(owner.id, &handle);
            });
            new (self) Buffer{handle, type};
          },
          "owner"_a, "nbytes"_a.none(), "type"_a)
      .def(nb::init<nb::handle, std::size_t, std::size_t>(), "base"_a, nb::kw_only(), "offset"_a,
           "nbytes"_a)
      .def_prop_ro(
          "event", [](const Buffer& buffer) { return buffer.get_last_use(); },
          "The event of the last operation that used this buffer.")
      .def("_to_dlpack", to_dlpack);
}

void bind_streams(nb::module_& module) {
  nb::class_<Kernel>(module, "Kernel", "An OFFRAMP_KERNEL of a shared library.")
      .def("__init__",
           [](Kernel* self, const nb::bytes& library, const char* name) {
             const char* path = library.c_str();
             call_without_gil([&] { return offramp_find_kernel(path, name, &self->descriptor); });
           })
      .def_prop_ro("name", [](const Kernel& kernel) { return kernel.descriptor->name; });

  const auto record = [](const Stream& stream) {
    Event event;
    call_without_gil([&] { return offramp_record(stream.id, &event.raw); });
    return event;
  };
  nb::class_<Stream, Handle>(module, "Stream")
      .def("__init__",
           [](Stream* self, const Handle& owner) {
             offramp_stream handle = 0;
             call_without_gil([&] { return offramp_create_stream(owner.id, &handle); });
             (new (self) Stream)->id = handle;
           })
      .def_rw("_is_default", &Stream::is_default)
      .def("launch", launch,
           "Queues a kernel. Returns its event, or one Result per Result parameter.")
      .def("call", call,
           "Queues a BLAS or LAPACK routine, with Fortran's arguments but no workspace.")
      .def("record", record, "Returns an event that follows all queued work.")
      .def(
          "finish", [record](const Stream& stream) { record(stream).wait(HUGE_VAL); },
          "Waits for all queued work.")
      .def("_after",
           [](const Stream& stream, const Event& event) {
             call_without_gil([&] { return offramp_after(stream.id, event.raw); });
           })
      .def("_copy", copy, "to"_a, "source"_a, "line_bytes"_a, "lines"_a, "planes"_a,
           "owners"_a.none())
      .def("_transform", transform);
}

}  // namespace
}  // namespace offramp::python

NB_MODULE(_core, module) {
  using namespace offramp::python;
  nb::set_leak_warnings(false);  // objects in flight at exit are leaked on purpose
  bind_events(module);
  bind_memory(module);
  bind_streams(module);
  module.def("report", [] {
    const char* json = "";
    call_without_gil([&] { return offramp_report(&json); });
    return json;
  });
  module.def("get_wait_seconds", get_wait_seconds);
  module.def("get_library_path", [] {
    Dl_info library{};
    ::dladdr(reinterpret_cast<void*>(offramp_report), &library);
    return nb::bytes{library.dli_fname};
  });
}
