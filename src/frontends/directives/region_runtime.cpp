#include "frontends/directives/region_runtime.hpp"

#include "base/text.hpp"

namespace offramp::directives {

RegionRuntime::RegionRuntime(const gcc::BindRequest& request)
    : libgomp{request},
      is_mandatory{normalize_text(get_environment_value("OMP_TARGET_OFFLOAD")) == "mandatory"},
      libraries{*request.load_count} {
  for (std::string& name : split_list(get_environment_value(gcc::workers_variable)))
    devices_.emplace_back(std::move(name));
  libraries.refresh();
}

TargetDevice& RegionRuntime::get_device(int number) {
  DeviceSlot& slot = devices_[number];
  if (TargetDevice* device = slot.device) return *device;
  const std::lock_guard lock{slot.mutex};
  if (slot.device == nullptr)
    slot.device = new TargetDevice{slot.name, libgomp, libraries, number, get_device_count()};
  return *slot.device;
}

}  // namespace offramp::directives
