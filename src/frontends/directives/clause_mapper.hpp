// Applies a construct's clauses to a device's data environment.
#pragma once

#include <span>

#include "frontends/directives/data_environment.hpp"
#include "frontends/directives/map_clause.hpp"

namespace offramp::directives {

enum class Standard : std::uint8_t { openmp, openacc };

enum class Scope : std::uint8_t {
  region,
  data_construct,
  dynamic,  ///< `enter data`, `exit data`, and the routines that act like them
};

/// A construct's clauses, and what a region or data construct holds between its entry and exit.
struct MappedConstruct {
  Standard standard;
  Scope scope;
  MapClauses clauses;
  std::vector<DeviceMemory> private_memory{};
  std::uint64_t erase_count = 0;  ///< the environment's, after the entry
};

/// Serves one entry, exit or update, while the caller holds the environment's lock.
class ClauseMapper {
 public:
  ClauseMapper(DataEnvironment& data, WorkBatch& batch, MappedConstruct& construct)
      : data_{data},
        batch_{batch},
        construct_{construct},
        clauses_{construct.clauses},
        standard_{construct.standard},
        scope_{construct.scope},
        serial_{++data.construct_count} {}

  /// Sets each clause's `device_address`.
  void enter();

  /// Unless the scope is dynamic, the construct must have been entered.
  void exit();

  void update();

 private:
  std::shared_ptr<Lifetime> create_lifetime(DeviceMemory memory) const;
  bool is_new(const MappedRange& range) const {
    return range.value.lifetime->created_by == serial_;
  }
  bool is_counted(const MapClause& clause) const;
  bool is_first_count(Lifetime& lifetime) const;
  void add_reference(MapClause& clause, MappedRange& range);
  void remove_reference(const MapClause& clause, Lifetime& lifetime) const;

  void map_structure(MapClause& structure, std::span<const MapClause> members);
  void map_storage(MapClause& clause);
  void resolve_address(MapClause& clause);
  void bind_pointer(const MapClause& clause, MappedRange& range);
  void make_temporaries_private();
  void copy_firstprivate_data();
  void detach_pointer(const MapClause& clause);
  void copy_back(const MapClause& clause, const MappedRange& range);

  DataEnvironment& data_;
  WorkBatch& batch_;
  MappedConstruct& construct_;
  std::span<MapClause> clauses_;
  Standard standard_;
  Scope scope_;
  std::uint64_t serial_;
  bool has_temporaries_ = false;
};

}  // namespace offramp::directives
