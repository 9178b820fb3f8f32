#include "frontends/pragmas/runtime/environment.hpp"

#include <algorithm>
#include <cstdlib>
#include <ranges>

#include "base/gcc_offloading.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "frontends/pragmas/runtime/usage_error.hpp"

namespace offramp::pragmas {
namespace {

std::vector<int> read_worker_ordinals() {
  std::vector<int> ordinals;
  if (const char* list = std::getenv("OFFLOAD_DEVICES")) {
    for (const std::string& item : split_list(list)) {
      if (item.find_first_not_of("0123456789") != std::string::npos) {
        throw UsageError{
            "invalid OFFLOAD_DEVICES item '{}'; expected a list of numbers, such as 0,1", item};
      }
      ordinals.push_back(parse_integer("OFFLOAD_DEVICES", item, 0));
    }
    return ordinals;
  }
  const std::string job_workers = get_environment_value(gcc::workers_variable);
  for (const std::string& name :
       split_list(job_workers.empty() ? get_environment_value("OFFRAMP_DEVICE") : job_workers)) {
    const std::size_t colon = name.find(':');
    if (normalize_text(name.substr(0, colon)) != "cpu") continue;
    ordinals.push_back(colon == std::string::npos
                           ? 0
                           : parse_integer("OFFRAMP_DEVICE", name.substr(colon + 1), 0));
  }
  return ordinals.empty() ? std::vector{0} : ordinals;
}

/// PREFIX_NAME=value and PREFIX_3_NAME=value give NAME=value; PREFIX_VAR=a=1|b=2 gives several.
std::vector<std::string> select_variables(const std::string& prefix, int number) {
  std::vector<std::string> selected;
  const auto add_if_matching = [&](const std::string& start, std::string_view variable) {
    if (!variable.starts_with(start)) return;
    variable.remove_prefix(start.size());
    if (variable.starts_with("VAR=") || variable.starts_with("ENV=")) {
      for (const auto assignment : std::views::split(variable.substr(4), '|'))
        selected.emplace_back(assignment.begin(), assignment.end());
    } else if (!variable.starts_with("LD_") && parse_leading_integer(variable, -1) < 0) {
      selected.emplace_back(variable);
    }
  };
  const std::vector<std::string> environment = get_current_environment();
  for (const std::string& variable : environment)
    add_if_matching(fmt::format("{}_{}_", prefix, number), variable);
  for (const std::string& variable : environment) add_if_matching(prefix + '_', variable);
  return selected;
}

}  // namespace

const std::vector<int>& get_worker_ordinals() {
  static const auto& ordinals = *new std::vector{read_worker_ordinals()};
  return ordinals;
}

Device open_device(int number) {
  const int worker = get_worker_ordinals()[number];
  std::string prefix = get_environment_value("MIC_ENV_PREFIX");
  std::erase_if(prefix, [](unsigned char character) { return character <= ' '; });
  if (prefix.empty()) return device(fmt::format("cpu:{}", worker));
  if (prefix.ends_with('_')) prefix.pop_back();
  const std::vector<std::string> variables = select_variables(prefix, worker);
  offramp_device handle = 0;
  check(offramp_open_worker(worker, make_exec_array(variables).data(), &handle));
  return Device{handle};
}

}  // namespace offramp::pragmas
