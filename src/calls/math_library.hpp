// The BLAS and LAPACK entry points of one library in one symbol mangling.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <variant>

#include "base/shared_library.hpp"
#include "calls/blas_call.hpp"
#include "calls/lapack_call.hpp"
#include "calls/symbol_mangling.hpp"

namespace offramp {

/// Host routines that solve a reduced problem, or prepare one. They are not intercepted.
enum class Auxiliary : std::uint8_t { steqr, stev, stevr, stevx, bdsdc, lalsd, gebal, gebak };

/// A double is passed in the routine's real precision, and a location as its address.
using AuxiliaryArgument = std::variant<char, std::int64_t, double, Location>;

class MathLibrary {
 public:
  explicit MathLibrary(Convention convention) : convention_{convention} {}

  /// Uses the first mangling in which `library` has dgemm. Throws `unavailable` if none.
  explicit MathLibrary(const SharedLibrary& library);

  void add_routine(Routine routine, void* function) { functions_[routine.get_index()] = function; }
  bool has_routine(Routine routine) const { return functions_[routine.get_index()] != nullptr; }

  void add_auxiliary_routines(const SymbolMangling& mangling,
                              const std::function<void*(const char*)>& find_symbol);
  bool has_routine(Auxiliary routine, Precision precision) const {
    return auxiliary_functions_[std::to_underlying(routine)][std::to_underlying(precision)] !=
           nullptr;
  }

  /// Returns the canonical path of the file that contains the routines.
  std::string get_path() const;

  /// Runs a valid call whose locations are addresses in this process.
  void run(const BlasCall& call) const;

  /// The same. The call's integer arrays must have the library's width.
  void run(const LapackCall& call) const;

  /// `arguments` are all but `info`. Returns whether that is 0.
  bool run(Auxiliary routine, Precision precision,
           std::span<const AuxiliaryArgument> arguments) const;

  /// Returns whether integers have 64 bits, by making one small, valid call of `routine`.
  bool probe_ilp64(Routine routine) const;

 private:
  void* get_function(Routine routine) const;

  static constexpr std::array auxiliary_names{"steqr", "stev",  "stevr", "stevx",
                                              "bdsdc", "lalsd", "gebal", "gebak"};

  Convention convention_ = Convention::fortran;
  std::array<void*, routine_count> functions_{};
  std::array<std::array<void*, 4>, auxiliary_names.size()> auxiliary_functions_{};
};

}  // namespace offramp
