// Redirects libgomp's offloading entry points to libofframp-regions.
#pragma once

#include <atomic>
#include <cstdint>

#include "frontends/intercept/loader/elf_object.hpp"

namespace offramp::loader {

inline constinit std::atomic<std::uint64_t> library_load_count = 0;

/// Set when a library with regions is loaded.
inline constinit std::atomic<bool> job_has_gpu = false;

/// Set once libofframp-regions has accepted this process's regions.
inline constinit std::atomic<bool> has_replaced_libgomp = false;

/// Each entry point is bound at its first call, so a program that makes none loads nothing.
void install_libgomp_hooks(const ElfObject& libgomp);

}  // namespace offramp::loader
