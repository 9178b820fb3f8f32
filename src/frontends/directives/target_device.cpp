#include "frontends/directives/target_device.hpp"

#include "base/text.hpp"
#include "frontends/directives/directive_error.hpp"

namespace offramp::directives {

void TargetDevice::register_variables() {
  library_version_ = libraries_.get_version();
  checked_regions_.clear();
  const std::vector<std::span<const Variable>> tables = libraries_.get_variable_tables();
  for (; variable_table_count_ < tables.size(); ++variable_table_count_) {
    const std::span<const Variable> on_host = tables[variable_table_count_];
    std::vector<Variable> in_worker(on_host.size());
    worker.read_static_object(on_host.data(),
                              {reinterpret_cast<char*>(in_worker.data()), on_host.size_bytes()});
    // Several files may list one variable.
    for (std::size_t index = 0; index < on_host.size(); ++index) {
      const auto [address, size] = on_host[index];
      const std::size_t bytes = size & ~Variable::link_flag;
      if (bytes == 0 || address == 0) continue;
      if (bytes != size) {
        data_.add_link_variable(address, bytes, in_worker[index].address);
      } else if (!data_.associate(address, bytes, in_worker[index].address,
                                  Lifetime::Owner::declaration) &&
                 data_.find(address, bytes)->value.lifetime->owner !=
                     Lifetime::Owner::declaration) {
        throw DirectiveError{
            "a new library declares the {} bytes at {:#x} for the device, but they are already "
            "mapped; load it first",
            bytes, address};
      }
    }
  }
}

void TargetDevice::enter(WorkBatch& batch, MappedConstruct& construct, RegionFunction* region) {
  access_data([&](DataEnvironment& data) {
    if (region != nullptr && !checked_regions_.contains(region)) {
      libraries_.check_region(reinterpret_cast<const void*>(region));
      checked_regions_.insert(region);
    }
    ClauseMapper{data, batch, construct}.enter();
    batch.finish();
  });
}

void TargetDevice::exit(WorkBatch& batch, MappedConstruct& construct) {
  access_data([&](DataEnvironment& data) {
    ClauseMapper{data, batch, construct}.exit();
    batch.finish();
  });
}

void TargetDevice::update(WorkBatch& batch, MappedConstruct& construct) {
  access_data([&](DataEnvironment& data) {
    ClauseMapper{data, batch, construct}.update();
    batch.finish();
  });
}

void TargetDevice::run_region(const Region& region, MappedConstruct& construct,
                              std::size_t argument_count, int async) {
  WorkBatch batch = start_batch(async);
  enter(batch, construct, region.function);
  batch.run_region(region, list_arguments(construct.clauses, argument_count));
  batch.finish();
  exit(batch, construct);
}

void* TargetDevice::try_allocate(std::size_t bytes) try {
  queues.free_unused_memory();
  return worker.allocate(bytes);
} catch (const Error& error) {
  if (error.status() != OFFRAMP_OUT_OF_MEMORY) throw;
  log_message(error.what());
  return nullptr;
}

void TargetDevice::free(void* address) {
  if (address == nullptr) return;
  queues.wait_for_all();
  worker.free(address);
}

void* TargetDevice::find_device_pointer(const void* address) {
  return access_data([&](DataEnvironment& data) {
    const MappedRange* range = data.find(to_address(address));
    return reinterpret_cast<void*>(range != nullptr ? to_address(address) + range->value.offset
                                                    : 0);
  });
}

bool TargetDevice::disassociate(const void* address) {
  return access_data([&](DataEnvironment& data) {
    MappedRange* range = data.find(to_address(address));
    if (range == nullptr || range->start != to_address(address) ||
        range->value.lifetime->owner != Lifetime::Owner::user) {
      return false;
    }
    data.erase(*range);
    return true;
  });
}

std::vector<std::uintptr_t> list_arguments(const MapClauses& clauses, std::size_t count) {
  std::vector<std::uintptr_t> arguments(count);
  for (const MapClause& clause : clauses) {
    if (clause.argument_index < count) arguments[clause.argument_index] = clause.device_address;
  }
  return arguments;
}

}  // namespace offramp::directives
