// offramp devices
#include <fmt/core.h>

#include "base/text.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/machine.hpp"

namespace offramp {
namespace {

void print_pool(const Json& pool) {
  std::string users = pool.at("name") == "host" ? "the host" : "";
  for (const std::string device : pool.at("devices")) users += (users.empty() ? "" : ", ") + device;
  fmt::print(
      "\nMemory of {}\n  {} can safely be allocated now, of {}{}\n", users,
      format_bytes(pool.at("safe_bytes")), format_bytes(pool.at("total_bytes")),
      pool.at("cgroup").is_null() ? "" : " in cgroup " + pool.at("cgroup").get<std::string>());
  for (const Json& holder : pool.at("holders")) {
    fmt::print("  {} allocated by Offramp for {} (process {})\n", format_bytes(holder.at("bytes")),
               holder.at("program").get<std::string>(), holder.at("pid").get<int>());
  }
}

void print_listing(const Json& listing) {
  for (const Json& row : listing.at("devices")) {
    fmt::print("{:<8} {}{}\n", row.at("name").get<std::string>(),
               row.at("description").get<std::string>(), row.at("default") ? " (default)" : "");
  }
  for (const Json& row : listing.at("unavailable")) {
    fmt::print("{:<8} not available: {}\n", row.at("name").get<std::string>(),
               row.at("reason").get<std::string>());
  }
  for (const Json& pool : listing.at("pools")) print_pool(pool);
}

}  // namespace

void add_devices_command(CLI::App& app) {
  CLI::App& devices =
      *app.add_subcommand("devices", "List devices, and how much of their memory can be allocated");
  devices.footer("Example:\n  offramp devices --json | jq '.pools[].safe_bytes'");
  const CLI::Option* as_json = devices.add_flag("--json")->description("Print JSON");
  devices.callback([as_json] {
    const Json listing = describe_machine();
    if (*as_json) {
      fmt::print("{}", format_json(listing));
    } else {
      print_listing(listing);
    }
  });
}

}  // namespace offramp
