#include "tools/cli/intel_options.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <optional>
#include <ranges>
#include <span>
#include <sstream>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "tools/cli/pragma_search.hpp"

namespace offramp {
namespace {

using Arguments = std::vector<std::string>;

struct IntelOption {
  enum class Action : std::uint8_t { replace, reject, link_mkl };

  std::string_view patterns;   ///< globs for `option` or `option=value`, without the prefix `q`
  std::string_view text = "";  ///< GCC's options, the cause of the error, or MKL's threading layer
  Action action = Action::replace;
};

// The first match applies.
constexpr auto intel_options = std::to_array<IntelOption>({
    {"-openmp", "-fopenmp"},
    {"-no-openmp -openmp-stubs", "-fno-openmp"},
    {"-offload -offload=mandatory",
     "-UOFFRAMP_INTEL_OFFLOAD -DOFFRAMP_INTEL_OFFLOAD=mandatory -D__INTEL_OFFLOAD"},
    {"-offload=optional",
     "-UOFFRAMP_INTEL_OFFLOAD -DOFFRAMP_INTEL_OFFLOAD=optional -D__INTEL_OFFLOAD"},
    {"-offload=none -no-offload",
     "-UOFFRAMP_INTEL_OFFLOAD -DOFFRAMP_INTEL_OFFLOAD=none -U__INTEL_OFFLOAD"},
    {"-offload-attribute-target=mic", "-DOFFRAMP_INTEL_ATTRIBUTE_TARGET"},
    {"-offload-option,*[,[:space:]\"]-[DU]*",
     "the host and the worker run the same code, so a macro cannot differ between them; call "
     "_Offload_get_device_number() instead",
     IntelOption::Action::reject},
    {"-offload-option,* -offload-arch=* -offload-build"},
    {"-offload=* -offload-attribute-target*",
     "expected -qoffload=none, -qoffload=optional, -qoffload=mandatory or "
     "-qoffload-attribute-target=mic",
     IntelOption::Action::reject},
    {"-mmic",
     "it builds a native program for the Xeon Phi (Knights Corner), whose instructions no current "
     "CPU has; remove it to build for this machine",
     IntelOption::Action::reject},

    {"-mkl -mkl=parallel", "gnu_thread", IntelOption::Action::link_mkl},
    {"-mkl=sequential", "sequential", IntelOption::Action::link_mkl},
    {"-mkl=*", "expected -mkl=parallel or -mkl=sequential; name other libraries with -l",
     IntelOption::Action::reject},

    {"-x[Hh]ost -xHOST", "-march=native"},
    {"-xSSE2 -xsse2", "-msse2"},
    {"-xSSE3 -xsse3", "-msse3"},
    {"-xSSSE3 -xssse3", "-mssse3"},
    {"-xSSE4.1 -xsse4.1", "-msse4.1"},
    {"-xSSE4.2 -xsse4.2", "-msse4.2"},
    {"-xAVX -xavx", "-march=sandybridge"},
    {"-xCORE-AVX-I -xcore-avx-i", "-march=ivybridge"},
    {"-xCORE-AVX2 -xcore-avx2", "-march=haswell"},
    {"-xCORE-AVX512 -xcore-avx512 -xCOMMON-AVX512 -xcommon-avx512", "-march=skylake-avx512"},
    {"-xMIC?AVX512 -xmic?avx512",
     "it selects the instructions of the Xeon Phi (Knights Landing), which GCC no longer "
     "generates; use -xHost",
     IntelOption::Action::reject},

    {"-fast", "-O3 -march=native"},
    {"-restrict", "-Drestrict=__restrict"},
    {"-ansi-alias", "-fstrict-aliasing"},
    {"-no-ansi-alias", "-fno-strict-aliasing"},
    {"-no-vec", "-fno-tree-vectorize"},
    {"-no-fma -fp-model=consistent", "-ffp-contract=off"},
    {"-fp-model=strict", "-ffp-contract=off -frounding-math"},
    {"-fp-model=precise -fp-model=source -fp-model=fast* -fp-model=*except"},
    {"-fp-model*", "expected precise, source, strict, consistent, except or fast",
     IntelOption::Action::reject},
    {"-debug=none"},
    {"-debug -debug=*", "-g"},
    {"-w0", "-w"},
    {"-c99", "-std=gnu99"},
    {"-tbb", "-ltbb"},

    // These select reports, diagnostics or optimizations, and omitting them loses no accuracy.
    {"-openmp-* -no-openmp-* -opt-* -no-opt-* -vec -vec-* -simd -no-simd -parallel -par-* -ax*"},
    {"-ip -ipo -ipo[0-9-]* -no-ip -no-ipo -inline-* -no-inline-* -unroll -unroll[0-9=-]* -align"},
    {"-fno-alias -fno-fnalias -fimf-* -fma -ftz -no-ftz -prec-* -no-prec-* -fp-speculation*"},
    {"-diag-* -w[1-5] -w[dew][0-9]* -Wcheck -Wremarks -Wbrief -traceback -watch* -guide*"},
    {"-fsource-asm -fcode-asm -mP[23]OPT_* -mGLOB_* -mCG_* -intel-extensions"},
    {"-scalar-rep -no-scalar-rep -ansi-alias-check -fast-transcendentals -no-fast-transcendentals"},
    {"-static-intel -shared-intel -i-static -i-dynamic -cxxlib -no-restrict -noalign -sox -mp1"},
});

// GCC's users may name these libraries too, so they do not identify an Intel command line.
constexpr auto intel_libraries = std::to_array<IntelOption>({
    {"-liomp5", "-fopenmp"},
    {"-lmkl_intel_thread", "-lmkl_gnu_thread"},
    {"-limf -lsvml -lirc -lintlc -loffload"},
});

Arguments split_at_spaces(std::string_view text) {
  return text | std::views::split(' ') | std::ranges::to<Arguments>();
}

bool matches_any_glob(const std::string& argument, std::string_view patterns) {
  return std::ranges::any_of(split_at_spaces(patterns), [&](const std::string& pattern) {
    return ::fnmatch(pattern.c_str(), argument.c_str(), 0) == 0;
  });
}

bool has_matching_argument(const Arguments& arguments, std::string_view patterns) {
  return std::ranges::any_of(
      arguments, [&](const std::string& argument) { return matches_any_glob(argument, patterns); });
}

const IntelOption* find_intel_option(std::span<const IntelOption> table, const std::string& name) {
  if (!name.starts_with('-')) return nullptr;
  const auto found = std::ranges::find_if(
      table, [&](const IntelOption& option) { return matches_any_glob(name, option.patterns); });
  return found != table.end() ? &*found : nullptr;
}

/// Most of these options take an optional value, which unlike an input file has no dot or slash.
bool is_separate_value(const std::string& option, const std::string& next) {
  if (option == "-opt-report-file") return true;
  return matches_any_glob(option, "-fp-* -debug -diag-* -opt-* -*-report -watch") &&
         !next.starts_with('-') && next.find_first_of("./@") == std::string::npos;
}

struct TranslatedOptions {
  Arguments arguments;
  bool has_intel_option = false;
  std::optional<std::string> mkl_threading_layer;
};

TranslatedOptions replace_intel_options(const Arguments& arguments) {
  TranslatedOptions result;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    std::string written = arguments[i];
    if (matches_any_glob(written, "-o -Xlinker -Xassembler -Xpreprocessor") &&
        i + 1 < arguments.size()) {
      result.arguments.insert(result.arguments.end(), {written, arguments[++i]});
      continue;
    }
    std::string name = written.starts_with("-q") ? '-' + written.substr(2) : written;
    if (i + 1 < arguments.size() && is_separate_value(name, arguments[i + 1]) &&
        find_intel_option(intel_options, name) != nullptr) {
      name += '=' + arguments[++i];
      written += ' ' + arguments[i];
    }
    const IntelOption* option = find_intel_option(intel_options, name);
    result.has_intel_option |= option != nullptr;
    if (option == nullptr) {
      result.arguments.push_back(written);
    } else if (option->action == IntelOption::Action::reject) {
      fail(ErrorCode::bad_argument, "Intel's option '{}' is not supported: {}", written,
           option->text);
    } else if (option->action == IntelOption::Action::link_mkl) {
      result.mkl_threading_layer = option->text;
    } else {
      result.arguments.append_range(split_at_spaces(option->text));
    }
  }
  return result;
}

bool is_translated_object(const std::string& argument) {
  return argument.ends_with(".o") && (std::ostringstream{} << std::ifstream{argument}.rdbuf())
                                         .view()
                                         .contains("offramp_register_functions");
}

std::filesystem::path get_intel_header_directory() {
  return get_private_file("../../include/offramp/intel").lexically_normal();
}

/// Returns the options that the user's override.
Arguments get_intel_defaults(Language language, const TranslatedOptions& options) {
  const auto has = [&](std::string_view patterns) {
    return has_matching_argument(options.arguments, patterns);
  };
  Arguments defaults{"-isystem", get_intel_header_directory()};
  const bool is_cxx = language == Language::cxx || has("*.cpp *.cc *.cxx *.C c++ -xc++");
  if (!is_cxx) defaults.append_range(Arguments{"-std=gnu17", "-fcommon"});
  if (!is_cxx && !has("-Werror -pedantic-errors")) {  // errors since GCC 14
    defaults.append_range(split_at_spaces(
        "-Wno-error=implicit-int -Wno-error=implicit-function-declaration "
        "-Wno-error=int-conversion -Wno-error=incompatible-pointer-types -Wno-return-mismatch"));
  }
  if (!options.has_intel_option) return defaults;
  defaults.emplace_back("-DOFFRAMP_INTEL_OPTIONS");
  if (is_cxx) defaults.append_range(Arguments{"-std=gnu++14", "-fpermissive", "-Wno-narrowing"});
  if (!has("-g -g[1-3] -ggdb*")) defaults.emplace_back("-O2");
  return defaults;
}

/// Without MKL, a small mkl.h over the system's CBLAS takes its place.
Arguments get_mkl_flags(const std::string& threading_layer, bool is_link) {
  const std::filesystem::path root = get_environment_value("MKLROOT");
  const std::filesystem::path headers = root.empty() ? "/usr/include/mkl" : root / "include";
  if (!std::filesystem::exists(headers / "mkl.h")) {
    if (!root.empty()) {
      fail(ErrorCode::bad_argument, "-mkl needs {}; correct MKLROOT, or unset it to use CBLAS",
           (headers / "mkl.h").string());
    }
    if (is_link) log_message("note: MKLROOT is not set, so -mkl provides only CBLAS, from -lblas");
    return {"-idirafter", get_intel_header_directory() / "cblas_mkl", "-lblas"};
  }
  Arguments flags{"-isystem", headers};
  if (!root.empty()) {
    const std::string libraries = std::filesystem::absolute(
        root / (std::filesystem::exists(root / "lib/intel64") ? "lib/intel64" : "lib"));
    flags.append_range(Arguments{"-L" + libraries, "-Xlinker", "-rpath", "-Xlinker", libraries});
  }
  // MKL's layers do not declare their dependencies on each other.
  flags.append_range(Arguments{"-Wl,--push-state,--no-as-needed", "-lmkl_intel_lp64",
                               "-lmkl_" + threading_layer, "-lmkl_core", "-lgomp",
                               "-Wl,--pop-state"});
  return flags;
}

}  // namespace

Arguments translate_intel_options(Language language, const Arguments& arguments) {
  if (language == Language::fortran) return arguments;
  const TranslatedOptions options = replace_intel_options(arguments);
  if (!options.has_intel_option && search_for_pragmas(arguments).found_in.empty() &&
      std::ranges::none_of(arguments, is_translated_object)) {
    return arguments;
  }
  Arguments result = get_intel_defaults(language, options);
  for (const std::string& argument : options.arguments) {
    const IntelOption* library = find_intel_option(intel_libraries, argument);
    result.append_range(library != nullptr ? split_at_spaces(library->text) : Arguments{argument});
  }
  // GCC ignores libraries if it only compiles, but they would make a query such as -v link.
  if (!has_matching_argument(arguments, "[!-]*") || has_matching_argument(arguments, "-r"))
    return result;
  if (options.mkl_threading_layer) {
    result.append_range(get_mkl_flags(*options.mkl_threading_layer,
                                      !has_matching_argument(arguments, "-[cSEM] -MM")));
  }
  result.append_range(Arguments{"-Wl,--push-state,--as-needed", "-lm"});
  if (language == Language::c && !has_matching_argument(arguments, "-static*"))
    result.emplace_back("-l:libstdc++.so.6");
  result.emplace_back("-Wl,--pop-state");
  return result;
}

}  // namespace offramp
