// A stack for the engine's work, because the calling thread's may have as little as 16 KiB.
#pragma once

namespace offramp {

/// Calls `function(argument)`, which must not throw. False if no stack can be mapped.
bool run_on_engine_stack(void (*function)(void*), void* argument);

/// Allocates this thread's state, which for the first thread takes a lock of the dynamic loader.
void allocate_thread_state();

}  // namespace offramp
