// The data constructs that one thread has begun. GCC's call that ends one has no arguments.
#pragma once

#include "frontends/directives/target_device.hpp"

namespace offramp::directives {

/// Has no destructor, so that a thread's exit handlers can use it.
class DataConstructStack {
 public:
  /// `device` is null for the host.
  void begin(TargetDevice* device, Standard standard, const ClauseArrays& arrays) {
    top_ = new OpenConstruct{top_, device, {standard, Scope::data_construct}};
    if (device == nullptr) return;
    top_->construct.clauses = decode_clauses(arrays);
    WorkBatch batch = device->start_batch();
    device->enter(batch, top_->construct);
    for (const MapClause& clause : top_->construct.clauses) {
      if (clause.role == ClauseRole::use_device)  // GCC reads the result from its array
        arrays.addresses[clause.argument_index] = reinterpret_cast<void*>(clause.device_address);
    }
  }

  void end() {
    if (top_ == nullptr) return;
    const std::unique_ptr<OpenConstruct> open{top_};
    top_ = open->enclosing;
    if (open->device == nullptr) return;
    WorkBatch batch = open->device->start_batch();
    open->device->exit(batch, open->construct);
  }

 private:
  struct OpenConstruct {
    OpenConstruct* enclosing;
    TargetDevice* device;
    MappedConstruct construct;
  };

  OpenConstruct* top_ = nullptr;
};

}  // namespace offramp::directives
