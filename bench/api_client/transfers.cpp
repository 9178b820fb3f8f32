// Transfer and file cases, and their baselines.
#include <dlfcn.h>

#include <cstdio>
#include <cstring>
#include <filesystem>
#include <format>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "cases.hpp"

namespace bench {
namespace {

using offramp::Stream;

/// One malloc array and one device buffer, shared by all cases.
struct Arrays {
  std::vector<char> host;
  offramp::Buffer<char> device;
};

Arrays& get_arrays(const Stream& stream, std::size_t bytes) {
  static Arrays arrays{std::vector<char>(bytes, 1), stream.allocate<char>(bytes)};
  return arrays;
}

/// Returns a download's destination. Nothing has written it, so the copy pays for its page faults.
auto allocate_destination(std::size_t bytes) {
  return std::make_unique_for_overwrite<char[]>(bytes);
}

Timer time_transfer(const Stream& stream, std::size_t bytes, bool is_upload, bool submit_only) {
  return [=, &stream, &arrays = get_arrays(stream, bytes)] {
    const auto destination = allocate_destination(is_upload ? 0 : bytes);
    const double seconds = measure_seconds([&] {
      const offramp::Event done =
          is_upload ? stream.copy(arrays.device, arrays.host)
                    : stream.copy(std::span{destination.get(), bytes}, arrays.device);
      if (!submit_only) done.wait();
    });
    stream.finish();
    return seconds;
  };
}

Timer time_memcpy(const Stream& stream, std::size_t bytes, bool is_upload) {
  return [=, source = get_arrays(stream, bytes).host.data(),
          device_memory = std::vector<char>(is_upload ? bytes : 0)]() mutable {
    const auto host_memory = allocate_destination(is_upload ? 0 : bytes);
    char* destination = is_upload ? device_memory.data() : host_memory.get();
    return measure_seconds([&] {
      const std::jthread copy_thread{[&] { std::memcpy(destination, source, bytes / 2); }};
      std::memcpy(&destination[bytes / 2], source + (bytes / 2), bytes - (bytes / 2));
    });
  };
}

template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  void* function = ::dlsym(::dlopen("libcuda.so.1", RTLD_LAZY), name);
  if (function == nullptr || reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) != 0) {
    throw std::runtime_error{std::string{name} + " failed"};
  }
}

// These are the driver calls that cudaMemcpyAsync makes.
Timer time_driver(const Stream& stream, std::size_t bytes, bool is_upload, bool is_pinned) {
  void* context = nullptr;
  call_driver("cuDevicePrimaryCtxRetain", &context, 0);
  call_driver("cuCtxSetCurrent", context);
  void* host = get_arrays(stream, bytes).host.data();
  if (is_pinned) call_driver("cuMemAllocHost_v2", &host, bytes);
  return [=, device = get_arrays(stream, bytes).device.native(), native = stream.native()] {
    const auto pageable = allocate_destination(is_upload || is_pinned ? 0 : bytes);
    void* destination = is_pinned ? host : pageable.get();
    return measure_seconds([&] {
      is_upload ? call_driver("cuMemcpyHtoDAsync_v2", device, host, bytes, native)
                : call_driver("cuMemcpyDtoHAsync_v2", destination, device, bytes, native);
      call_driver("cuStreamSynchronize", native);
    });
  };
}

/// Times a dgemm, repeated to match the duration of the upload.
Timer time_compute(const Stream& stream, std::size_t bytes, bool with_upload) {
  static const Stream compute_stream{offramp::device(stream.info().name)};
  static const int n = stream.info().name == std::string{"cpu:0"} ? 256 : 2048;
  static const std::vector<double> values(std::size_t{2} * n * n, 1.0 / 3);
  static const auto matrices = compute_stream.map(values);
  const auto multiply = [](int call_count) {
    const auto a = matrices.section(0, values.size() / 2);
    const auto c = matrices.section(values.size() / 2, values.size() / 2);
    for (int i = 0; i < call_count; ++i)
      compute_stream.call("dgemm", 'N', 'N', n, n, n, 1, a, n, a, n, 0, c, n);
  };
  static const int repeat_count = [&] {
    compute_stream.upload(matrices);
    const Timer upload = time_transfer(stream, bytes, true, false);
    const auto time_20_calls = [&] {
      return measure_seconds([&] { multiply(20), compute_stream.finish(); });
    };
    return 1 + static_cast<int>(20 * std::min(upload(), upload()) /
                                std::min(time_20_calls(), time_20_calls()));
  }();
  return [=, &stream, &arrays = get_arrays(stream, bytes)] {
    return measure_seconds([&] {
      if (with_upload) stream.copy(arrays.device, arrays.host);
      multiply(repeat_count);
      compute_stream.finish();
      stream.finish();
    });
  };
}

void write_chunks(offramp::Files files, offramp::Span<const char> data, std::size_t chunk_bytes) {
  const int file = files.open("written", "w");
  for (std::size_t offset = 0; offset < data.size(); offset += chunk_bytes) {
    files.write(file, data.subspan(offset, std::min(chunk_bytes, data.size() - offset)));
  }
  files.close(file);
}

Timer time_write(const Stream& stream, std::size_t bytes, std::size_t chunk_bytes,
                 bool from_kernel) {
  Arrays& arrays = get_arrays(stream, bytes);
  stream.copy(arrays.device, arrays.host).wait();
  return [=, &stream, &arrays] {
    const double seconds = measure_seconds([&] {
      if (from_kernel) return stream.launch(write_chunks, arrays.device, chunk_bytes).wait();
      std::FILE* file = std::fopen("written", "w");
      for (std::size_t offset = 0; file != nullptr && offset < bytes; offset += chunk_bytes) {
        std::fwrite(&arrays.host[offset], std::min(chunk_bytes, bytes - offset), 1, file);
      }
      if (file != nullptr) std::fclose(file);
    });
    if (const auto actual = std::filesystem::file_size("written"); actual != bytes) {
      throw std::runtime_error{
          std::format("the output file has {} bytes: expected {}", actual, bytes)};
    }
    std::filesystem::remove("written");
    return seconds;
  };
}

template <class Function, class... Options>
auto bind_options(Function function, Options... options) {
  return
      [=](const Stream& stream, std::size_t bytes) { return function(stream, bytes, options...); };
}

}  // namespace

Cases make_transfer_cases() {
  return {{"upload", bind_options(time_transfer, true, false)},
          {"download", bind_options(time_transfer, false, false)},
          {"submit-upload", bind_options(time_transfer, true, true)},
          {"submit-download", bind_options(time_transfer, false, true)},
          {"memcpy-upload", bind_options(time_memcpy, true)},
          {"memcpy-download", bind_options(time_memcpy, false)},
          {"pageable-upload", bind_options(time_driver, true, false)},
          {"pageable-download", bind_options(time_driver, false, false)},
          {"pinned-upload", bind_options(time_driver, true, true)},
          {"pinned-download", bind_options(time_driver, false, true)},
          {"compute", bind_options(time_compute, false)},
          {"both", bind_options(time_compute, true)},
          {"kernel-whole", bind_options(time_write, SIZE_MAX / 2, true)},
          {"fwrite-whole", bind_options(time_write, SIZE_MAX / 2, false)},
          {"kernel-pieces", bind_options(time_write, 1000, true)},
          {"fwrite-pieces", bind_options(time_write, 1000, false)}};
}

}  // namespace bench
