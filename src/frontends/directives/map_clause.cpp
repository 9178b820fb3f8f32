#include "frontends/directives/map_clause.hpp"

#include <array>
#include <optional>

#include "base/address_table.hpp"
#include "frontends/directives/directive_error.hpp"

namespace offramp::directives {
namespace {

struct MapKind {
  ClauseRole role;
  std::uint8_t flags = 0;
  bool is_empty = false;  ///< a zero-length section, whatever its size says
};

constexpr std::uint8_t device_pointer_kind = 8;

/// By the values of GCC's `gomp_map_kind`.
constexpr auto map_kinds = [] {
  using enum ClauseRole;
  using namespace clause_flag;
  std::array<std::optional<MapKind>, 256> kinds;
  for (std::uint8_t direction = 0; direction <= (to | from); ++direction) {
    const auto make_kind = [&](int flags) {
      return MapKind{data, static_cast<std::uint8_t>(direction | flags)};
    };
    kinds[direction] = make_kind(0);
    kinds[96 + direction] = make_kind(implicit);
    kinds[128 + direction] = make_kind(force);
    if (direction == 0) continue;
    kinds[16 + direction] = make_kind(always);
    kinds[148 + direction] = make_kind(always | present);
  }
  kinds[4] = {pointer};
  kinds[5] = {descriptor, to};
  kinds[6] = {data, present};
  kinds[7] = {data, release | force};
  kinds[device_pointer_kind] = {data, to};
  kinds[9] = kinds[10] = {data};  // device_resident and link
  kinds[11] = {data, if_present};
  kinds[12] = {firstprivate};
  kinds[13] = {literal};
  kinds[14] = {use_device, present};
  kinds[15] = {data, 0, true};
  kinds[16] = {use_device};
  kinds[23] = {data, release};
  kinds[28] = kinds[92] = {structure};
  kinds[29] = {pointer, always | if_present};
  kinds[30] = {pointer};
  kinds[31] = {data, release | force, true};
  kinds[80] = kinds[82] = {attach};
  kinds[81] = {detach};
  kinds[209] = {detach, force};
  return kinds;
}();

[[noreturn]] void throw_unknown_kind(unsigned kind, std::uintptr_t address, std::size_t size) {
  throw DirectiveError{
      "a construct has the unknown map kind {:#04x} (at {:#x}, size {}); Offramp knows those of "
      "GCC "
      "16 and earlier",
      kind, address, size};
}

void append_clause(MapClauses& clauses, std::uintptr_t address, std::size_t size,
                   unsigned short encoded_kind) {
  const std::optional<MapKind>& kind = map_kinds[encoded_kind & 0xff];
  if (!kind) throw_unknown_kind(encoded_kind & 0xff, address, size);
  const bool has_bias = kind->role >= ClauseRole::pointer && kind->role <= ClauseRole::detach;
  // A null address is an absent optional argument, or a null pointer.
  const bool is_null = address == 0 && kind->role != ClauseRole::structure;
  MapClause& clause = clauses.emplace_back();  // in place: copying it would stall on its fields
  clause.address = address;
  (has_bias ? clause.bias : clause.bytes) = kind->is_empty ? 0 : size;
  if (has_bias) clause.bytes = sizeof(void*);
  clause.role = is_null ? ClauseRole::literal : kind->role;
  clause.flags = kind->flags;
  clause.log_alignment = encoded_kind >> 8;
}

/// Reinterprets the last of `clauses` where GCC gives two consecutive clauses one meaning.
void decode_clause_pair(MapClauses& clauses, const ClauseArrays& arrays, std::size_t index) {
  MapClause& clause = clauses.back();
  MapClause& previous = clauses[clauses.size() - 2];
  const std::uintptr_t array_offset = clause.address - to_address(arrays.addresses);
  if (clause.role == ClauseRole::attach && array_offset < arrays.count * sizeof(void*)) {
    clause.role = ClauseRole::firstprivate_attach;
    clause.descriptor_index = array_offset / sizeof(void*);
  }
  // Fortran's deviceptr names the device's array, and then the host's pointer to it.
  if ((arrays.kinds[index - 1] & 0xff) == device_pointer_kind &&
      clause.role == ClauseRole::pointer &&
      *static_cast<const std::uintptr_t*>(arrays.addresses[index]) == previous.address) {
    previous.role = ClauseRole::literal;
    clause.role = ClauseRole::data;
    clause.flags = clause_flag::to;
  }
}

}  // namespace

MapClauses decode_clauses(const ClauseArrays& arrays) {
  MapClauses clauses;
  clauses.reserve(arrays.count);
  std::size_t structure_index = 0;
  std::size_t members_end = 0;
  for (std::size_t index = 0; index < arrays.count; ++index) {
    const std::size_t first = clauses.size();
    const std::uintptr_t address = to_address(arrays.addresses[index]);
    if (arrays.sizes[index] == SIZE_MAX && address != 0) {  // a count, then addresses and sizes
      const auto* words = static_cast<const std::uintptr_t*>(arrays.addresses[index]);
      for (std::size_t i = 0; i < words[0]; ++i)
        append_clause(clauses, words[1 + (2 * i)], words[2 + (2 * i)], arrays.kinds[index]);
      if (words[0] == 0) continue;
    } else {
      append_clause(clauses, address, arrays.sizes[index], arrays.kinds[index]);
      if (first > 0 && clauses[first].role != ClauseRole::data)
        decode_clause_pair(clauses, arrays, index);
    }
    clauses[first].argument_index = index;
    if (index < members_end) {
      clauses[structure_index].member_count += clauses.size() - first;
    } else if (clauses[first].role == ClauseRole::structure) {
      structure_index = first;
      members_end = index + 1 + arrays.sizes[index];
    }
  }
  return clauses;
}

}  // namespace offramp::directives
