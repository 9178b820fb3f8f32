// The part of CPython's stable ABI that the hooks use. No layout of an object is assumed, so one
// build serves every CPython 3, and needs none of their headers.
#pragma once

#include <cstddef>
#include <memory>

namespace offramp::python {

struct PyObject;
struct PyThreadState;

struct PyMethodDef {
  const char* name;
  PyObject* (*function)(PyObject* self, PyObject* arguments, PyObject* keywords);
  int flags = 0x3;  // METH_VARARGS | METH_KEYWORDS
  const char* docstring = nullptr;
};

#pragma GCC visibility push(default)
extern "C" {
void Py_IncRef(PyObject*);
void Py_DecRef(PyObject*);
PyObject* Py_CompileString(const char* source, const char* file_name, int start_symbol);
int PyArg_ParseTuple(PyObject*, const char* format, ...);
PyObject* PyCFunction_NewEx(PyMethodDef*, PyObject* self, PyObject* module);
int PyCallable_Check(PyObject*);
PyObject* PyDict_GetItem(PyObject*, PyObject* key);
void PyErr_Clear();
void PyErr_WriteUnraisable(PyObject* context);
void PyEval_RestoreThread(PyThreadState*);
PyThreadState* PyEval_SaveThread();
PyObject* PyImport_ExecCodeModule(const char* name, PyObject* code);
int PyIndex_Check(PyObject*);
std::ptrdiff_t PyNumber_AsSsize_t(PyObject*, PyObject* overflow_exception);
PyObject* PyObject_Call(PyObject*, PyObject* arguments, PyObject* keywords);
PyObject* PyObject_CallFunction(PyObject*, const char* format, ...);
PyObject* PyObject_CallMethod(PyObject*, const char* name, const char* format, ...);
PyObject* PyObject_GetAttr(PyObject*, PyObject* name);
PyObject* PyObject_Type(PyObject*);
int PySequence_Check(PyObject*);
PyObject* PySequence_GetItem(PyObject*, std::ptrdiff_t index);
std::ptrdiff_t PySequence_Size(PyObject*);
PyObject* PyTuple_GetItem(PyObject*, std::ptrdiff_t index);
std::ptrdiff_t PyTuple_Size(PyObject*);
PyObject* PyUnicode_DecodeFSDefault(const char*);
}
#pragma GCC visibility pop

struct ReleaseReference {
  void operator()(PyObject* object) const { Py_DecRef(object); }
};

/// A strong reference. It is null if an exception is set.
using Reference = std::unique_ptr<PyObject, ReleaseReference>;

inline Reference copy_reference(PyObject* object) {
  Py_IncRef(object);
  return Reference{object};
}

}  // namespace offramp::python
