// The tables of the functions that replace libgomp's offloading entry points.
#pragma once

#include <string>
#include <unordered_map>

#include "frontends/directives/directive_error.hpp"

namespace offramp::directives {

/// Turns an exception into an exit, because none may reach the program.
template <auto Function>
struct Guarded;

template <class Result, class... Parameters, Result (*Function)(Parameters...)>
struct Guarded<Function> {
  static Result call(Parameters... arguments) try {
    return Function(arguments...);
  } catch (const std::exception& error) {
    exit_with_error(error);
    return Result();
  }
};

struct EntryPoint {
  void* replacement;
  void** original = nullptr;  ///< receives libgomp's function, if the replacement calls it
};

class EntryPointTable {
 public:
  template <auto Function>
  void add(std::string name, void** original = nullptr) {
    entries_[std::move(name)] = {reinterpret_cast<void*>(&Guarded<Function>::call), original};
  }

  /// For a variadic function, which must catch its own exceptions.
  template <class Function>
  void add_unguarded(std::string name, Function* function) {
    entries_[std::move(name)] = {reinterpret_cast<void*>(function)};
  }

  const EntryPoint* find(const std::string& name) const {
    const auto entry = entries_.find(name);
    return entry != entries_.end() ? &entry->second : nullptr;
  }

 private:
  std::unordered_map<std::string, EntryPoint> entries_;
};

void add_openmp_constructs(EntryPointTable& table);
void add_openmp_routines(EntryPointTable& table);
void add_openacc_constructs(EntryPointTable& table);
void add_openacc_device_routines(EntryPointTable& table);
void add_openacc_data_routines(EntryPointTable& table);

}  // namespace offramp::directives
