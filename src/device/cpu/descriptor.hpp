// The registry entry of the cpu backend.
#pragma once

#include "device/backend.hpp"

namespace offramp {
[[gnu::weak]] std::unique_ptr<Device> open_cpu_device(int ordinal, DeviceUsage usage);
}

namespace offramp::cpu {

/// In the order of `HostLibrary::Kind`.
inline constexpr std::array efficiencies{
    EfficiencyTable{
#include "efficiencies/openblas.inc"
    },
    EfficiencyTable{
#include "efficiencies/mkl.inc"
    },
    EfficiencyTable{
#include "efficiencies/reference.inc"
    },
};

inline constexpr Backend backend{.name = "cpu",
                                 .shares_host = true,
                                 .latencies = {35e-6, 0.012},
                                 .efficiencies = efficiencies,
                                 .open_device = open_cpu_device};

}  // namespace offramp::cpu
