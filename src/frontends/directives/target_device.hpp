// One device of OpenMP and OpenACC: a worker with its queues and its data environment.
#pragma once

#include <unordered_set>

#include "frontends/directives/clause_mapper.hpp"
#include "frontends/directives/library_registry.hpp"

namespace offramp::directives {

/// Thread-safe. A step's copies are complete, or queued, before another thread can see its
/// mappings.
class TargetDevice {
 public:
  TargetDevice(const std::string& name, const Libgomp& libgomp, LibraryRegistry& libraries,
               int number, int count)
      : worker{name, libgomp, number, count}, libraries_{libraries} {}

  WorkBatch start_batch(int async = no_queue) { return {worker, queues, async}; }

  /// Returns `work(data)` on the locked data environment, which has all declared globals.
  template <class Work>
  auto access_data(const Work& work) {
    libraries_.refresh();
    const std::lock_guard lock{mutex_};
    if (libraries_.get_version() != library_version_) register_variables();
    return work(data_);
  }

  /// `region` is the function that the construct will run, if any.
  void enter(WorkBatch& batch, MappedConstruct& construct, RegionFunction* region = nullptr);
  void exit(WorkBatch& batch, MappedConstruct& construct);
  void update(WorkBatch& batch, MappedConstruct& construct);

  /// Enters `construct`, runs the region, and exits.
  void run_region(const Region& region, MappedConstruct& construct, std::size_t argument_count,
                  int async);

  /// For the user's own memory. Prints why, and returns null, if the device is full.
  void* try_allocate(std::size_t bytes);
  void free(void* address);

  /// Returns null if `address` is not mapped.
  void* find_device_pointer(const void* address);

  /// Returns false unless the user has associated device memory with a range at `address`.
  bool disassociate(const void* address);

  RegionDevice worker;
  QueueSet queues{worker};

 private:
  void register_variables();

  LibraryRegistry& libraries_;
  std::mutex mutex_;
  DataEnvironment data_;
  std::uint64_t library_version_ = 0;
  std::size_t variable_table_count_ = 0;
  std::unordered_set<RegionFunction*> checked_regions_;
};

/// Returns the array of addresses that a region's function takes.
std::vector<std::uintptr_t> list_arguments(const MapClauses& clauses, std::size_t count);

}  // namespace offramp::directives
