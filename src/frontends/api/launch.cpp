// Entry points for kernels.
#include <dlfcn.h>

#include <cstring>

#include "base/loaded_code.hpp"
#include "device/opencl/opencl_device.hpp"
#include "frontends/api/arguments.hpp"

namespace offramp::api {
namespace {

KernelFormat get_kernel_format(const OpenDevice& device) {
  const KernelFormat format = device.context.get_info().kernel_format;
  if (format == KernelFormat::none) {
    fail(ErrorCode::unsupported,
         "{} does not support user kernels, only math routines and transfers; use cpu or cuda",
         device.name.to_string());
  }
  return format;
}

KernelTable::Entry resolve_on_device(OpenDevice& device, const offramp_kernel& kernel) {
  if (kernel.version != abi::version) {
    fail(ErrorCode::unsupported,
         "invalid kernel, or one compiled for another Offramp: its ABI version is {}, expected {}",
         kernel.version, abi::version);
  }
  const KernelFormat format = get_kernel_format(device);
  if (is_source_kernel(kernel) != (format == KernelFormat::opencl_c)) {
    fail(
        ErrorCode::unsupported, "kernel '{}' cannot run on {}: {}", kernel.name,
        device.name.to_string(),
        is_source_kernel(kernel) ? "it is OpenCL C" : "the device takes OpenCL C, from a .cl file");
  }
  if (format == KernelFormat::cuda && kernel.on_cuda == nullptr) {
    fail(ErrorCode::unsupported,
         "kernel '{}' was not built for {}: define it with OFFRAMP_KERNEL or OFFRAMP_LAMBDA, and "
         "compile it with nvcc",
         kernel.name, device.name.to_string());
  }
  return device.kernels.resolve_kernel(kernel);
}

KernelTable::Entry resolve_on_device(OpenDevice& device, const void* function) {
  if (get_kernel_format(device) != KernelFormat::host_code)
    fail(ErrorCode::unsupported, "{} cannot call the host function at {}", device.name.to_string(),
         function);
  return device.kernels.resolve_code(function);
}

IndexRange parse_index_range(const offramp_arg& arg) {
  IndexRange range;
  std::array<std::int64_t, 3> sizes{arg.integer};
  if (arg.kind != OFFRAMP_INTEGER) {
    range.dimensions = arg.bytes / sizeof sizes[0];
    const bool is_on_host = arg.kind == OFFRAMP_VALUE || arg.kind == OFFRAMP_IN;
    if (!is_on_host || arg.bytes % sizeof sizes[0] != 0 || arg.bytes == 0 ||
        arg.bytes > sizeof sizes || (arg.type != 0 && arg.type != OFFRAMP_TYPE('i', 8))) {
      fail(ErrorCode::bad_argument, "expected the index range: an integer, or 1 to 3 int64 values");
    }
    check_host_range(arg.host, arg.bytes);
    std::memcpy(sizes.data(), arg.host, arg.bytes);
  }
  for (std::size_t i = 0; i < range.dimensions; ++i) {
    if (sizes[i] < 0)
      fail(ErrorCode::bad_argument, "an index range cannot have the size {}", sizes[i]);
    range.sizes[i] = sizes[i];
  }
  return range;
}

class KernelLaunch {
 public:
  KernelLaunch(Runtime& runtime, OpenStream& open, const offramp_kernel& kernel)
      : runtime_{runtime},
        open_{open},
        device_{*open.device},
        kernel_{kernel},
        arrays_{runtime, open} {
    const KernelTable::Entry entry = resolve_on_device(device_, kernel);
    call_ = {static_cast<const offramp_kernel*>(entry.device_address),
             {packed_.data(), kernel.argument_bytes},
             entry.name,
             kernel.is_transfer};
    // A worker has its own copy of the library, but a CUDA launch calls into this process's copy.
    if (entry.is_in_library && get_kernel_format(device_) == KernelFormat::cuda)
      library_ = pin_library(&kernel);
  }

  void pack(std::span<const offramp_arg> args) {
    if (args.size() != kernel_.parameter_count) {
      fail(ErrorCode::bad_argument, "kernel '{}' takes {} arguments{}, not {}", call_.name,
           kernel_.parameter_count, is_source_kernel(kernel_) ? " with its index range" : "",
           args.size());
    }
    for (std::size_t i = 0; i < args.size(); ++i) {
      try {
        if (i == 0 && is_source_kernel(kernel_)) {
          write_packed(kernel_.parameters[i].offset, parse_index_range(args[i]));
        } else {
          pack(kernel_.parameters[i], args[i]);
        }
      } catch (const Error& error) {
        const std::size_t first_number = kernel_.first_is_callable ? 0 : 1;
        fail(error.get_code(), "argument {} of kernel '{}': {}", i + first_number, call_.name,
             error.what());
      }
    }
  }

  /// Returns the last step.
  std::uint64_t enqueue() {
    if (kernel_.has_channel) return enqueue_with_channel().get_step();
    arrays_.copy_in();
    const std::uint64_t step = open_.stream.launch(call_, std::move(library_));
    return std::max(step, arrays_.copy_out({}).get_step());
  }

 private:
  struct ResultArgument {
    offramp_result* handle;
    std::shared_ptr<KernelResult> result;
    DeviceRange table;
    std::int32_t type;
  };

  template <class Value>
  void write_packed(std::uint32_t offset, const Value& value) {
    std::memcpy(&packed_[offset], &value, sizeof value);
  }

  template <class Value>
  DeviceRange add_copy_of(const Value& value) {
    return arrays_.add_copy({reinterpret_cast<const char*>(&value), sizeof value});
  }

  void pack(const abi::Parameter& parameter, const offramp_arg& arg) {
    const auto expect = [&](offramp_arg_kind kind, const char* description) {
      if (arg.kind != kind)
        fail(ErrorCode::bad_argument, "expected {}, got argument kind {}", description, arg.kind);
      check_host_range(arg.host, kind == OFFRAMP_TEXT ? arg.bytes : 1);
    };
    switch (parameter.role) {
      case abi::Role::value:
        if (arg.kind != OFFRAMP_VALUE)
          return convert_number(arg, parameter.type, &packed_[parameter.offset]);
        expect(OFFRAMP_VALUE, "a value");
        if (arg.bytes != parameter.bytes) {
          fail(ErrorCode::bad_argument, "the value has {} bytes, expected {}", arg.bytes,
               parameter.bytes);
        }
        return void(std::memcpy(&packed_[parameter.offset], arg.host, arg.bytes));
      case abi::Role::array: {
        const DeviceRange& range = arrays_.add(arg, parameter.type, parameter.bytes);
        return write_packed(parameter.offset,
                            abi::Array{range.get_address(), range.bytes / parameter.bytes});
      }
      case abi::Role::function: {
        expect(OFFRAMP_FUNCTION, "a function");
        const KernelTable::Entry function = resolve_on_device(device_, arg.host);
        if (kernel_.first_is_callable && &parameter == kernel_.parameters)
          call_.name = function.name;
        return write_packed(parameter.offset, function.device_address);
      }
      case abi::Role::text: {
        expect(OFFRAMP_TEXT, "a string");
        if (arg.bytes == 0) return write_packed(parameter.offset, device_.get_empty_string());
        std::string text{static_cast<const char*>(arg.host), arg.bytes};
        return write_packed(parameter.offset,
                            arrays_.add_copy(std::move(text) + '\0').get_address());
      }
      case abi::Role::result:
        expect(OFFRAMP_RESULT, "a result");
        return write_packed(parameter.offset, add_result(parameter, arg));
    }
  }

  std::uint64_t add_result(const abi::Parameter& parameter, const offramp_arg& arg) {
    if ((arg.type != 0 && parameter.type != 0 && arg.type != parameter.type) ||
        (arg.bytes != 0 && arg.bytes != parameter.bytes)) {
      fail(ErrorCode::bad_argument,
           "the result's element type is {} ({} bytes), expected {} ({} bytes)",
           format_type(arg.type), arg.bytes, format_type(parameter.type), parameter.bytes);
    }
    auto result = std::make_shared<KernelResult>(device_.arena, parameter.bytes);
    const DeviceRange table = add_copy_of(abi::Segments{0, {result->add_segment(0)}});
    results_.push_back({static_cast<offramp_result*>(const_cast<void*>(arg.host)),
                        std::move(result), table, parameter.type});
    return table.get_address();
  }

  Event enqueue_with_channel() {
    const Buffer& mailbox = open_.get_mailbox();
    abi::Channel channel{.mailbox = mailbox.get_address()};
    if (kernel_.uses_heap) device_.services.heap.attach_to_channel(channel, device_.helper_stream);
    write_packed(kernel_.argument_bytes - 8, add_copy_of(channel).get_address());

    std::error_code ignored_error;
    const auto handler = std::make_shared<KernelRequestHandler>(
        device_.services, *reinterpret_cast<abi::Mailbox*>(mailbox.get_host_pointer()), call_.name,
        kernel_.uses_files ? std::filesystem::current_path(ignored_error) : "");
    for (const ResultArgument& output : results_)
      handler->add_result(output.table.get_address(), output.result);

    Stream& stream = open_.stream;
    arrays_.copy_in();
    Event done = stream.launch(
        call_, std::move(library_),
        [handler, &context = device_.context](const auto& start, const auto& has_ended) {
          const auto suspension = context.suspend_freeing();
          handler->run_kernel(start, has_ended);
        });
    if (kernel_.uses_files) {
      open_.record_host_work(done);
      device_.record_file_work(stream.get_tail().get_stream_id(), done);
    }
    for (const ResultArgument& output : results_) {
      done = stream.download(&output.result->appended_count, 0, output.table.get_region(),
                             {sizeof(std::uint64_t)});
    }
    if (!results_.empty()) done = stream.retain(handler);
    done = arrays_.copy_out(done);
    for (const ResultArgument& output : results_) {
      output.result->launch_event = done;
      *output.handle = runtime_.handles.add(OpenResult{open_.device, output.result, output.type});
    }
    return done;
  }

  Runtime& runtime_;
  OpenStream& open_;
  OpenDevice& device_;
  const offramp_kernel& kernel_;
  ArrayArguments arrays_;
  KernelCall call_;
  std::shared_ptr<void> library_;
  std::vector<ResultArgument> results_;
  alignas(16) std::array<std::byte, abi::max_argument_bytes> packed_;
};

}  // namespace
}  // namespace offramp::api

using namespace offramp;
using namespace offramp::api;

offramp_status offramp_find_kernel(const char* library, const char* name,
                                   const offramp_kernel** kernel) {
  return catch_as_status([&](Runtime&) {
    const offramp_kernel*& found = require_non_null(kernel, "kernel");
    const std::string symbol = fmt::format("offramp_kernel_{}", &require_non_null(name, "name"));
    const bool is_named = library != nullptr && *library != '\0';
    if (is_named && std::string_view{library}.ends_with(".cl")) {
      found = &find_opencl_kernel(library, name);
      return;
    }
    void* handle = is_named ? ::dlopen(library, RTLD_LAZY) : RTLD_DEFAULT;
    if (is_named && handle == nullptr) fail(ErrorCode::unavailable, "cannot load {}", ::dlerror());
    const void* address = ::dlsym(handle, symbol.c_str());
    if (address == nullptr) {
      fail(ErrorCode::bad_argument, "{} has no OFFRAMP_KERNEL named '{}'",
           is_named ? library : "the program (was it linked with -rdynamic?)", name);
    }
    found = static_cast<const offramp_kernel*>(address);
  });
}

offramp_status offramp_prepare(offramp_handle owner, const offramp_kernel* kernel,
                               const void* function) {
  return catch_as_status([&](Runtime& runtime) {
    const auto device = runtime.handles.get_device(owner);
    if (kernel != nullptr) resolve_on_device(*device, *kernel);
    if (function != nullptr) resolve_on_device(*device, function);
  });
}

offramp_status offramp_launch(offramp_stream stream, const offramp_kernel* kernel,
                              const offramp_arg* args, size_t count, offramp_event* done) {
  return catch_as_status([&](Runtime& runtime) {
    const auto open = runtime.handles.get_stream(stream);
    KernelLaunch launch{runtime, *open, require_non_null(kernel, "kernel")};
    launch.pack(make_arg_span(args, count));
    set_event(done, stream, launch.enqueue());
  });
}
