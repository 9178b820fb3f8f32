// A library loaded at run time.
#pragma once

#include <string>
#include <vector>

namespace offramp {

/// Never unloaded: vendor libraries leave threads and exit handlers behind.
class SharedLibrary {
 public:
  /// Loads the first of `names` that loads, or throws `unavailable` with the first one's error.
  explicit SharedLibrary(const std::vector<std::string>& names, int extra_flags = 0);

  /// Returns null if `symbol` is undefined.
  void* find_symbol(const std::string& symbol) const;

  /// Throws `unavailable` if `symbol` is undefined.
  template <class Function>
  Function* get_function(const std::string& symbol) const {
    return reinterpret_cast<Function*>(get_address(symbol));
  }

 private:
  void* get_address(const std::string& symbol) const;

  void* handle_ = nullptr;
  std::string name_;
};

/// Returns the path of the loaded file that contains `address`, or "".
std::string find_containing_file(const void* address);

}  // namespace offramp
