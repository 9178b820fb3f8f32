// Background threads that do not interfere with the host program.
#pragma once

#include <functional>
#include <thread>

namespace offramp {

/// Starts a named thread that blocks every signal and may use all of the process's cores.
std::jthread start_thread(const char* name, std::function<void()> body);

/// Gives this thread a private, empty descriptor table. Required to open files while the program
/// runs, because it may close any descriptor or rely on the next free number.
void take_private_descriptor_table();

/// Keeps this thread from preempting the thread that wakes it (SCHED_BATCH).
void disable_wakeup_preemption();

}  // namespace offramp
