// Redirects a library's symbols to the thunks.
#pragma once

#include <array>
#include <atomic>

#include "frontends/intercept/hook.hpp"
#include "frontends/intercept/loader/elf_object.hpp"
#include "frontends/intercept/loader/thunks.h"

/// Each thunk's jump target: a shared entry point, or the original if it only wraps another hook.
extern "C" std::array<std::atomic<void*>, OFFRAMP_THUNK_COUNT> offramp_targets;

namespace offramp::loader {

extern std::array<Hook, OFFRAMP_THUNK_COUNT> hooks asm("offramp_hooks");

/// Returns the hooks that have ever been allocated to offloadable routines.
std::span<Hook> get_used_hooks();

/// Rewrites the symbol table entry of each routine that `object` defines. No relocation has used it
/// yet, so all references and dlsym resolve to the thunk. Returns true if the engine needs
/// `object`.
bool install_hooks(const ElfObject& object);

struct InstalledHook {
  Hook* hook;  ///< null on failure
  void* thunk;
};

/// Adds a hook that belongs to `object` and has no symbol. It takes an `ArrayFftRequest`.
InstalledHook add_array_fft_hook(const ElfObject& object, void* original);

/// Whether `address` is in the code of a library that defines LAPACK or ScaLAPACK routines.
bool is_in_lapack_library(std::uint64_t address);

/// Lets later libraries reuse the hooks of `library`. Until reused, they serve calls during exit.
void release_hooks(const link_map& library);

}  // namespace offramp::loader
