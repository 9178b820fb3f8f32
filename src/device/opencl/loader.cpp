#include "device/opencl/loader.hpp"

#include "base/error.hpp"

namespace offramp::opencl {
namespace {

SharedLibrary load_icd_loader() try {
  return SharedLibrary{{"libOpenCL.so.1"}};
} catch (const Error&) {
  fail(ErrorCode::unavailable, "no OpenCL loader is installed (ocl-icd-libopencl1)");
}

}  // namespace

const Loader& get_cl() {
  static const Loader& loader = *new Loader{load_icd_loader()};
  return loader;
}

void check_status(cl_int status, std::string_view action) {
  const auto throw_error = [&](ErrorCode code, std::string_view reason) {
    fail(code, "cannot {}: {} (OpenCL error {})", action, reason, status);
  };
  switch (status) {
    case CL_SUCCESS:
      return;
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_HOST_MEMORY:
    case CL_INVALID_BUFFER_SIZE:
      return throw_error(ErrorCode::out_of_memory, "out of memory");
    case CL_MEM_COPY_OVERLAP:
      return throw_error(ErrorCode::bad_argument, "source and destination overlap");
    case CL_INVALID_WORK_GROUP_SIZE:
    case CL_INVALID_WORK_ITEM_SIZE:
    case CL_INVALID_GLOBAL_WORK_SIZE:
      return throw_error(ErrorCode::bad_argument,
                         "the index range is invalid for the size of its work-groups");
    case CL_OUT_OF_RESOURCES:
      return throw_error(ErrorCode::device_lost, "the device is out of resources, or has faulted");
    default:
      return throw_error(ErrorCode::device_lost, "the driver reports a failure");
  }
}

}  // namespace offramp::opencl
