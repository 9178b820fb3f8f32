// Interoperation with an application's own CUDA code. These tests are compiled only by nvcc.
#include "fixture.hpp"

#ifdef __CUDACC__
namespace offramp {

__global__ void negate_after_delay(double* x) {
  __nanosleep(1'000'000);
  x[threadIdx.x] = -x[threadIdx.x];
}

using Native = OnEveryDevice;

TEST_P(Native, UserKernelIsOrderedWithStreamWork) {
  if (is_cpu()) GTEST_SKIP() << "the cpu device has no native stream";
  auto numbers = make_sequence(64);
  const auto field = stream.map(numbers);
  stream.upload(field);
  const auto native = static_cast<cudaStream_t>(stream.native());
  negate_after_delay<<<1, 64, 0, native>>>(field.native());
  stream.finish();
  EXPECT_EQ(cudaStreamQuery(native), cudaSuccess);
  stream.download(field).wait();
  EXPECT_EQ(numbers[63], -63);
}

OFFRAMP_KERNEL(allocate_after_delay, Result<char> found) {
#ifdef __CUDA_ARCH__
  for (int sleep_count = 0; sleep_count < 1000; ++sleep_count) __nanosleep(1'000'000);
#endif
  found.allocate(777'000'000);
}

TEST_P(Native, CudaFreeDuringKernelAllocationFailsWithoutDeadlock) {
  if (is_cpu()) GTEST_SKIP() << "the cpu device has no CUDA driver";
  void* cuda_allocation = nullptr;
  cudaMalloc(&cuda_allocation, 1 << 24);
  stream.launch(allocate_after_delay, result<char>()).size();  // loads the kernel's code
  const auto cached_block_owner = test_device.allocate<char>(777'000'000);
  const auto found = stream.launch(allocate_after_delay, result<char>());
  EXPECT_FALSE(found.event.wait_for(std::chrono::milliseconds{100}));
  cudaFree(cuda_allocation);
  EXPECT_FAILS(OFFRAMP_OUT_OF_MEMORY, "cudaFree", found.size());
}

RUN_ON_EVERY_DEVICE(Native);

}  // namespace offramp
#endif
