// Loads OpenCL's ICD loader at run time, and wraps its handles.
#pragma once

#include <CL/cl.h>

#include <memory>
#include <string>
#include <string_view>

#include "base/shared_library.hpp"
#include "device/fork_guard.hpp"

#define OFFRAMP_FROM_LOADER(name) \
  decltype(&::name) name = library.get_function<decltype(::name)>(#name)  // NOLINT

namespace offramp::opencl {

inline constinit ForkGuard fork_guard{"OpenCL"};

struct Loader {
  SharedLibrary library;
  OFFRAMP_FROM_LOADER(clGetPlatformIDs);
  OFFRAMP_FROM_LOADER(clGetDeviceIDs);
  OFFRAMP_FROM_LOADER(clGetDeviceInfo);
  OFFRAMP_FROM_LOADER(clCreateContext);
  OFFRAMP_FROM_LOADER(clCreateCommandQueue);
  OFFRAMP_FROM_LOADER(clReleaseCommandQueue);
  OFFRAMP_FROM_LOADER(clCreateBuffer);
  OFFRAMP_FROM_LOADER(clCreateSubBuffer);
  OFFRAMP_FROM_LOADER(clReleaseMemObject);
  OFFRAMP_FROM_LOADER(clCreateProgramWithSource);
  OFFRAMP_FROM_LOADER(clCreateProgramWithBinary);
  OFFRAMP_FROM_LOADER(clBuildProgram);
  OFFRAMP_FROM_LOADER(clGetProgramInfo);
  OFFRAMP_FROM_LOADER(clGetProgramBuildInfo);
  OFFRAMP_FROM_LOADER(clReleaseProgram);
  OFFRAMP_FROM_LOADER(clCreateKernel);
  OFFRAMP_FROM_LOADER(clGetKernelInfo);
  OFFRAMP_FROM_LOADER(clGetKernelArgInfo);
  OFFRAMP_FROM_LOADER(clGetKernelWorkGroupInfo);
  OFFRAMP_FROM_LOADER(clSetKernelArg);
  OFFRAMP_FROM_LOADER(clReleaseKernel);
  OFFRAMP_FROM_LOADER(clEnqueueNDRangeKernel);
  OFFRAMP_FROM_LOADER(clEnqueueReadBuffer);
  OFFRAMP_FROM_LOADER(clEnqueueWriteBuffer);
  OFFRAMP_FROM_LOADER(clEnqueueCopyBuffer);
  OFFRAMP_FROM_LOADER(clEnqueueReadBufferRect);
  OFFRAMP_FROM_LOADER(clEnqueueWriteBufferRect);
  OFFRAMP_FROM_LOADER(clEnqueueCopyBufferRect);
  OFFRAMP_FROM_LOADER(clEnqueueFillBuffer);
  OFFRAMP_FROM_LOADER(clEnqueueMarkerWithWaitList);
  OFFRAMP_FROM_LOADER(clGetEventInfo);
  OFFRAMP_FROM_LOADER(clWaitForEvents);
  OFFRAMP_FROM_LOADER(clReleaseEvent);
  OFFRAMP_FROM_LOADER(clFlush);
  OFFRAMP_FROM_LOADER(clFinish);
};

/// Throws `unavailable` if it is not installed.
const Loader& get_cl();

/// Throws unless `status` is success. CLBlast's codes include OpenCL's.
void check_status(cl_int status, std::string_view action);

struct HandleDeleter {
  void operator()(cl_command_queue queue) const { get_cl().clReleaseCommandQueue(queue); }
  void operator()(cl_mem memory) const { get_cl().clReleaseMemObject(memory); }
  void operator()(cl_program program) const { get_cl().clReleaseProgram(program); }
  void operator()(cl_kernel kernel) const { get_cl().clReleaseKernel(kernel); }
  void operator()(cl_event event) const { get_cl().clReleaseEvent(event); }
};

/// May be destroyed while commands use it: the driver retains the object until they complete.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, HandleDeleter>;

/// Calls one of the clCreate functions, whose last parameter receives the status.
template <class Function, class... Arguments>
auto create_handle(std::string_view action, Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  const auto handle = function(arguments..., &status);
  check_status(status, action);
  return Owned<std::remove_const_t<decltype(handle)>>{handle};
}

/// Calls one of the clGet...Info functions. Returns zero on failure.
template <class Value, class Function, class... Arguments>
Value query_info(Function function, Arguments... arguments) {
  Value value{};
  return function(arguments..., sizeof value, &value, nullptr) == CL_SUCCESS ? value : Value{};
}

template <class Function, class... Arguments>
std::string query_string(Function function, Arguments... arguments) {
  std::size_t bytes = 0;
  if (function(arguments..., 0, nullptr, &bytes) != CL_SUCCESS) return {};
  std::string text(bytes + 1, '\0');
  function(arguments..., bytes, text.data(), nullptr);
  text.resize(text.find('\0'));
  return text;
}

}  // namespace offramp::opencl
