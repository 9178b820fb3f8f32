// The functions that replace numpy.fft's and serve scipy.fft. They are in C++ so that a small call
// costs little, and so that no Python frame changes the stack level of the original's warnings.
#include <utility>

#include "frontends/intercept/array_fft.hpp"
#include "frontends/intercept/python/transform_reader.hpp"

namespace offramp::python {
namespace {

constinit ArrayFftInterface loader_interface{};

/// While set, the backend lets scipy's next backend run the call.
constinit thread_local bool is_forwarding = false;

/// The `self` of a hook. See `make_hook_state` in import_hook.py.
enum HookState : std::uint8_t { describe_index, array_types_index, names_index, target_index };

struct PythonCall : ArrayFftRequest {
  PyObject* function;
  PyObject* arguments;
  PyObject* keywords;
  PyObject*
      declined_result;  ///< if not null, is returned in place of an untimed call of `function`
  Reference result{};
  PyThreadState* suspended_thread = nullptr;
  bool has_run_on_host = false;

  void acquire_gil() {
    if (suspended_thread != nullptr) PyEval_RestoreThread(std::exchange(suspended_thread, nullptr));
  }
};

void call_original(ArrayFftRequest& request) {
  auto& call = static_cast<PythonCall&>(request);
  call.acquire_gil();
  call.has_run_on_host = true;
  if (call.declined_result != nullptr && !call.is_timed) {
    call.result = copy_reference(call.declined_result);
    return;
  }
  const bool was_forwarding = std::exchange(is_forwarding, call.declined_result != nullptr);
  call.result.reset(PyObject_Call(call.function, call.arguments, call.keywords));
  is_forwarding = was_forwarding;
}

/// `describe` returns a tuple for `read_transform`, a function that makes several calls, or None.
PyObject* route_large_call(PythonCall& call, PyObject* describe) {
  const Reference description{PyObject_CallFunction(describe,
                                                    call.keywords != nullptr ? "OOO" : "OO",
                                                    call.function, call.arguments, call.keywords)};
  if (description == nullptr) return nullptr;
  if (PyCallable_Check(description.get()) != 0)
    return PyObject_CallFunction(description.get(), nullptr);
  FftCall transform{.point_count = call.point_count};
  PyObject* output = nullptr;
  if (PySequence_Check(description.get()) != 0) {
    output = read_transform(description.get(), transform);
    if (output == nullptr) return nullptr;
  }
  call.point_count = transform.point_count;
  call.call = &transform;
  call.suspended_thread = PyEval_SaveThread();
  loader_interface.route(call);
  call.call = nullptr;
  call.acquire_gil();
  return (call.has_run_on_host ? std::move(call.result) : copy_reference(output)).release();
}

PyObject* route_python_call(PyObject* state, PyObject* function, PyObject* arguments,
                            PyObject* keywords, PyObject* declined_result) {
  const PointEstimator estimator{PyTuple_GetItem(state, array_types_index),
                                 PyTuple_GetItem(state, names_index)};
  PythonCall call{{estimator.estimate_point_count(arguments, keywords), nullptr, call_original},
                  function,
                  arguments,
                  keywords,
                  declined_result};
  if (call.point_count >= loader_interface.get_min_point_count())
    return route_large_call(call, PyTuple_GetItem(state, describe_index));
  loader_interface.route(call);
  return call.result.release();
}

/// The target is numpy's implementation.
PyObject* call_numpy(PyObject* state, PyObject* arguments, PyObject* keywords) {
  return route_python_call(state, PyTuple_GetItem(state, target_index), arguments, keywords,
                           nullptr);
}

/// Implements `__ua_function__`. The target is a pair: a dict of the methods, and NotImplemented.
PyObject* call_scipy(PyObject* state, PyObject* arguments, PyObject* /*keywords*/) {
  PyObject* method = nullptr;
  PyObject* method_arguments = nullptr;
  PyObject* method_keywords = nullptr;
  if (PyArg_ParseTuple(arguments, "OOO", &method, &method_arguments, &method_keywords) == 0)
    return nullptr;
  PyObject* target = PyTuple_GetItem(state, target_index);
  PyObject* not_implemented = PyTuple_GetItem(target, 1);
  if (is_forwarding || PyDict_GetItem(PyTuple_GetItem(target, 0), method) == nullptr)
    return copy_reference(not_implemented).release();
  return route_python_call(state, method, method_arguments, method_keywords, not_implemented);
}

template <auto Function>
PyObject* bind_state(PyObject* /*self*/, PyObject* state, PyObject* /*keywords*/) {
  static constinit PyMethodDef definition{"offramp_fft", Function};
  return PyCFunction_NewEx(&definition, state, nullptr);
}

/// Runs python_hooks/import_hook.py, which lies beside the library. No bytecode is written there.
constexpr const char* bootstrap_source = R"(
def load_file(directory, name):
    path = f"{directory}/{name}.py"
    namespace = {"__name__": __name__, "__file__": path}
    with open(path, "rb") as file:
        exec(compile(file.read(), path, "exec"), namespace)
    return namespace
def install(library_path, *hook_factories):
    directory = library_path.rpartition("/")[0] + "/python_hooks"
    load_file(directory, "import_hook")["install"](lambda name: load_file(directory, name), *hook_factories)
)";

}  // namespace

extern "C" [[gnu::visibility("default")]] void offramp_install_python_hooks(
    const ArrayFftInterface& interface, const char* library_path) {
  static constinit PyMethodDef numpy_factory{"make_numpy_hook", bind_state<call_numpy>};
  static constinit PyMethodDef scipy_factory{"make_scipy_hook", bind_state<call_scipy>};
  constexpr int file_input = 257;
  loader_interface = interface;
  const Reference code{Py_CompileString(bootstrap_source, "<offramp>", file_input)};
  const Reference module{code ? PyImport_ExecCodeModule("_offramp_hooks", code.get()) : nullptr};
  if (module == nullptr ||
      Reference{PyObject_CallMethod(
          module.get(), "install", "NNN", PyUnicode_DecodeFSDefault(library_path),
          PyCFunction_NewEx(&numpy_factory, nullptr, nullptr),
          PyCFunction_NewEx(&scipy_factory, nullptr, nullptr))} == nullptr)
    PyErr_WriteUnraisable(nullptr);
}

}  // namespace offramp::python
