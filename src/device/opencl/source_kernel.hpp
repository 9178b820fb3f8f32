// Exposes a user's OpenCL C kernel to the API through the descriptor of a compiled kernel.
#pragma once

#include <offramp/detail/abi.hpp>
#include <span>
#include <string>
#include <vector>

#include "device/opencl/buffer_allocator.hpp"

namespace offramp::opencl {

class SourceKernel : public offramp_kernel {
 public:
  /// Queries `processor`'s compiler for the parameters. Throws `bad_argument` or `unsupported`.
  SourceKernel(Processor& processor, std::string source, std::string options, std::string entry);
  SourceKernel(const SourceKernel&) = delete;
  SourceKernel& operator=(const SourceKernel&) = delete;

  /// Compiles on each processor's first use.
  Owned<cl_kernel> create_instance(Processor& processor) const;

  void enqueue(const BufferAllocator& allocator, CommandQueue& queue,
               std::span<const std::byte> arguments) const;

 private:
  void add_parameter(cl_kernel kernel, cl_uint index);
  void append_parameter(abi::Role role, bool is_const, std::int32_t type, std::uint32_t bytes);

  std::string source_;
  std::string options_;
  std::string name_;
  std::vector<abi::Parameter> parameters_;
  std::vector<bool> is_local_;  ///< by OpenCL's index; the argument is then a size in bytes
};

}  // namespace offramp::opencl
