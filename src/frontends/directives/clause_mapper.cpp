#include "frontends/directives/clause_mapper.hpp"

#include <algorithm>
#include <utility>

#include "frontends/directives/directive_error.hpp"

namespace offramp::directives {
namespace {

/// GCC gives the alignment of an element, but may have aligned an array for vector instructions.
std::size_t get_alignment(const MapClause& clause) {
  return std::max<std::size_t>(std::size_t{1} << clause.log_alignment, 64);
}

bool has_ended(const Lifetime& lifetime) {
  return lifetime.count == 0 && lifetime.owner == Lifetime::Owner::clauses;
}

[[noreturn]] void throw_not_present(const MapClause& clause, const char* operation) {
  throw DirectiveError{"{}: the {} bytes at {:#x} are not present on the device; map them first",
                       operation, clause.bytes, clause.address};
}

struct Interval {
  std::uintptr_t start;
  std::uintptr_t end;
};

/// Returns the members' nonempty ranges in order, with overlapping ones merged. So are adjacent
/// ones in OpenMP, where members share their lifetime.
std::vector<Interval> list_member_ranges(std::span<const MapClause> members, Standard standard) {
  const std::size_t min_gap = standard == Standard::openmp ? 1 : 0;
  std::vector<Interval> ranges;
  for (const MapClause& member : members) {
    if (member.has_storage() && member.bytes > 0)
      ranges.push_back({member.address, member.address + member.bytes});
  }
  std::ranges::sort(ranges, {}, &Interval::start);
  std::vector<Interval> merged;
  for (const Interval& range : ranges) {
    if (merged.empty() || merged.back().end + min_gap <= range.start) merged.push_back(range);
    merged.back().end = std::max(merged.back().end, range.end);
  }
  return merged;
}

/// Returns the host's bytes of the descriptor that starts with the pointer at `address`, or "".
std::string_view find_descriptor(std::span<const MapClause> clauses, std::uintptr_t address) {
  for (const MapClause& clause : clauses) {
    if (clause.role == ClauseRole::descriptor && clause.address == address)
      return {reinterpret_cast<const char*>(address), clause.bytes};
  }
  return {};
}

}  // namespace

std::shared_ptr<Lifetime> ClauseMapper::create_lifetime(DeviceMemory memory) const {
  return std::make_shared<Lifetime>(Lifetime{.memory = std::move(memory), .created_by = serial_});
}

// OpenACC's `enter data` and `exit data` do not list the same pointers.
bool ClauseMapper::is_counted(const MapClause& clause) const {
  return clause.has_storage() && (clause.role != ClauseRole::pointer ||
                                  standard_ == Standard::openmp || scope_ != Scope::dynamic);
}

// OpenMP changes a count once for each construct, and OpenACC once for each clause.
bool ClauseMapper::is_first_count(Lifetime& lifetime) const {
  return std::exchange(lifetime.counted_by, serial_) != serial_ || standard_ == Standard::openacc;
}

void ClauseMapper::add_reference(MapClause& clause, MappedRange& range) {
  clause.device_address = clause.address + range.value.offset;
  clause.is_held = true;
  Lifetime& lifetime = *(clause.lifetime = range.value.lifetime.get());
  if (clause.role == ClauseRole::data) lifetime.is_temporary = false;
  if (!is_counted(clause) || !is_first_count(lifetime)) return;
  ++lifetime.count;
  if (standard_ == Standard::openacc && scope_ == Scope::dynamic) ++lifetime.dynamic_count;
}

void ClauseMapper::remove_reference(const MapClause& clause, Lifetime& lifetime) const {
  const bool is_dynamic = scope_ == Scope::dynamic;
  const std::uint64_t available =
      standard_ == Standard::openacc && is_dynamic ? lifetime.dynamic_count : lifetime.count;
  const std::uint64_t single = is_first_count(lifetime) ? 1 : 0;
  const std::uint64_t removed =
      is_dynamic && clause.has(clause_flag::force) ? available : std::min(available, single);
  lifetime.count -= removed;
  if (standard_ == Standard::openacc && is_dynamic) lifetime.dynamic_count -= removed;
  lifetime.dynamic_count = std::min(lifetime.dynamic_count, lifetime.count);
}

void ClauseMapper::map_structure(MapClause& structure, std::span<const MapClause> members) {
  const std::vector<Interval> ranges = list_member_ranges(members, standard_);
  if (ranges.empty()) {
    const std::uintptr_t member = members.empty() ? structure.address : members.front().address;
    structure.device_address =
        structure.address + (data_.find_device_address(member).value_or(member) - member);
    return;
  }
  const std::uintptr_t start = ranges.front().start;
  const std::uintptr_t end = ranges.back().end;
  const std::uintptr_t base = std::min(structure.address, start);
  if (const MappedRange* sibling = data_.find(base, end - base)) {
    for (const Interval& member : ranges) {
      const MappedRange* range = data_.find_whole(member.start, member.end - member.start);
      if (range != nullptr && range->value.offset == sibling->value.offset) continue;
      throw DirectiveError{
          "the member at offset {} of the structure at {:#x} cannot be mapped, because other "
          "members were mapped without it; map them in one construct",
          member.start - structure.address, structure.address};
    }
    structure.device_address = structure.address + sibling->value.offset;
    return;
  }
  const auto [offset, memory] =
      data_.allocate_copy(batch_, start, end - start, get_alignment(structure));
  std::shared_ptr<Lifetime> lifetime;
  for (const Interval& member : ranges) {
    if (!lifetime || standard_ == Standard::openacc) lifetime = create_lifetime(memory);
    data_.insert(member.start, member.end - member.start, offset, lifetime);
  }
  structure.device_address = structure.address + offset;
}

void ClauseMapper::map_storage(MapClause& clause) {
  MappedRange* range = data_.find(clause.address, clause.bytes);
  if (range != nullptr && !range->contains(clause.address, clause.bytes)) {
    // An implicit clause stands for the part of a variable that is already mapped.
    if (clause.has(clause_flag::implicit)) return add_reference(clause, *range);
    data_.find_whole(clause.address, clause.bytes);
  }
  if (clause.has(clause_flag::present) && (range == nullptr || is_new(*range)))
    throw_not_present(clause, "present clause");
  if (range == nullptr) {
    // The pointers of `enter data` are often temporaries, whose mappings nothing would end.
    if (clause.role == ClauseRole::pointer && scope_ == Scope::dynamic) return;
    if (clause.has(clause_flag::if_present)) return;
    auto [offset, memory] =
        data_.allocate_copy(batch_, clause.address, clause.bytes, get_alignment(clause));
    range = &data_.insert(clause.address, clause.bytes, offset, create_lifetime(std::move(memory)));
    if (clause.role != ClauseRole::data && scope_ == Scope::region)
      has_temporaries_ = range->value.lifetime->is_temporary = true;
  }
  add_reference(clause, *range);
  if (clause.has(clause_flag::to) && (is_new(*range) || clause.has(clause_flag::always)))
    DataEnvironment::upload(batch_, *range, clause.address, clause.bytes);
}

// A pointer that is already on the device keeps its value there, unless the host's has changed.
void ClauseMapper::bind_pointer(const MapClause& clause, MappedRange& range) {
  const std::uintptr_t host_value = read_pointer(clause.address);
  const std::optional<std::uintptr_t> target =
      host_value != 0 ? data_.find_device_address(host_value + clause.bias) : std::nullopt;
  const std::uintptr_t device_value = target ? *target - clause.bias : host_value;
  const bool is_attach = clause.role == ClauseRole::attach;
  const bool is_forced = clause.has(clause_flag::always) || is_new(range);
  const bool is_bound = range.value.pointers.contains(clause.address);
  if (!is_bound && !target && !is_attach && !is_forced) return;

  BoundPointer& pointer = range.value.pointers[clause.address];
  pointer.attach_count += is_attach ? 1 : 0;
  if (is_bound && !target && pointer.host_value == host_value && !is_forced) return;
  const std::string_view descriptor = find_descriptor(clauses_, clause.address);
  if (!descriptor.empty() && (descriptor != pointer.descriptor || is_forced)) {
    pointer.descriptor = descriptor;
    pointer.host_value = host_value;
    if (!is_new(range)) DataEnvironment::upload(batch_, range, clause.address, descriptor.size());
  }
  if (!is_bound || pointer.device_value != device_value || is_forced)
    batch_.write_pointer(clause.address + range.value.offset, device_value);
  pointer.host_value = host_value;
  pointer.device_value = device_value;
}

void ClauseMapper::resolve_address(MapClause& clause) {
  const bool is_empty = clause.has_storage() && clause.bytes == 0;
  if (is_empty || clause.role == ClauseRole::use_device) {
    if (is_empty && scope_ != Scope::region) data_.empty_arrays.insert(clause.address);
    if (MappedRange* range = is_empty ? data_.find(clause.address) : nullptr)
      return add_reference(clause, *range);
    const std::optional<std::uintptr_t> address = data_.find_device_address(clause.address);
    if (!address && !is_empty && standard_ == Standard::openacc &&
        clause.has(clause_flag::present) && !data_.empty_arrays.contains(clause.address)) {
      throw_not_present(clause, "use_device clause");
    }
    clause.device_address = address.value_or(clause.address);
  } else if (clause.role == ClauseRole::pointer || clause.role == ClauseRole::attach) {
    MappedRange* range = data_.find_whole(clause.address, clause.bytes);
    if (range == nullptr) return;
    clause.device_address = clause.address + range->value.offset;
    clause.is_held |= clause.role == ClauseRole::attach;
    bind_pointer(clause, *range);
  }
}

// Fortran keeps these on its stack, where the next call puts others while a region with `nowait`
// is still running.
void ClauseMapper::make_temporaries_private() {
  for (MapClause& clause : clauses_) {
    if (clause.lifetime != nullptr && clause.lifetime->is_temporary) clause.is_held = false;
  }
  for (const MapClause& clause : clauses_) {
    MappedRange* range = clause.lifetime != nullptr ? data_.find(clause.address) : nullptr;
    if (range != nullptr && range->value.lifetime->is_temporary)
      construct_.private_memory.push_back(data_.erase(*range));
  }
}

void ClauseMapper::copy_firstprivate_data() {
  for (std::uintptr_t last_copy = 0; MapClause& clause : clauses_) {
    if (clause.role == ClauseRole::firstprivate) {
      const std::size_t alignment = std::size_t{1} << clause.log_alignment;
      const DeviceMemory& memory =
          construct_.private_memory.emplace_back(batch_.allocate(clause.bytes + alignment - 1));
      last_copy = clause.device_address = (to_address(memory.get()) + alignment - 1) & -alignment;
      batch_.upload(last_copy, clause.address, clause.bytes);
    } else if (clause.role == ClauseRole::firstprivate_attach) {
      const auto descriptor =
          std::ranges::find(clauses_, clause.descriptor_index, &MapClause::argument_index);
      if (descriptor->device_address != 0)
        batch_.write_pointer(descriptor->device_address + clause.bias, last_copy);
    }
    if (clause.role == ClauseRole::literal) last_copy = 0;  // an unallocated array
  }
}

void ClauseMapper::enter() {
  bool has_only_data = true;
  for (std::size_t index = 0; index < clauses_.size(); ++index) {
    MapClause& clause = clauses_[index];
    clause.device_address = clause.address;
    if (clause.role == ClauseRole::structure) {
      map_structure(clause, clauses_.subspan(index + 1, clause.member_count));
    } else if (clause.has_storage() && clause.bytes > 0) {
      map_storage(clause);
    }
    has_only_data &= clause.role == ClauseRole::data && clause.bytes > 0;
  }
  if (!has_only_data) {
    // These may refer to storage that a later clause maps.
    for (MapClause& clause : clauses_) resolve_address(clause);
    if (has_temporaries_) make_temporaries_private();
    copy_firstprivate_data();
  }
  construct_.erase_count = data_.erase_count;
}

void ClauseMapper::detach_pointer(const MapClause& clause) {
  MappedRange* range = data_.find(clause.address);
  if (range == nullptr) return;
  const auto pointer = range->value.pointers.find(clause.address);
  if (pointer == range->value.pointers.end() || pointer->second.attach_count == 0) return;
  if (--pointer->second.attach_count > 0 && !clause.has(clause_flag::force)) return;
  range->value.pointers.erase(pointer);
  batch_.write_pointer(clause.address + range->value.offset, read_pointer(clause.address));
}

void ClauseMapper::copy_back(const MapClause& clause, const MappedRange& range) {
  if (!clause.has(clause_flag::implicit)) data_.find_whole(clause.address, clause.bytes);
  const std::uintptr_t end = clause.address + clause.bytes;
  // An implicit clause may cover several mapped members.
  for (const MappedRange* part = &range; part != nullptr;) {
    const std::uintptr_t start = std::max(clause.address, part->start);
    const std::uintptr_t part_end = std::min(end, part->start + part->bytes);
    if (part->value.lifetime == range.value.lifetime)
      DataEnvironment::download(batch_, *part, start, part_end - start);
    part = part_end < end ? data_.find(part_end, end - part_end) : nullptr;
  }
}

void ClauseMapper::exit() {
  for (DeviceMemory& memory : construct_.private_memory) batch_.release_memory(std::move(memory));
  const auto find_range = [&](const MapClause& clause) {
    const bool applies = is_counted(clause) && (clause.is_held || scope_ == Scope::dynamic);
    return applies ? data_.find(clause.address, clause.bytes) : nullptr;
  };
  const auto find_lifetime = [&](const MapClause& clause) {
    if (clause.is_held && construct_.erase_count == data_.erase_count) return clause.lifetime;
    const MappedRange* range = find_range(clause);
    return range != nullptr ? range->value.lifetime.get() : nullptr;
  };
  for (const MapClause& clause : clauses_) {
    if (clause.role == ClauseRole::detach || (clause.role == ClauseRole::attach && clause.is_held))
      detach_pointer(clause);
  }
  // All counts fall before anything is copied, because several clauses may name one range.
  bool has_work = false;
  for (const MapClause& clause : clauses_) {
    if (Lifetime* lifetime = find_lifetime(clause)) {
      remove_reference(clause, *lifetime);
      has_work |= has_ended(*lifetime) || clause.has(clause_flag::always);
    } else if (clause.has(clause_flag::present) && clause.role == ClauseRole::data &&
               clause.bytes > 0 && scope_ == Scope::dynamic) {
      throw_not_present(clause, "present clause");
    }
  }
  if (!has_work) return;
  for (const MapClause& clause : clauses_) {
    const MappedRange* range = clause.has(clause_flag::from) ? find_range(clause) : nullptr;
    if (range != nullptr && (has_ended(*range->value.lifetime) || clause.has(clause_flag::always)))
      copy_back(clause, *range);
  }
  for (const MapClause& clause : clauses_) {
    MappedRange* range = find_range(clause);
    if (range != nullptr && has_ended(*range->value.lifetime))
      batch_.release_memory(data_.erase(*range));
  }
}

void ClauseMapper::update() {
  bool has_uploaded = false;
  for (const MapClause& clause : clauses_) {
    if (clause.role == ClauseRole::pointer && has_uploaded && standard_ == Standard::openacc) {
      if (MappedRange* range = data_.find_whole(clause.address, clause.bytes))
        bind_pointer(clause, *range);
    }
    if (clause.role != ClauseRole::data || clause.bytes == 0) continue;
    MappedRange* range = data_.find_whole(clause.address, clause.bytes);
    if (range == nullptr && clause.has(clause_flag::force | clause_flag::present))
      throw_not_present(clause, "update");
    has_uploaded = range != nullptr && clause.has(clause_flag::to);
    if (has_uploaded) DataEnvironment::upload(batch_, *range, clause.address, clause.bytes);
    if (range != nullptr && clause.has(clause_flag::from))
      DataEnvironment::download(batch_, *range, clause.address, clause.bytes);
  }
}

}  // namespace offramp::directives
