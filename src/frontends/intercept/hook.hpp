// The interface between the loader module and the engine. Needs no libc.
#pragma once

#include <link.h>
#include <ucontext.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <span>

#include "calls/fft_call.hpp"
#include "calls/frame.hpp"
#include "frontends/intercept/vote.hpp"
#include "job/state.hpp"

namespace offramp {

/// One intercepted symbol of one library.
struct alignas(64) Hook {
  void* original;
  /// Calls with less work go straight to `original`. It is 0 until the hook has been probed.
  std::atomic<std::uint64_t> min_work;
  /// Frame words that hold four sizes. The work is the first two times the larger of the others.
  std::array<std::uint8_t, 4> size_words;
  bool sizes_by_value : 1;
  bool is_distributed : 1;  ///< the symbol is ScaLAPACK's form of `routine`
  std::atomic<bool> is_probed;
  std::uint8_t mangling_index;  ///< index in `mangling_table`, or for FFTW in `fftw_manglings`
  std::uint8_t table_row;       ///< in `fftw_table`, or a `ScalapackRoutine`'s index
  std::uint8_t counter_index;   ///< `routine.get_index()`, for the thunk
  Routine routine;
  std::uint8_t lwork_word;                  ///< the frame word of `lwork`, or else `size_words[1]`
  std::atomic<std::int32_t> timing_credit;  ///< in nanoseconds; see `max_timing_credit`
  std::atomic<const void*> library;         ///< null while the hook is free
  std::atomic<void*> engine_data;
  /// The symbol of a routine that cannot be offloaded, or null. Such a hook only times calls.
  const char* other_symbol;
  std::atomic<Counter*> other_counter;

  ScalapackRoutine get_scalapack_routine() const { return {table_row}; }
  std::size_t get_counter_index() const {
    return is_distributed ? get_scalapack_routine().get_counter_index() : routine.get_index();
  }
};

/// Minimum m*n*k (FFT: points) at which a GPU can outperform an optimized host library. At
/// level 2, k is the larger of m and n.
constexpr std::uint64_t get_min_gpu_work(Routine routine) {
  if (routine.is_level2()) return 1 << 30;
  return routine == fft_routine ? 1 << 17 : 1 << 21;
}

/// Minimum work at which any device can outperform any library. Calls from here up to
/// `get_min_gpu_work` are medium-size.
inline constexpr std::uint64_t min_considered_work = 1 << 15;

struct Interception {
  Hook& hook;
  Word* frame;
  std::uint64_t work;   ///< as in RoutineProfile
  const FftCall* plan;  ///< for an FFT, with the arrays of this execution
  std::span<Hook> all_hooks;
  JobState& job;
  std::uint64_t process_number;  ///< a number that changes with every fork
  GridVote* vote = nullptr;      ///< for a ScaLAPACK call
};

/// What the engine did with a call.
struct CallResult {
  Outcome outcome = to_outcome(SkipReason::too_small);
  bool is_complete = false;  ///< otherwise the arguments are unmodified, and the host must run it
  /// Under --offload never, the share of its host time that the GPU's plan would still spend there.
  std::uint16_t host_permille = 0;
  std::uint64_t device_nanoseconds = 0;  ///< under --offload never, an estimate
  std::uint64_t link_bytes = 0;          ///< under --offload never, if placement considered it
};

/// A call that the host is about to run, or is running, in a stack frame of the engine.
struct HostFrame {
  const Word*
      return_slot;  ///< the location of the caller's return address; null if there is no call
  Word return_address;
  void* function;
  std::uint64_t stack_word_count;  ///< even
  void (*on_return)(HostFrame&);
};

/// The one symbol that the engine library exports.
struct EngineInterface {
  /// Resolves all symbols that calls into `library` need. The caller holds the loader lock.
  void (*add_library)(const link_map& library, std::span<Hook> all_hooks, JobState& job) noexcept;

  /// Offloads the call if placement says so, and counts its outcome. For a ScaLAPACK call, the
  /// caller counts it, and casts the first vote if the engine has not.
  CallResult (*route)(const Interception& interception) noexcept;

  /// Whether the other ranks of this process's MPI job will vote too, or nothing after a failure.
  std::optional<bool> (*are_all_ranks_intercepted)(const JobSettings& settings) noexcept;

  /// Ends write tracking in this process, which has `process_number`.
  void (*stop_tracking)(std::uint64_t process_number) noexcept;

  /// See host_frame.hpp.
  void (*call_in_frame)();

  /// Returns the context of the innermost signal that this thread is handling, or null.
  ucontext_t* (*find_signal_context)(const Elf64_Ehdr& caller_module) noexcept;
};
inline constexpr const char* engine_interface_name = "offramp_engine_interface";

}  // namespace offramp
