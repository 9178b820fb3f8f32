// Loads the engine together with the first intercepted library, and routes calls to it.
#pragma once

#include "frontends/intercept/hook.hpp"
#include "frontends/intercept/loader/elf_object.hpp"
#include "frontends/intercept/loader/timed_call.hpp"

namespace offramp::loader {

/// Null until an intercepted library has been initialized, and if the engine cannot be loaded.
inline constinit std::atomic<const EngineInterface*> engine = nullptr;

/// Returns true if `object` is the program's C library. The engine is loaded through its dlmopen,
/// and so joins the program's namespace and not the auditor's.
bool try_register_c_library(const ElfObject& object);

/// Loads the library at `path` into the program's namespace. Returns its symbol `name`, or null.
void* load_symbol(const char* path, const char* name);

/// Loads the engine and registers `library` during the library's initialization. The thread then
/// already holds the loader lock; acquiring it in an intercepted call could deadlock.
void load_engine_on_init(const ElfObject& library);

/// Returns the minimum work at which a call reaches the engine. Smaller calls go to the host.
std::uint64_t get_min_engine_work();

/// Returns the monotonic clock in nanoseconds. Requires the engine, and thus the C library.
std::uint64_t read_clock();

/// Passes a counted call to the engine if it may be offloaded, and times it. Preserves errno.
Continuation route_call(Hook& hook, Word* frame, std::uint64_t work, const FftCall* plan = nullptr);

/// Whether every rank of this process's MPI job intercepts ScaLAPACK. Does not communicate.
bool are_all_ranks_intercepted();

/// The same as `route_call` for a ScaLAPACK call. It votes exactly once before the call can reach
/// the host, with or without the engine, except under --offload never.
Continuation route_distributed_call(Hook& hook, Word* frame, std::uint64_t work,
                                    const ProcessGrid& grid);

}  // namespace offramp::loader
