#include "device/opencl/source_kernel.hpp"

#include <offramp/offramp.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/error.hpp"
#include "device/opencl/opencl_device.hpp"

namespace offramp::opencl {
namespace {

/// Returns the OFFRAMP_TYPE code, or 0 for a vector, a structure or a typedef.
std::int32_t parse_type(std::string_view name) {
  constexpr auto types = std::to_array<std::pair<std::string_view, std::int32_t>>({
      {"char", OFFRAMP_TYPE('i', 1)},
      {"uchar", OFFRAMP_TYPE('u', 1)},
      {"short", OFFRAMP_TYPE('i', 2)},
      {"ushort", OFFRAMP_TYPE('u', 2)},
      {"int", OFFRAMP_TYPE('i', 4)},
      {"uint", OFFRAMP_TYPE('u', 4)},
      {"long", OFFRAMP_TYPE('i', 8)},
      {"ulong", OFFRAMP_TYPE('u', 8)},
      {"float", OFFRAMP_TYPE('f', 4)},
      {"double", OFFRAMP_TYPE('f', 8)},
  });
  const auto* found = std::ranges::find(types, name, [](const auto& row) { return row.first; });
  return found == types.end() ? 0 : found->second;
}

template <class Value>
Value read_argument(std::span<const std::byte> arguments, const abi::Parameter& parameter) {
  Value value;
  std::memcpy(static_cast<void*>(&value), &arguments[parameter.offset], sizeof value);
  return value;
}

struct BoundArray {
  std::uint64_t bytes = 0;
  bool is_written = false;
  std::optional<SubBuffer> sub_buffer;
};

/// Keyed by address: an array passed twice must share one sub-buffer, because it may be a copy.
std::map<std::uint64_t, BoundArray> bind_arrays(const BufferAllocator& allocator,
                                                CommandQueue& queue,
                                                std::span<const abi::Parameter> parameters,
                                                std::span<const std::byte> arguments) {
  std::map<std::uint64_t, BoundArray> arrays;
  for (const abi::Parameter& parameter : parameters) {
    if (parameter.role != abi::Role::array) continue;
    const auto array = read_argument<abi::Array>(arguments, parameter);
    if (array.size == 0) continue;
    BoundArray& bound = arrays[array.address];
    bound.bytes = std::max<std::uint64_t>(bound.bytes, array.size * parameter.bytes);
    bound.is_written = bound.is_written || !parameter.is_const;
  }
  for (auto& [address, bound] : arrays)
    bound.sub_buffer.emplace(allocator, queue, address, bound.bytes);
  return arrays;
}

std::string read_source(const std::string& path) {
  const std::ifstream file{path};
  std::error_code ignored;
  if (!file || std::filesystem::is_directory(path, ignored)) {
    fail(ErrorCode::unavailable, "cannot read {}", path);
  }
  return (std::ostringstream{} << file.rdbuf()).str();
}

std::string make_build_options(const std::string& path) {
  const std::string directory = std::filesystem::absolute(path).parent_path();
  // Drivers do not agree on how to quote a space.
  return "-cl-kernel-arg-info" + (!directory.contains(' ') ? " -I " + directory : "");
}

/// Tries each device, because one may lack a feature that the code needs, such as FP64.
std::unique_ptr<SourceKernel> compile_on_any_device(const std::string& source,
                                                    const std::string& options,
                                                    const std::string& name) {
  for (int ordinal = 0;; ++ordinal) {
    try {
      return std::make_unique<SourceKernel>(Processor::get_by_ordinal(ordinal), source, options,
                                            name);
    } catch (const Error&) {
      if (ordinal + 1 >= Processor::get_count()) throw;
    }
  }
}

}  // namespace

SourceKernel::SourceKernel(Processor& processor, std::string source, std::string options,
                           std::string entry)
    : offramp_kernel{.version = abi::version},
      source_{std::move(source)},
      options_{std::move(options)},
      name_{std::move(entry)} {
  const Owned<cl_kernel> kernel = create_instance(processor);
  append_parameter(abi::Role::value, true, 0, sizeof(IndexRange));
  const auto count =
      query_info<cl_uint>(get_cl().clGetKernelInfo, kernel.get(), CL_KERNEL_NUM_ARGS);
  for (cl_uint index = 0; index < count; ++index) add_parameter(kernel.get(), index);
  if (argument_bytes > abi::max_argument_bytes) {
    fail(ErrorCode::unsupported, "its {} parameters take {} bytes, above the limit of {}", count,
         argument_bytes, abi::max_argument_bytes);
  }
  name = name_.c_str();
  parameters = parameters_.data();
  parameter_count = parameters_.size();
}

Owned<cl_kernel> SourceKernel::create_instance(Processor& processor) const {
  cl_int status = CL_SUCCESS;
  Owned<cl_kernel> kernel{get_cl().clCreateKernel(processor.get_or_build_program(source_, options_),
                                                  name_.c_str(), &status)};
  if (status == CL_INVALID_KERNEL_NAME) fail(ErrorCode::bad_argument, "there is no such kernel");
  check_status(status, "create a kernel");
  return kernel;
}

void SourceKernel::add_parameter(cl_kernel kernel, cl_uint index) {
  const auto get_info = get_cl().clGetKernelArgInfo;
  const std::string type_name = query_string(get_info, kernel, index, CL_KERNEL_ARG_TYPE_NAME);
  const auto space = query_info<cl_kernel_arg_address_qualifier>(get_info, kernel, index,
                                                                 CL_KERNEL_ARG_ADDRESS_QUALIFIER);
  const auto qualifiers = query_info<cl_kernel_arg_type_qualifier>(get_info, kernel, index,
                                                                   CL_KERNEL_ARG_TYPE_QUALIFIER);
  const std::int32_t type = parse_type(type_name.substr(0, type_name.find('*')));
  is_local_.push_back(space == CL_KERNEL_ARG_ADDRESS_LOCAL);
  if (is_local_.back()) {
    append_parameter(abi::Role::value, true, OFFRAMP_TYPE('u', 4), 4);
  } else if (type_name.ends_with('*')) {
    append_parameter(
        abi::Role::array,
        space == CL_KERNEL_ARG_ADDRESS_CONSTANT || (qualifiers & CL_KERNEL_ARG_TYPE_CONST) != 0,
        type, std::max(type / 256, 1));
  } else if (type != 0) {
    append_parameter(abi::Role::value, true, type, type / 256);
  } else {
    fail(ErrorCode::unsupported,
         "parameter '{}' is a {}; use a pointer, or a built-in scalar type such as float",
         query_string(get_info, kernel, index, CL_KERNEL_ARG_NAME), type_name);
  }
}

void SourceKernel::append_parameter(abi::Role role, bool is_const, std::int32_t type,
                                    std::uint32_t bytes) {
  parameters_.push_back({role, is_const, type, bytes, argument_bytes});
  argument_bytes += role == abi::Role::array ? sizeof(abi::Array) : round_up(bytes, 8U);
}

void SourceKernel::enqueue(const BufferAllocator& allocator, CommandQueue& queue,
                           std::span<const std::byte> arguments) const {
  const auto range = read_argument<IndexRange>(arguments, parameters_.front());
  if (std::ranges::contains(range.sizes, 0)) return;
  const Owned<cl_kernel> kernel = create_instance(allocator.get_processor());
  const auto arrays = bind_arrays(allocator, queue, parameters_, arguments);
  std::uint64_t local_bytes = 0;
  for (cl_uint index = 0; index < is_local_.size(); ++index) {
    const abi::Parameter& parameter = parameters_[index + 1];
    const auto set_argument = [&](std::size_t bytes, const void* value) {
      check_status(get_cl().clSetKernelArg(kernel.get(), index, bytes, value),
                   fmt::format("pass argument {} of kernel '{}'", index + 2, name));
    };
    if (is_local_[index]) {
      const auto bytes = read_argument<std::uint32_t>(arguments, parameter);
      const auto max_bytes =
          allocator.get_processor().query_property<cl_ulong>(CL_DEVICE_LOCAL_MEM_SIZE);
      local_bytes += bytes;
      if (local_bytes > max_bytes) {
        fail(ErrorCode::bad_argument,
             "kernel '{}' requests {} bytes of local memory, but the device has {}", name,
             local_bytes, max_bytes);
      }
      set_argument(std::max(bytes, 1U), nullptr);
    } else if (parameter.role == abi::Role::value) {
      set_argument(parameter.bytes, &arguments[parameter.offset]);
    } else if (const auto array = read_argument<abi::Array>(arguments, parameter);
               array.size == 0) {
      set_argument(sizeof(cl_mem), nullptr);
    } else {
      cl_mem sub_buffer = arrays.at(array.address).sub_buffer->get();
      set_argument(sizeof(cl_mem), static_cast<const void*>(&sub_buffer));
    }
  }
  const auto local_size = query_info<std::array<std::size_t, 3>>(
      get_cl().clGetKernelWorkGroupInfo, kernel.get(), allocator.get_processor().get_id(),
      CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
  queue.enqueue(fmt::format("start kernel '{}'", name), get_cl().clEnqueueNDRangeKernel,
                kernel.get(), range.dimensions, nullptr, range.sizes.data(),
                local_size[0] == 0 ? nullptr : local_size.data());
  for (const auto& [address, array] : arrays) {
    if (array.is_written) array.sub_buffer->write_back();
  }
}

}  // namespace offramp::opencl

const offramp_kernel& offramp::find_opencl_kernel(const std::string& path,
                                                  const std::string& name) {
  opencl::fork_guard.record_use();
  static std::mutex mutex;
  static auto& kernel_cache =
      *new std::map<std::array<std::string, 3>, std::unique_ptr<opencl::SourceKernel>>;
  const std::string source = opencl::read_source(path);
  const std::string options = opencl::make_build_options(path);
  const std::lock_guard lock{mutex};
  auto& kernel = kernel_cache[{name, options, source}];
  try {
    if (!kernel) kernel = opencl::compile_on_any_device(source, options, name);
  } catch (const Error& error) {
    fail(error.get_code(), "kernel '{}' of {}: {}", name, path, error.what());
  }
  return *kernel;
}
