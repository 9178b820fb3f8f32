// A 128-bit hash of memory contents.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace offramp {

using Hash = std::array<std::uint64_t, 2>;

Hash hash_bytes(std::span<const std::byte> bytes);

}  // namespace offramp
