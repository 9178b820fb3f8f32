// A ScaLAPACK library whose calls are intercepted.
#pragma once

#include "frontends/intercept/engine/intercepted_library.hpp"

namespace offramp {

/// It holds no lock and is never freed, like `InterceptedLibrary`.
struct ScalapackLibrary {
  /// Sets the `engine_data` of the ScaLAPACK hooks of `library`, if it has any.
  static void add_library(const link_map& library, std::span<Hook> all_hooks, JobState& job);

  static const ScalapackLibrary& get_for_call(const Interception& interception) {
    return *static_cast<ScalapackLibrary*>(interception.hook.engine_data.load());
  }

  InterceptedLibrary serial;             ///< the LAPACK and BLAS that it links to
  std::array<void*, 4> gemr2d{};         ///< by precision; may be null
  ScalapackLibrary* previous = nullptr;  ///< keeps all reachable, for the program's leak checker
};

/// Implements `EngineInterface::are_all_ranks_intercepted`.
bool has_all_ranks(const JobSettings& settings);

}  // namespace offramp
