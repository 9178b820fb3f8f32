// Builds the `offramp_kernel` of a callable: its parameter table and entry points.
#pragma once

#include <array>
#include <cstdio>
#include <string_view>
#include <utility>

#include "parameters.hpp"

// Each library needs its own copy of these statics, or it could never be unloaded.
#define OFFRAMP_HIDDEN __attribute__((visibility("hidden")))

namespace offramp::detail {

template <class... Types>
struct List {};

template <class... Parameters>
List<std::remove_cvref_t<Parameters>...> deduce_parameters(void (*)(Parameters...));
template <class Class, class... Parameters>
List<std::remove_cvref_t<Parameters>...> deduce_parameters(void (Class::*)(Parameters...) const);
template <class Class>
auto deduce_parameters(Class) -> decltype(deduce_parameters(&Class::operator()));

/// The result of OFFRAMP_LAMBDA under nvcc: one lambda body, compiled for each device.
template <class OnCpu, class OnCuda>
struct DualLambda {
  OnCuda on_cuda;  // first, because the GPU reads the callable at offset 0
  OnCpu on_cpu;
};
template <class OnCpu, class OnCuda>
auto deduce_parameters(DualLambda<OnCpu, OnCuda>)
    -> decltype(deduce_parameters(&OnCpu::operator()));

template <class OnCpu, class OnCuda>
DualLambda<OnCpu, OnCuda> make_dual_lambda(OnCpu on_cpu, OnCuda on_cuda) {
  return {on_cuda, on_cpu};
}

template <class Callable>
const Callable& get_cpu_callable(const Callable& callable) {
  return callable;  // NOLINT(bugprone-return-const-ref-from-parameter)
}
template <class OnCpu, class OnCuda>
const OnCpu& get_cpu_callable(const DualLambda<OnCpu, OnCuda>& lambda) {
  return lambda.on_cpu;
}

template <class Type>
constexpr auto get_type_name() {
  constexpr std::string_view signature = __PRETTY_FUNCTION__;
  constexpr std::size_t first = signature.find("= ") + 2;
  std::array<char, signature.size() - first> name{};
  for (std::size_t i = 0; i + 1 < name.size(); ++i) name[i] = signature[first + i];
  return name;
}

/// Layout of the packed arguments: the callable, the caller's arguments and the channel's address.
/// It depends only on the callable's size, because nvcc forbids host lambda types in device code.
template <std::uint32_t CallableBytes, class... Parameters>
struct OFFRAMP_HIDDEN ArgumentLayout {
  template <class Type>
  static constexpr bool has_parameter = (std::is_same_v<Type, Parameters> || ...);
  static constexpr bool has_channel = (Bound<Parameters>::needs_channel || ...);

  /// The offset of each parameter, followed by the end offset.
  static constexpr auto offsets = [] {
    std::array<std::uint32_t, sizeof...(Parameters) + 1> table{};
    std::uint32_t end = CallableBytes;
    std::size_t index = 0;
    const auto add = [&](std::uint32_t size, std::uint32_t alignment) {
      end = (table[index++] = (end + alignment - 1) / alignment * alignment) + size;
    };
    (add(packed_bytes<Parameters>, alignof(typename Bound<Parameters>::Packed)), ...);
    add(0, 8);
    return table;
  }();
  template <std::size_t Index>
  static constexpr std::uint32_t offset = offsets[Index];

  static constexpr std::uint32_t bytes = offsets.back() + (has_channel ? 8 : 0);
  static_assert(bytes <= abi::max_argument_bytes,
                "a kernel's values and captures exceed 1024 bytes: pass some as an array");

  OFFRAMP_ANYWHERE static ThreadState start_thread(const char* arguments, Threads threads) {
    ThreadState state{threads, nullptr};
    if constexpr (has_channel) {
      state.channel = *reinterpret_cast<abi::Channel* const*>(arguments + bytes - 8);
    }
    if constexpr (has_parameter<Heap>) {
      for (const std::size_t i : threads.range(state.channel->returned_count)) {
        const abi::Array& block = state.channel->returned[i];
        Heap{*state.channel}.free(Span{reinterpret_cast<char*>(block.address), block.size});
      }
    }
    return state;
  }

  using Indices = std::index_sequence_for<Parameters...>;

#ifdef __CUDACC__
#pragma nv_exec_check_disable  // each callable is invoked only on its own device
#endif
  template <class Callable, std::size_t... Index>
  OFFRAMP_ANYWHERE static void run(const Callable& callable, const char* arguments, Threads threads,
                                   std::index_sequence<Index...>) {
    [[maybe_unused]] const ThreadState state = start_thread(arguments, threads);
    callable(Bound<Parameters>{
        *reinterpret_cast<const typename Bound<Parameters>::Packed*>(arguments + offset<Index>),
        state}
                 .value...);
  }
};

#ifdef __CUDACC__
template <std::uint32_t Bytes>
struct Arguments {
  alignas(16) char bytes[Bytes + 1];
};

template <class Callable, std::uint32_t CallableBytes, std::uint32_t Bytes, class... Parameters>
__global__ void run_on_cuda(const __grid_constant__ Arguments<Bytes> arguments) {
  using Packed = ArgumentLayout<CallableBytes, Parameters...>;
  Packed::run(*reinterpret_cast<const Callable*>(arguments.bytes), arguments.bytes,
              {(blockIdx.x * blockDim.x) + threadIdx.x, gridDim.x * blockDim.x},
              typename Packed::Indices{});
}

/// With a Threads parameter, the grid size is that of maximum occupancy.
template <class Callable, std::uint32_t CallableBytes, class... Parameters>
OFFRAMP_HIDDEN const char* launch_on_cuda(const void* packed, void* stream) {
  using Packed = ArgumentLayout<CallableBytes, Parameters...>;
  const auto kernel = run_on_cuda<Callable, CallableBytes, Packed::bytes, Parameters...>;
  int blocks = 1;
  int threads = 1;
  if constexpr (Packed::template has_parameter<Threads>) {
    static std::uint64_t cached_grid;  // from the first GPU; any grid is valid on the others
    std::uint64_t grid = load_atomic(cached_grid);
    if (grid == 0) {
      const auto error = cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, kernel, 0, 256);
      if (error != cudaSuccess) return cudaGetErrorString(error);
      store_release(cached_grid, grid = (std::uint64_t(blocks) << 16) + threads, Scope::device);
    }
    blocks = static_cast<int>(grid >> 16);
    threads = static_cast<int>(grid & 0xffff);
  }
  Arguments<Packed::bytes> arguments;
  __builtin_memcpy(arguments.bytes, packed, Packed::bytes);
  void* pointers[]{&arguments};
  const auto error =
      cudaLaunchKernel(kernel, blocks, threads, pointers, 0, static_cast<cudaStream_t>(stream));
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

template <std::uint32_t CallableBytes, class... Parameters, class Callable>
constexpr auto get_cuda_entry(Callable*) {
  return launch_on_cuda<Callable, CallableBytes, Parameters...>;
}
template <std::uint32_t CallableBytes, class... Parameters, class OnCpu, class OnCuda>
constexpr auto get_cuda_entry(DualLambda<OnCpu, OnCuda>*) {
  return launch_on_cuda<OnCuda, CallableBytes, Parameters...>;
}
#endif

template <class Callable, class Parameters = decltype(deduce_parameters(std::declval<Callable>()))>
struct Entry;

template <class Callable, class... Parameters>
struct OFFRAMP_HIDDEN Entry<Callable, List<Parameters...>> {
  using Packed = ArgumentLayout<packed_bytes<Callable>, Parameters...>;
  static constexpr std::uint32_t passed_count =
      (std::uint32_t{Bound<Callable>::is_passed} + ... + Bound<Parameters>::is_passed);

  static constexpr auto passed = [] {
    std::array<abi::Parameter, passed_count + 1> table{};
    std::size_t count = 0;
    const auto add = [&]<class Binding>(Binding*, std::uint32_t offset) {
      static_assert(alignof(typename Binding::Packed) <= 16,
                    "a value may be aligned to 16 at most");
      using Element = typename Binding::Element;
      if (Binding::is_passed)
        table[count++] = {Binding::role, std::is_const_v<Element>, get_type_code<Element>(),
                          sizeof(Element), offset};
    };
    add(static_cast<Bound<Callable>*>(nullptr), 0);
    [[maybe_unused]] std::size_t index = 0;
    (add(static_cast<Bound<Parameters>*>(nullptr), Packed::offsets[index++]), ...);
    return table;
  }();

  static const char* on_cpu(const void* arguments, std::uint32_t thread, std::uint32_t threads) {
    static thread_local char error_message[256];
    try {
      Packed::run(get_cpu_callable(*static_cast<const Callable*>(arguments)),
                  static_cast<const char*>(arguments), {thread, threads},
                  typename Packed::Indices{});
    } catch (const ThreadExit&) {  // NOLINT(bugprone-empty-catch): the host has the error
    } catch (const std::exception& error) {
      std::snprintf(error_message, sizeof error_message, "%s", error.what());
      return error_message;
    } catch (...) {
      return "an exception that is not derived from std::exception";
    }
    return nullptr;
  }

  static constexpr offramp_kernel make_cpu_kernel(const char* name) {
    return {.version = abi::version,
            .name = name,
            .first_is_callable = Bound<Callable>::is_passed,
            .is_transfer = false,
            .on_all_threads = Packed::template has_parameter<Threads>,
            .has_channel = Packed::has_channel,
            .uses_heap = Packed::template has_parameter<Heap>,
            .uses_files = Packed::template has_parameter<Files>,
            .argument_bytes = Packed::bytes,
            .parameter_count = passed_count,
            .parameters = passed.data(),
            .on_cpu = on_cpu,
            .on_cuda = nullptr,
            .serial = 0};
  }

  static constexpr offramp_kernel make_portable_kernel(const char* name) {
    offramp_kernel kernel = make_cpu_kernel(name);
#ifdef __CUDACC__
    kernel.on_cuda =
        get_cuda_entry<packed_bytes<Callable>, Parameters...>(static_cast<Callable*>(nullptr));
#endif
    return kernel;
  }
};

template <class Callable>
struct OFFRAMP_HIDDEN KernelHolder {
  static constexpr auto name = get_type_name<Callable>();
  static inline constinit const offramp_kernel kernel =
      Entry<Callable>::make_cpu_kernel(name.data());
};

template <class OnCpu, class OnCuda>
struct OFFRAMP_HIDDEN KernelHolder<DualLambda<OnCpu, OnCuda>> {
  static constexpr auto name = get_type_name<OnCpu>();
  static inline constinit const offramp_kernel kernel =
      Entry<DualLambda<OnCpu, OnCuda>>::make_portable_kernel(name.data());
};

template <class Callable>
const offramp_kernel& get_kernel() {
  if constexpr (requires { Callable::kernel(); }) {
    return Callable::kernel();
  } else {
    return KernelHolder<Callable>::kernel;
  }
}

}  // namespace offramp::detail
