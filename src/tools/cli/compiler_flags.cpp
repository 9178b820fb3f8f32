#include "tools/cli/compiler_flags.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <sstream>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/socket.hpp"
#include "base/text.hpp"
#include "job/settings.hpp"
#include "tools/cli/pragma_search.hpp"

namespace offramp {
namespace {

using Arguments = std::vector<std::string>;

/// The plugin serves the major version of GCC that has built it, and this file.
constexpr int plugin_gcc_version = __GNUC__;

/// Returns the first line of the command's output, or "" on failure.
std::string read_first_line(Arguments command, const std::string& last_argument) try {
  command.push_back(last_argument);
  auto [local, peer] = Socket::create_pair();
  const Process process{{.arguments = command, .descriptors = {-1, peer.get_fd(), -1}}};
  peer = {};
  std::array<char, 4096> text{};
  if (::read(local.get_fd(), text.data(), text.size() - 1) < 0) return "";
  return std::string{text.data(), std::ranges::find(text, '\n')}.c_str();  // NOLINT(*-cstr)
} catch (const Error&) {
  return "";
}

bool has_any(const Arguments& arguments, std::initializer_list<std::string_view> options) {
  return std::ranges::find_first_of(arguments, options) != arguments.end();
}

bool any_starts_with(const Arguments& arguments, std::string_view prefix) {
  return std::ranges::any_of(
      arguments, [&](const std::string& argument) { return argument.starts_with(prefix); });
}

/// Build systems also run a compiler only to query it; adding libraries would force a link.
bool is_link_command(const Arguments& arguments) {
  if (has_any(arguments, {"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "-r"})) return false;
  constexpr auto options_with_value =
      std::to_array<std::string_view>({"-o", "-x", "-I", "-L", "-D", "-U", "-J", "-B", "-isystem",
                                       "-include", "-MF", "-MT", "-Xlinker"});
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const bool is_header = arguments[i].ends_with(".h") || arguments[i].ends_with(".hpp") ||
                           arguments[i].ends_with(".hxx");
    if ((!arguments[i].starts_with('-') && !is_header) || arguments[i] == "-") return true;
    if (std::ranges::contains(options_with_value, arguments[i])) ++i;
  }
  return false;
}

/// CUDA 13 dropped GCC's default architectures. Newer GPUs also run sm_75 code.
Arguments get_architecture_flags(const Arguments& arguments) {
  const bool is_explicit = std::ranges::any_of(arguments, [](const std::string& argument) {
    return argument.starts_with("-foffload") && argument.contains("=sm_");
  });
  const std::string capability =
      read_first_line({"nvidia-smi", "--query-gpu=compute_cap"}, "--format=csv,noheader");
  const bool is_older =
      parse_leading_integer(capability, 99) < 7 || capability == "7.0" || capability == "7.2";
  if (is_explicit || is_older) return {};
  return {"-foffload-options=nvptx-none=-misa=sm_75"};
}

Arguments get_gpu_flags(Language language, const Arguments& arguments) {
  const bool is_explicit = any_starts_with(arguments, "-foffload=");
  const auto has_gpu_and_compiler = [&] {
    return find_default_device().get_backend().is_surveyed &&
           read_first_line(get_compiler(language), "-print-prog-name=accel/nvptx-none/mkoffload")
               .starts_with('/');
  };
  if (is_explicit ? !any_starts_with(arguments, "-foffload=nvptx") : !has_gpu_and_compiler()) {
    return is_explicit ? Arguments{} : Arguments{"-foffload=disable"};
  }
  Arguments flags = get_architecture_flags(arguments);
  if (!is_explicit) flags.emplace_back("-foffload=nvptx-none");
  flags.insert(flags.end(), {"-B" + get_private_file("wrappers/gcc/").string(),
                             "-foffload-options=nvptx-none=-lgfortran -lm -latomic"});
  return flags;
}

/// Returns the flags that let the CPU worker run the regions of the host's code, or else mark it.
/// They follow `pragma_flags`.
Arguments get_region_flags(Language language, const PragmaSearch& search,
                           const Arguments& pragma_flags) {
  // Each query costs 2 ms, and this directory's name is the version.
  const std::filesystem::path gcc_directory =
      std::filesystem::path{read_first_line(get_compiler(language), "-print-libgcc-file-name")}
          .parent_path();
  const int version = parse_leading_integer(gcc_directory.filename().string());
  Arguments flags;
  // GCC would fold these to the host's values. gfortran warns about a name that it does not fold.
  if (language != Language::fortran || version >= 15)
    flags = {"-fno-builtin-acc_on_device", "-fno-builtin-omp_is_initial_device"};
  if (version >= 16) {
    flags.insert(flags.end(),
                 {"-fno-builtin-omp_get_num_devices", "-fno-builtin-omp_get_initial_device"});
  }
  // Only a GCC that offloads has crtoffloadbegin.o, and it emits the tables itself.
  const std::string plugin = get_private_file("offramp_tables.so");
  const bool uses_plugin = version == plugin_gcc_version && std::filesystem::exists(plugin) &&
                           !std::filesystem::exists(gcc_directory / "crtoffloadbegin.o");
  if (uses_plugin) flags.push_back("-fplugin=" + plugin);

  const auto add_marker = [&](const char* file) {
    flags.insert(flags.end(), {"-Xassembler", get_private_file(file)});
  };
  if (search.requires_unified_memory) add_marker("wrappers/unified_memory.s");
  if (!search.selects_host_variant) return flags;
  if (uses_plugin && language != Language::fortran) {
    // GCC takes only the last wrapper, so this one runs the translator.
    std::string wrapper = get_private_file("wrappers/offramp-variants");
    if (const auto option = std::ranges::find(pragma_flags, "-wrapper");
        option != pragma_flags.end())
      wrapper += ',' + option[1];
    flags.insert(flags.end(),
                 {"-no-integrated-cpp", "-wrapper", wrapper, "-include",
                  get_private_file("wrappers/variants.h"), "-Wno-implicit-fallthrough"});
  } else {
    add_marker("wrappers/host_variants.s");
  }
  return flags;
}

/// Returns the flags that make GCC run the translator, if the input needs it.
Arguments get_pragma_flags(const Arguments& arguments, const PragmaSearch& search,
                           bool show_translation) {
  if (has_any(arguments, {"-M", "-MM"})) return {};
  for (const std::string& note : search.notes) fmt::print(stderr, "{}\n", note);
  if (has_any(arguments, {"-E"})) {  // so that the output can be translated later
    return search.found_in.empty() ? Arguments{}
                                   : Arguments{"-dD", "-include", "offramp/detail/pragma.h"};
  }
  const bool is_needed = !search.found_in.empty() || show_translation;
  const std::string translator = get_private_file("offramp-translate");
  if (!std::filesystem::exists(translator)) {
    if (!is_needed) return {};
    fail(ErrorCode::unavailable,
         "{} needs the translator for #pragma offload; build Offramp with libclang (Debian: "
         "libclang-22-dev)",
         search.found_in);
  }
  if (!is_needed && !search.is_inconclusive) return {};
  Arguments flags{
      "-no-integrated-cpp", "-wrapper", translator + (show_translation ? ",--show" : ""),
      "-include", "offramp/detail/pragma.h",

      // Preprocessing strips fallthrough comments, and a C block is outlined from its function.
      "-Wno-implicit-fallthrough", "-Wno-unused-local-typedefs"};
  if (show_translation) flags.emplace_back("-fsyntax-only");
  return flags;
}

}  // namespace

Arguments get_compiler(Language language) {
  const auto index = static_cast<std::size_t>(language);
  std::istringstream configured{
      get_environment_value(std::array{"OFFRAMP_CC", "OFFRAMP_CXX", "OFFRAMP_FC"}[index])};
  Arguments command{std::istream_iterator<std::string>{configured}, {}};
  return command.empty() ? Arguments{std::array{"gcc", "g++", "gfortran"}[index]} : command;
}

CompilerFlags get_compiler_flags(Language language, const Arguments& arguments,
                                 bool show_translation) {
  const std::filesystem::path library_directory = get_private_file("").parent_path().parent_path();
  const bool is_fortran = language == Language::fortran;
  CompilerFlags flags{{"-fopenmp", "-fopenacc"}};
  const auto append = [](Arguments& destination, const Arguments& extra) {
    destination.append_range(extra);
  };

  append(flags.after, {"-isystem", library_directory.parent_path() / "include"});
  if (is_fortran && std::filesystem::exists(get_private_file("modules"))) {
    flags.after = {"-I" + get_private_file("modules").string()};
  }
  const PragmaSearch search = search_for_pragmas(arguments);
  const Arguments pragma_flags = get_pragma_flags(arguments, search, show_translation);
  if (!is_fortran) {
    append(flags.before, {"-D__INTEL_OFFLOAD"});
    append(flags.before, pragma_flags);
  }
  append(flags.before, get_region_flags(language, search, pragma_flags));
  if (!is_link_command(arguments) || show_translation) return flags;

  append(flags.before, get_gpu_flags(language, arguments));
  // --gc-sections would drop the table of device globals.
  append(flags.after, {"-Wl,--no-gc-sections"});
  if (has_any(arguments, {"-static", "-static-pie"})) return flags;
  append(flags.after, {"-L" + library_directory.string(), "-Xlinker", "-rpath", "-Xlinker",
                       library_directory, "-Wl,--push-state,--as-needed"});
  if (std::filesystem::exists(library_directory / "libofframp-fortran.a"))
    append(flags.after, {"-lofframp-fortran"});
  append(flags.after, {"-lofframp-pragmas", "-lofframp", "-Wl,--pop-state"});
  return flags;
}

}  // namespace offramp
