// Accesses a CPU worker's memory by address, including its globals and its malloc blocks.
#pragma once

#include <cstring>
#include <offramp/offramp.hpp>
#include <optional>
#include <span>

namespace offramp::worker_calls {

/// Returns an argument that the worker resolves to its own function or static object.
template <class Pointer>
offramp_arg make_code_arg(Pointer code) {
  return offramp_host(OFFRAMP_FUNCTION, reinterpret_cast<const void*>(code), 0);
}

/// A kernel that is excluded from the report's kernel count.
template <class Callable>
constinit const offramp_kernel transfer_kernel = [] {
  offramp_kernel kernel = detail::Entry<Callable>::make_cpu_kernel("copy");
  kernel.is_transfer = true;
  return kernel;
}();

/// A kernel that errors and the trace name after its first argument, a function.
template <class Callable>
constinit const offramp_kernel region_kernel = [] {
  offramp_kernel kernel = detail::Entry<Callable>::make_cpu_kernel("region");
  kernel.first_is_callable = true;
  return kernel;
}();

struct WriteMemory {
  void operator()(std::uintptr_t to, Span<const char> from) const {
    std::memcpy(reinterpret_cast<void*>(to), from.data(), from.size());
  }
};

struct ReadMemory {
  void operator()(Span<char> to, std::uintptr_t from) const {
    std::memcpy(to.data(), reinterpret_cast<const void*>(from), to.size());
  }
};

/// Set if the worker's range is in a buffer, so that copying it needs no kernel.
using BufferView = std::optional<View<char>>;

inline Event upload_raw(const Stream& stream, std::uintptr_t to, std::span<const char> from,
                        const BufferView& view) {
  return view ? stream.copy(*view, from)
              : stream.launch(&transfer_kernel<WriteMemory>, to, in(from));
}

inline Event download_raw(const Stream& stream, std::span<char> to, std::uintptr_t from,
                          const BufferView& view = {}) {
  return view ? stream.copy(to, *view) : stream.launch(&transfer_kernel<ReadMemory>, out(to), from);
}

}  // namespace offramp::worker_calls
