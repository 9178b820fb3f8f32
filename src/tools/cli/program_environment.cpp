#include "tools/cli/program_environment.hpp"

#include <gnu/libc-version.h>
#include <unistd.h>

#include <cstring>
#include <sstream>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "frontends/intercept/static_tls_tunable.hpp"
#include "job/regions.hpp"
#include "job/request.hpp"

namespace offramp {
namespace {

constexpr std::string_view loader_module = "libofframp-loader.so";

std::string build_audit_list() {
  std::string list = get_private_file(loader_module);
  if (list.contains(':')) {
    fail(ErrorCode::unavailable,
         "LD_AUDIT cannot contain the path '{}', because it has a colon; move Offramp", list);
  }
  if (::access(list.c_str(), R_OK) != 0) fail_errno("read " + list);
  std::istringstream others{get_environment_value("LD_AUDIT")};
  for (std::string other; std::getline(others, other, ':');) {
    // In a nested job, the inner loader module replaces the outer one.
    if (!other.empty() && !other.ends_with(loader_module)) list += ':' + other;
  }
  return list;
}

std::string build_tunables() {
  std::string inherited = get_environment_value(std::string{loader::tunables_variable}.c_str());
  if (loader::parse_static_tls_bytes(inherited) >= loader::min_static_tls_bytes) return inherited;
  return fmt::format("{}{}{}{}", inherited, inherited.empty() ? "" : ":",
                     loader::static_tls_tunable, loader::min_static_tls_bytes);
}

}  // namespace

std::vector<std::string> build_program_environment(const JobSettings& settings) {
  std::vector<std::string> variables = get_current_environment();
  const auto set_variable = [&](std::string_view name, std::string_view value) {
    const std::string prefix = fmt::format("{}=", name);
    std::erase_if(variables, [&](const std::string& entry) { return entry.starts_with(prefix); });
    variables.push_back(fmt::format("{}{}", prefix, value));
  };
  std::erase_if(variables, [](const std::string& entry) {
    return entry.starts_with(program_prefix_variable) || entry.starts_with(default_device_variable);
  });
  set_variable(job_variable, settings.socket_name.view());
  for (const std::string_view variable : get_region_variables(settings)) {
    set_variable(variable.substr(0, variable.find('=')), variable.substr(variable.find('=') + 1));
  }
  set_variable("LD_AUDIT", build_audit_list());
  set_variable(loader::tunables_variable, build_tunables());
  // Older loaders send every lazily bound call down a slow path once there is any auditor.
  if (::strverscmp(::gnu_get_libc_version(), "2.35") < 0) set_variable("LD_BIND_NOW", "1");
  return variables;
}

}  // namespace offramp
