// An empty OpenCL kernel on PoCL, launched and waited for.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdlib.h>
#include <string.h>

#include "serve_requests.h"

static cl_command_queue queue;
static cl_kernel kernel;

static void run_case(const char* name, long count) {
  (void)name;
  const size_t one = 1;
  for (long i = 0; i < count; ++i) {
    if (clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL) != CL_SUCCESS)
      abort();
    clFinish(queue);
  }
}

int main(void) {
  cl_platform_id platforms[8];
  cl_uint count = 0;
  cl_device_id device = NULL;
  clGetPlatformIDs(8, platforms, &count);
  for (cl_uint i = 0; i < count && i < 8; ++i) {
    char name[64] = "";
    clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL);
    if (strstr(name, "Portable"))
      clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  }
  if (device == NULL) return EXIT_FAILURE;

  const char* source = "kernel void empty() {}";
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  clBuildProgram(program, 1, &device, "", NULL, NULL);
  kernel = clCreateKernel(program, "empty", NULL);
  queue = clCreateCommandQueue(context, device, 0, NULL);
  serve_requests(run_case);
  return EXIT_SUCCESS;
}
