// Reads GCC's tables of regions and declared globals from all loaded objects.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace offramp::directives {

/// An entry of GCC's table of `declare target` and `acc declare` variables.
struct Variable {
  static constexpr std::uint64_t link_flag = std::uint64_t{1} << 63;

  std::uintptr_t address;
  std::uint64_t bytes;
};

/// Thread-safe.
class LibraryRegistry {
 public:
  /// `load_count` changes whenever a library is loaded.
  explicit LibraryRegistry(const std::atomic<std::uint64_t>& load_count)
      : load_count_{load_count} {}

  /// Reads the libraries that are new since the last call, and pins those that have variables.
  void refresh() {
    if (load_count_.load(std::memory_order_relaxed) != scanned_load_count_) scan_new_objects();
  }

  /// Changes with each scan.
  std::uint64_t get_version() const { return scanned_load_count_; }

  /// Returns each library's table, in the order in which they were found.
  std::vector<std::span<const Variable>> get_variable_tables();

  /// Returns why a library's regions cannot run on a CPU worker, if there is such a library.
  std::optional<std::string> get_obstacle();

  /// Throws unless a table lists `region`, and so the variables of its source file.
  void check_region(const void* region);

  bool has_gpu_code();

  /// Whether any code creates OpenMP tasks, on which a region could depend.
  bool has_host_tasks() const { return has_host_tasks_; }

 private:
  struct LoadedObject;

  void scan_new_objects();
  void scan_object(const LoadedObject& object);

  const std::atomic<std::uint64_t>& load_count_;
  std::atomic<std::uint64_t> scanned_load_count_ = 0;
  std::atomic<bool> has_host_tasks_ = false;
  std::recursive_mutex mutex_;
  std::uint64_t unload_count_ = 0;
  std::set<std::uintptr_t> scanned_bases_;
  std::set<const void*> regions_;
  std::vector<std::string> region_paths_;
  std::vector<std::span<const Variable>> variable_tables_;
  std::vector<std::shared_ptr<void>> pins_;
  std::optional<std::string> obstacle_;
  std::optional<std::string> global_obstacle_;  // which also affects other libraries' regions
};

}  // namespace offramp::directives
