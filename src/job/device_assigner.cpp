#include "job/device_assigner.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace offramp {

// A driver that is still starting cannot be interrupted, and the job must not wait for it.
DeviceAssigner::~DeviceAssigner() {
  if (survey_) survey_->detach();
}

int DeviceAssigner::start_survey() {
  if (gpus_) return -1;
  if (!survey_) {
    auto [local, peer] = Socket::create_pair();
    survey_.emplace(SpawnOptions{.arguments = {get_private_file("offramp-survey")},
                                 .descriptors = {-1, peer.get_fd(), -1}});
    survey_socket_ = std::move(local);
  }
  return survey_socket_.get_fd();
}

const std::vector<GpuAffinity>& DeviceAssigner::get_gpus() {
  if (start_survey() < 0) return *gpus_;
  gpus_.emplace();
  while (survey_socket_.is_readable(std::chrono::minutes{1})) {
    const auto gpu = survey_socket_.receive<GpuAffinity>();
    if (!gpu) break;
    gpus_->push_back(gpu->message);
  }
  survey_.reset();
  survey_socket_ = {};
  return *gpus_;
}

CpuAllocation DeviceAssigner::get_near_cores(int ordinal) {
  CpuAllocation cores{get_gpus().at(ordinal).local_cores, 1};
  if (CPU_COUNT(&cores.mask) > 0) return cores;
  for (int core = 0; core < CPU_SETSIZE; ++core)
    CPU_SET(core, &cores.mask);  // the kernel applies the cgroup's cpuset
  return cores;
}

bool DeviceAssigner::are_interchangeable(std::span<const DeviceName> devices) {
  return devices.size() == 1 || std::ranges::all_of(devices, [&](DeviceName name) {
           if (name.backend_index != devices.front().backend_index) return false;
           if (!name.get_backend().is_surveyed) return name.get_backend().shares_host;
           return name.ordinal < std::ssize(get_gpus()) &&
                  get_gpus()[name.ordinal].info.description.view() ==
                      get_gpus()[devices.front().ordinal].info.description.view();
         });
}

DeviceMask DeviceAssigner::assign_devices(const JobSettings& settings, const MpiRankInfo& rank_info,
                                          const CpuAllocation& cores) {
  const std::span devices = settings.get_devices();
  const auto rank_count = static_cast<std::size_t>(std::max(rank_info.local_rank_count, 1));
  const auto rank = static_cast<std::size_t>(rank_info.local_rank);
  if (!settings.uses_any_gpu && rank_count < devices.size()) {
    // Each rank gets the same device count, or ranks would partition the same call differently.
    const std::size_t devices_per_rank = devices.size() / rank_count;
    return ((1U << devices_per_rank) - 1)
           << (rank * devices_per_rank % (rank_count * devices_per_rank));
  }

  // Claim order is a race, so it may only choose among devices with bit-identical results.
  const std::pair key{rank_info.job_id, rank_info.local_rank};
  if (!slots_.contains(key) && devices.size() > 1 && devices.front().get_backend().is_surveyed &&
      are_interchangeable(devices)) {
    if (auto slot = claim_slot(devices, rank_info, cores)) slots_.emplace(key, std::move(*slot));
  }
  return 1U << (slots_.contains(key) ? slots_.at(key).index : rank % devices.size());
}

// A slot is an abstract socket name: it needs no common parent process, and is released at exit.
std::optional<DeviceAssigner::DeviceSlot> DeviceAssigner::claim_slot(
    std::span<const DeviceName> devices, const MpiRankInfo& rank_info, const CpuAllocation& cores) {
  const auto device_count = static_cast<int>(devices.size());
  const int slots_per_device = rank_info.local_rank_count / device_count;
  const auto is_near = [&](std::size_t index) {
    cpu_set_t shared_cores;
    CPU_AND(&shared_cores, &cores.mask, &get_gpus()[devices[index].ordinal].local_cores);
    return CPU_COUNT(&shared_cores) > 0;
  };
  for (const auto& [first, end] :
       {std::pair{0, slots_per_device}, {slots_per_device, slots_per_device + 1}}) {
    for (const bool near : {true, false}) {
      for (int attempt = first * device_count; attempt < end * device_count; ++attempt) {
        // Starting at the local rank makes collisions rare and assignments mostly reproducible.
        const auto index =
            static_cast<std::size_t>((rank_info.local_rank + attempt) % device_count);
        if (is_near(index) != near) continue;
        try {
          return DeviceSlot{index, Socket::listen(fmt::format(
                                       "offramp-{}-{:x}-{}-{}", ::geteuid(), rank_info.job_id,
                                       get_gpus()[devices[index].ordinal].info.identity.view(),
                                       attempt / device_count))};
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the slot is in use
        }
      }
    }
  }
  return std::nullopt;
}

}  // namespace offramp
