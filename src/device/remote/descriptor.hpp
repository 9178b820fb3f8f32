// The registry entry of the remote backend.
#pragma once

#include "device/backend.hpp"

namespace offramp::remote {

inline constexpr Backend backend{
    .name = "remote", .is_remote = true, .latencies = {300e-6, 0.8}, .nominal_link_bytes = 1e9};

}  // namespace offramp::remote
