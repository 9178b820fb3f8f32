// The engine's own use of the stack unwinder.
#pragma once

#include <elf.h>
#include <ucontext.h>

namespace offramp {

/// Implements `EngineInterface::find_signal_context`.
ucontext_t* find_signal_context(const Elf64_Ehdr& caller_module) noexcept;

}  // namespace offramp
