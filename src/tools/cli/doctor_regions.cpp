#include "tools/cli/doctor_regions.hpp"

#include <algorithm>
#include <set>

#include "base/elf_file.hpp"
#include "base/region_obstacles.hpp"
#include "base/text.hpp"
#include "job/regions.hpp"

namespace offramp {
namespace {

constexpr const char* rebuild_hint = "build it with 'offramp f2py', 'offramp fc' or 'offramp cc'";

void check_link(Findings& findings, const ElfFile& file) {
  const auto is_libgomp = [](std::string_view name) { return name.starts_with("libgomp"); };
  if (file.imports_symbol("__offload_func_table")) {
    findings.add_failure("link",
                         fmt::format("__offload_func_table is undefined, because the link lacked "
                                     "-fopenacc or -fopenmp; put that in LDFLAGS, or {}",
                                     rebuild_hint));
  } else if (std::ranges::none_of(file.get_dynamic_strings(DT_NEEDED), is_libgomp)) {
    findings.add_failure("link",
                         fmt::format("it calls libgomp but was not linked to it; put -fopenacc or "
                                     "-fopenmp in LDFLAGS, or {}",
                                     rebuild_hint));
  } else if (const auto obstacle = gcc::find_worker_obstacle(file)) {
    const std::string text = "its regions cannot run on the CPU worker: it " + *obstacle;
    gcc::find_host_only_feature(file) ? findings.add_note("link", text)
                                      : findings.add_failure("link", text);
  } else {
    findings.add_pass("link", "its regions can run under 'offramp run --device cpu'");
  }
}

void check_gpu_image(Findings& findings, const ElfFile& file) {
  constexpr int cuda_13_min_sm = 75;
  const std::string_view bytes = file.get_bytes();
  int max_sm = 0;
  for (std::size_t offset = 0;
       (offset = bytes.find(gcc::gpu_image_marker, offset)) != std::string_view::npos;) {
    max_sm = std::max(
        max_sm, parse_leading_integer(bytes.substr(offset += gcc::gpu_image_marker.size(), 3)));
  }
  if (max_sm == 0) {
    findings.add_note(
        "gpu",
        "it contains no GPU code, so without --device cpu its regions run on the host; "
        "install gcc-offload-nvptx and add -foffload=nvptx-none");
  } else if (max_sm < cuda_13_min_sm) {
    findings.add_note("gpu",
                      fmt::format("its GPU code is for sm_{}, which CUDA 13's tools reject; add "
                                  "-foffload-options=nvptx-none=-misa=sm_80, or {}",
                                  max_sm, rebuild_hint));
  } else {
    findings.add_pass("gpu", fmt::format("it contains code for NVIDIA GPUs from sm_{} on", max_sm));
  }
}

// f2py's docstrings give each array's type, as in "x : input rank-1 array('f')".
void check_kinds(Findings& findings, const ElfFile& file) {
  const std::string_view bytes = file.get_bytes();
  std::set<std::string_view> float32_names;
  for (std::size_t offset = 0;
       (offset = bytes.find(" array('f')", offset + 1)) != std::string_view::npos;) {
    const std::string_view line =
        bytes.substr(bytes.find_last_of(std::string_view{"\n\0", 2}, offset) + 1, 64);
    float32_names.insert(line.substr(0, line.find(' ')));
  }
  if (float32_names.empty()) return;
  std::string names;
  for (const std::string_view name : float32_names)
    names += fmt::format("{}{}", names.empty() ? "" : ", ", name);
  findings.add_note("kinds",
                    fmt::format("f2py passes {} as float32. If Fortran has a renamed kind such as "
                                "real(wp) there, that corrupts the heap; 'offramp f2py' maps it",
                                names));
}

}  // namespace

bool check_regions(Findings& findings, const std::string& path, const JobState& state) {
  const ElfFile file{path};
  check_kinds(findings, file);
  if (!gcc::contains_regions(file)) return false;
  check_link(findings, file);
  check_gpu_image(findings, file);
  if (!file.get_bytes().contains(gcc::gpu_image_marker)) return true;
  for (const NameList::Name& runtime : state.regions.runtimes.get_names()) {
    if (const auto cause = find_libgomp_obstacle(std::string{runtime.view()})) {
      findings.add_failure("libgomp", "its GPU code cannot run: " + *cause);
    }
  }
  return true;
}

}  // namespace offramp
