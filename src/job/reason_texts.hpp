// Maps each reason for running a call on the host to its report key and its description.
#pragma once

#include <array>
#include <string_view>

#include "job/state.hpp"

namespace offramp {

struct ReasonText {
  std::string_view key;
  std::string_view description;
};

/// For each `Outcome` but `offloaded`.
inline constexpr std::array<ReasonText, std::to_underlying(Outcome::offloaded)> reason_texts{{
    {"too_small", "too small to offload"},
    {"skipped", "named in --skip"},
    {"host_is_faster", "the host is as fast, once transfers are counted"},
    {"device_starting", "the saving would not amortize device startup"},
    {"nothing_to_do", "nothing to multiply"},
    {"invalid_arguments", "invalid arguments, left for the library to report"},
    {"output_overlaps_input", "the output overlaps an input"},
    {"rounding_mode", "the rounding mode is not to nearest"},
    {"library_incomplete", "the library lacks a routine for the host's part"},
    {"workspace_query", "workspace queries"},
    {"unsupported", "the device does not support this variant"},
    {"row_major", "row-major calls of MKL's LAPACKE are not offloaded"},
    {"unusual_input", "the input is singular, not finite or extremely scaled"},
    {"graded_input", "the matrix is graded, banded or decoupled, and needs the named algorithm"},
    {"failed_check", "the device's result failed verification, so the host routine ran"},
    {"ranks_must_agree", "ranks must get the same vectors; see --ranks-may-differ"},
    {"ranks_not_intercepted", "some ranks may not run under 'offramp run' with the same options"},
    {"outside_grid", "the rank is outside the process grid"},
    {"unsupported_blacs", "the library's BLACS is missing or has 64-bit integers"},
    {"inside_host_call", "made by a LAPACK or ScaLAPACK routine that runs on the host"},
    {"address_space_limit", "the program may need all of its address space (ulimit -v or -d)"},
    {"no_memory", "not enough device memory"},
    {"no_device", "no working device"},
    {"no_engine", "Offramp's engine could not be loaded into the program"},
    {"offload_never", "--offload never"},
    {"fallbacks", "a device failed, and the host finished"},
}};

}  // namespace offramp
