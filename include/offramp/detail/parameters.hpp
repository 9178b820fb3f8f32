// Packs each type of kernel parameter, and reconstructs it on the device.
#pragma once

#include <exception>

#include "../files.hpp"
#include "../heap.hpp"
#include "type_code.hpp"

namespace offramp::detail {

/// Per-thread state other than the arguments.
struct ThreadState {
  Threads threads;
  abi::Channel* channel;
};

/// Defaults for `Bound`.
struct DefaultTraits {
  static constexpr bool is_passed = true;  ///< by the caller; if not, the runtime provides it
  static constexpr bool needs_channel = false;
  static constexpr abi::Role role = abi::Role::value;
};

/// A parameter's value during one thread's execution. `Packed` is its transferred form.
template <class Value>
struct Bound : DefaultTraits {
  static_assert(!std::is_pointer_v<Value>, "a kernel takes an array as an offramp::Span");
  static_assert(std::is_trivially_copyable_v<Value>,
                "a kernel's values and captures must be trivially copyable");
  using Packed = Value;
  using Element = Value;

  OFFRAMP_ANYWHERE Bound(const Packed& packed, const ThreadState&) : value{packed} {}
  const Value& value;
};

template <class Item>
struct Bound<Span<Item>> : DefaultTraits {
  static_assert(std::is_trivially_copyable_v<Item>, "array elements must be trivially copyable");
  static constexpr abi::Role role = abi::Role::array;
  using Packed = abi::Array;
  using Element = Item;

  OFFRAMP_ANYWHERE Bound(const Packed& packed, const ThreadState&)
      : value{reinterpret_cast<Item*>(packed.address), packed.size} {}
  Span<Item> value;
};

template <>
struct Bound<const char*> : DefaultTraits {
  static constexpr abi::Role role = abi::Role::text;
  using Packed = const char*;
  using Element = char;

  OFFRAMP_ANYWHERE Bound(const Packed& packed, const ThreadState&) : value{packed} {}
  const char* value;
};

template <class... Parameters>
struct Bound<void (*)(Parameters...)> : DefaultTraits {
  static constexpr abi::Role role = abi::Role::function;
  using Packed = void (*)(Parameters...);
  using Element = Packed;

  OFFRAMP_ANYWHERE Bound(const Packed& packed, const ThreadState&) : value{packed} {}
  Packed value;
};

template <class Item>
struct Bound<Result<Item>> : DefaultTraits {
  static constexpr bool needs_channel = true;
  static constexpr abi::Role role = abi::Role::result;
  using Packed = abi::Segments*;
  using Element = Item;

#ifdef __CUDA_ARCH__
  __device__ Bound(const Packed& packed, const ThreadState& state)
      : value{*state.channel, *packed, nullptr} {}
#else
  Bound(const Packed& packed, const ThreadState& state) : value{*state.channel, *packed, &batch} {}
  ~Bound() noexcept(false) {
    if (std::uncaught_exceptions() == 0) value.flush();
  }
  typename Result<Item>::Batch batch;
#endif
  Result<Item> value;
};

struct Empty {};

template <class Service>
  requires std::is_same_v<Service, Heap> || std::is_same_v<Service, Files>
struct Bound<Service> : DefaultTraits {
  static constexpr bool is_passed = false;
  static constexpr bool needs_channel = true;
  using Packed = Empty;
  using Element = Empty;

  OFFRAMP_ANYWHERE Bound(const Packed&, const ThreadState& state) : value{*state.channel} {}
  Service value;
};

template <>
struct Bound<Threads> : DefaultTraits {
  static constexpr bool is_passed = false;
  using Packed = Empty;
  using Element = Empty;

  OFFRAMP_ANYWHERE Bound(const Packed&, const ThreadState& state) : value{state.threads} {}
  Threads value;
};

/// A lambda without captures, or the type that OFFRAMP_KERNEL defines.
template <class Stateless>
  requires std::is_empty_v<Stateless> && requires { &Stateless::operator(); }
struct Bound<Stateless> : DefaultTraits {
  static constexpr bool is_passed = false;
  using Packed = Empty;
  using Element = Empty;
};

template <class Type>
constexpr std::uint32_t packed_bytes =
    Bound<Type>::is_passed ? sizeof(typename Bound<Type>::Packed) : 0;

}  // namespace offramp::detail
