// The stack frame in which a host call runs if the loader module must see it return.
#pragma once

/// The thunk jumps here with the caller's arguments, and a `HostFrame` in r11. It is in the engine
/// because Octave's xerbla throws through it, and some unwinders cannot find the loader module.
extern "C" void offramp_call_in_frame();
