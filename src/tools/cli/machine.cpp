#include "tools/cli/machine.hpp"

#include <map>
#include <set>

#include "base/error.hpp"
#include "base/process.hpp"
#include "device/proxy/local_device.hpp"
#include "runtime/budget.hpp"

namespace offramp {
namespace {

Json describe_pool(const MemoryUsageTable& memory_usage, const PoolState& pool) {
  std::map<int, std::uint64_t> bytes_by_pid;
  memory_usage.for_each([&](const MemoryUsageEntry& entry, int pid) {
    if (entry.pool.view() == pool.name.view() && entry.reserved_bytes > 0)
      bytes_by_pid[pid] += entry.reserved_bytes;
  });
  Json holders = Json::array();
  for (const auto& [pid, bytes] : bytes_by_pid) {
    holders.push_back({{"pid", pid}, {"program", read_process_status(pid).name}, {"bytes", bytes}});
  }
  return {{"name", pool.name.view()},
          {"total_bytes", pool.total_bytes},
          {"available_bytes", pool.available_bytes},
          {"safe_bytes", pool.safe_bytes},
          {"cgroup", pool.limiting_cgroup.empty() ? Json() : Json(pool.limiting_cgroup)},
          {"devices", Json::array()},
          {"holders", holders}};
}

}  // namespace

Json describe_machine() {
  const MemoryUsageTable memory_usage;
  Json devices = Json::array();
  Json unavailable = Json::array();
  Json pools = Json::array({describe_pool(memory_usage, read_host_pool(memory_usage))});
  std::set<std::string> identities;
  const auto try_add_device = [&](DeviceName name) {
    try {
      const auto device = open_local_device(name);
      // A GPU that both CUDA and OpenCL list is one device.
      if (!identities.emplace(device->get_info().identity.view()).second) return true;
      const PoolState pool = read_pool(memory_usage, *device, MemorySpace::device);
      const bool is_host = pool.name.view() == host_pool.view();
      if (!is_host) pools.push_back(describe_pool(memory_usage, pool));
      (is_host ? pools.front() : pools.back())["devices"].push_back(name.to_string());
      devices.push_back({{"name", name.to_string()},
                         {"description", device->get_info().description.view()},
                         {"default", name == find_default_device()},
                         {"pool", pool.name.view()},
                         {"total_bytes", pool.total_bytes},
                         {"available_bytes", pool.available_bytes},
                         {"safe_bytes", pool.safe_bytes}});
      return true;
    } catch (const Error& error) {
      // An absent GPU with an ordinal above 0 only ends the enumeration.
      const bool is_absent = error.get_code() == ErrorCode::unavailable;
      if (name.ordinal == 0 || !is_absent) {
        unavailable.push_back({{"name", name.to_string()}, {"reason", error.what()}});
      }
      return !is_absent;
    }
  };
  for (std::uint8_t index = 0; const Backend& backend : get_backends()) {
    const int max_count = backend.shares_host ? 1 : max_devices;
    for (int ordinal = 0; ordinal < max_count && try_add_device({index, ordinal});) ++ordinal;
    ++index;
  }
  return {{"devices", devices}, {"unavailable", unavailable}, {"pools", pools}};
}

}  // namespace offramp
