// Decodes the arrays in which GCC passes a construct's data clauses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace offramp::directives {

enum class ClauseRole : std::uint8_t {
  data,
  descriptor,  ///< of a Fortran array; its first field is the array's pointer
  pointer,     ///< a pointer variable whose device copy points to the device copy of its target
  attach,      ///< likewise, but counted, and only if the pointer is mapped
  detach,
  structure,  ///< the next `member_count` clauses keep their offsets from it
  firstprivate,
  firstprivate_attach,  ///< points a firstprivate descriptor to the preceding clause's copy
  literal,              ///< the address itself is the argument
  use_device,
};

/// Bits of `MapClause::flags`.
namespace clause_flag {
inline constexpr std::uint8_t to = 1;
inline constexpr std::uint8_t from = 2;
inline constexpr std::uint8_t always = 4;
inline constexpr std::uint8_t present = 8;
inline constexpr std::uint8_t if_present = 16;
inline constexpr std::uint8_t implicit = 32;
/// In `exit data`, all references end. In OpenACC's `update`, the data must be present.
inline constexpr std::uint8_t force = 64;
inline constexpr std::uint8_t release = 128;
}  // namespace clause_flag

struct Lifetime;

struct MapClause {
  static constexpr std::uint32_t no_argument = ~0U;

  bool has(std::uint8_t flag) const { return (flags & flag) != 0; }
  bool has_storage() const { return role <= ClauseRole::pointer; }

  std::uintptr_t address = 0;
  std::size_t bytes = 0;
  std::uintptr_t device_address = 0;  ///< set when the clause is mapped
  Lifetime* lifetime = nullptr;       ///< likewise; valid until any mapping is erased
  /// For a pointer, the offset of the mapped section from the address that the pointer holds.
  std::uintptr_t bias = 0;
  std::uint32_t argument_index = no_argument;  ///< in the region's array of addresses
  std::uint32_t member_count = 0;
  std::uint32_t descriptor_index = 0;  ///< an argument index, for `firstprivate_attach`
  ClauseRole role = ClauseRole::data;
  std::uint8_t flags = 0;
  std::uint8_t log_alignment = 0;
  bool is_held = false;  ///< mapping it added a reference or an attachment
};

using MapClauses = std::vector<MapClause>;

/// A construct's clauses as GCC passes them.
struct ClauseArrays {
  std::size_t count;
  void** addresses;
  const std::size_t* sizes;
  const unsigned short* kinds;
};

/// Expands iterators. Throws for an unknown map kind.
MapClauses decode_clauses(const ClauseArrays& arrays);

}  // namespace offramp::directives
