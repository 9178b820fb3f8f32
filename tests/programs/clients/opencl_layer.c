/* An OpenCL layer that overrides the real device's properties and injects failures. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static cl_icd_dispatch layer;
static const cl_icd_dispatch* driver;

static cl_int write_info(const void* value, size_t bytes, void* output, size_t* output_size) {
  if (output != nullptr) memcpy(output, value, bytes);
  if (output_size != nullptr) *output_size = bytes;
  return CL_SUCCESS;
}

static cl_int get_device_info(cl_device_id device, cl_device_info name, size_t capacity,
                              void* output, size_t* output_size) {
  const cl_ulong zero = 0;
  const char* max_alloc_size = getenv("OPENCL_LAYER_MAX_ALLOC_SIZE");
  const char* uuid = getenv("OPENCL_LAYER_UUID");
  const char* model = getenv("OPENCL_LAYER_INTEL_MODEL");
  if (model != nullptr && (name == CL_DEVICE_NAME || name == CL_DEVICE_VENDOR)) {
    const char* text = name == CL_DEVICE_NAME ? model : "Intel";
    return write_info(text, strlen(text) + 1, output, output_size);
  }
  if (name == CL_DEVICE_DOUBLE_FP_CONFIG && getenv("OPENCL_LAYER_NO_FP64") != nullptr) {
    return write_info(&zero, sizeof zero, output, output_size);
  }
  if (name == CL_DEVICE_MAX_MEM_ALLOC_SIZE && max_alloc_size != nullptr) {
    const cl_ulong bytes = strtoull(max_alloc_size, nullptr, 10);
    return write_info(&bytes, sizeof bytes, output, output_size);
  }
  /* With a UUID, in hexadecimal, it is a GPU with dedicated memory. */
  if (uuid != nullptr && name == CL_DEVICE_TYPE) {
    const cl_device_type type = CL_DEVICE_TYPE_GPU;
    return write_info(&type, sizeof type, output, output_size);
  }
  if (uuid != nullptr && name == CL_DEVICE_HOST_UNIFIED_MEMORY) {
    return write_info(&zero, sizeof(cl_bool), output, output_size);
  }
  if (uuid != nullptr && name == CL_DEVICE_UUID_KHR) {
    cl_uchar bytes[CL_UUID_SIZE_KHR];
    for (size_t i = 0; i < sizeof bytes; ++i) {
      const char digits[] = {uuid[2 * i], uuid[(2 * i) + 1], 0};
      bytes[i] = strtoul(digits, nullptr, 16);
    }
    return write_info(bytes, sizeof bytes, output, output_size);
  }
  return driver->clGetDeviceInfo(device, name, capacity, output, output_size);
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t bytes, void* host,
                            cl_int* status) {
  const char* max_alloc_size = getenv("OPENCL_LAYER_MAX_ALLOC_SIZE");
  const int is_too_large =
      max_alloc_size != nullptr && bytes > strtoull(max_alloc_size, nullptr, 10);
  const char* log = getenv("OPENCL_LAYER_LOG");
  FILE* sizes = log != nullptr ? fopen(log, "a") : nullptr;
  if (sizes != nullptr && (fprintf(sizes, "%zu\n", bytes) < 0 || fclose(sizes) != 0)) abort();
  return driver->clCreateBuffer(context, flags, is_too_large ? 0 : bytes, host, status);
}

/* The kernel is enqueued but never runs; only its event reports the failure. */
static cl_int enqueue_failing_kernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                                     const size_t* offsets, const size_t* sizes,
                                     const size_t* group, cl_uint count, const cl_event* wait_list,
                                     cl_event* event) {
  (void)queue, (void)dimensions, (void)offsets, (void)sizes, (void)group, (void)count,
      (void)wait_list;
  if (event == nullptr) return CL_SUCCESS;
  cl_context context = nullptr;
  driver->clGetKernelInfo(kernel, CL_KERNEL_CONTEXT, sizeof(cl_context), (void*)&context, nullptr);
  *event = driver->clCreateUserEvent(context, nullptr);
  return driver->clSetUserEventStatus(*event, CL_OUT_OF_RESOURCES);
}

cl_int clGetLayerInfo(cl_layer_info name, size_t capacity, void* output, size_t* output_size) {
  const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  if (name != CL_LAYER_API_VERSION || (output != nullptr && capacity < sizeof version))
    return CL_INVALID_VALUE;
  return write_info(&version, sizeof version, output, output_size);
}

cl_int clInitLayer(cl_uint entry_count, const cl_icd_dispatch* target, cl_uint* layer_entry_count,
                   const cl_icd_dispatch** layer_dispatch) {
  const cl_uint known_entry_count = sizeof layer / sizeof(void*);
  driver = target;
  layer.clGetDeviceInfo = get_device_info;
  layer.clCreateBuffer = create_buffer;
  if (getenv("OPENCL_LAYER_FAIL_KERNELS") != nullptr)
    layer.clEnqueueNDRangeKernel = enqueue_failing_kernel;
  *layer_entry_count = entry_count < known_entry_count ? entry_count : known_entry_count;
  *layer_dispatch = &layer;
  return CL_SUCCESS;
}
