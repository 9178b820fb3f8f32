#include "tools/cli/pragma_search.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <optional>
#include <set>
#include <sstream>

#include "base/text.hpp"

namespace offramp {
namespace {

namespace fs = std::filesystem;
using Arguments = std::vector<std::string>;

constexpr auto npos = std::string_view::npos;

std::string read_file(const fs::path& path) {
  return (std::ostringstream{} << std::ifstream{path}.rdbuf()).str();
}

std::string_view trim_front(std::string_view text, std::string_view whitespace = " \t\r\n\\") {
  return text.substr(std::min(text.find_first_not_of(whitespace), text.size()));
}

/// Returns the offset of the first occurrence of `words` in sequence, with any whitespace between.
std::size_t find_phrase(std::string_view text, std::initializer_list<std::string_view> words) {
  for (std::size_t offset = text.find(*words.begin()); offset != npos;
       offset = text.find(*words.begin(), offset + 1)) {
    std::string_view remaining = text.substr(offset);
    const auto consume_word = [&](std::string_view word) {
      if (normalize_text(remaining.substr(0, word.size())) != normalize_text(word)) return false;
      remaining = trim_front(remaining.substr(word.size()));
      return true;
    };
    if (std::ranges::all_of(words, consume_word)) return offset;
  }
  return npos;
}

bool has_offload_syntax(std::string_view text) {
  const auto has = [&](std::initializer_list<std::string_view> words) {
    return find_phrase(text, words) != npos;
  };
  return has({"pragma", "offload"}) || has({"offload", "target", "("}) ||
         has({"target", "(", "mic"}) || has({"__declspec", "(", "target"}) ||
         has({"offload_transfer"}) || has({"offload_wait"}) || has({"offload_attribute"}) ||
         has({"_Cilk_shared"}) || has({"_Cilk_offload"}) || has({"_Pragma", "(", "\"", "offload"});
}

bool requires_unified_memory(std::string_view text) {
  constexpr auto clauses = std::to_array<std::string_view>(
      {"unified_shared_memory", "unified_address", "self_maps", "reverse_offload"});
  return text.contains("requires") &&
         std::ranges::any_of(clauses, [&](std::string_view name) { return text.contains(name); });
}

/// Looks for `host` or `nohost` in the list of a `kind` selector.
bool selects_host_variant(std::string_view text) {
  if (!text.contains("variant") && !text.contains("metadirective")) return false;
  for (std::size_t offset = 0; (offset = find_phrase(text, {"kind", "("})) != npos;) {
    text.remove_prefix(offset + 1);
    if (text.substr(0, text.find(')')).contains("host")) return true;
  }
  return false;
}

long get_line_number(std::string_view text, std::size_t offset) {
  return 1 + std::ranges::count(text.substr(0, offset), '\n');
}

bool has_extension(const fs::path& path, std::initializer_list<std::string_view> extensions) {
  return std::ranges::contains(extensions, normalize_text(path.extension().string()));
}

Arguments expand_response_files(const Arguments& arguments) {
  Arguments expanded;
  for (const std::string& argument : arguments) {
    std::ifstream file;
    if (argument.starts_with('@')) file.open(argument.substr(1));
    if (!file.is_open()) expanded.push_back(argument);
    for (std::string word; file >> std::quoted(word);) expanded.push_back(word);
  }
  return expanded;
}

class PragmaScanner {
 public:
  explicit PragmaScanner(const Arguments& arguments) {
    bool has_language = false;
    for (auto word = arguments.begin(); word != arguments.end(); ++word) {
      const auto parse_option = [&](std::string_view option) -> std::optional<std::string> {
        if (!word->starts_with(option)) return std::nullopt;
        return *word != option               ? word->substr(option.size())
               : word + 1 != arguments.end() ? *++word
                                             : "";
      };
      const auto parse_any_option = [&](std::initializer_list<std::string_view> options) {
        std::optional<std::string> value;
        for (const std::string_view option : options) value = value ? value : parse_option(option);
        return value;
      };
      if (const auto directory = parse_any_option({"-I", "-isystem", "-iquote", "-idirafter"})) {
        include_directories_.emplace_back(*directory);
      } else if (const auto file = parse_any_option({"-include", "-imacros"})) {
        forced_includes_.push_back(*file);
      } else if (const auto macro = parse_option("-D")) {
        if (has_offload_syntax(*macro)) result_.found_in = "-D" + *macro;
        has_intel_options_ |= macro->starts_with("OFFRAMP_INTEL_");
        defines_intel_compiler_ |= macro->starts_with("__INTEL_COMPILER");
      } else if (const auto language = parse_option("-x")) {
        has_language = *language == "c" || *language == "c++";
      } else if (*word == "-") {
        result_.is_inconclusive |= has_language;
      } else if (!parse_option("-o") && !word->starts_with('-') &&
                 (has_language || has_extension(*word, {".c", ".cc", ".cp", ".cpp", ".cxx", ".c++",
                                                        ".i", ".ii"}))) {
        sources_.emplace_back(*word);
      } else if (!word->starts_with('-') &&
                 has_extension(*word, {".f", ".for", ".f90", ".f95", ".f03", ".f08"})) {
        scan_fortran(*word);
      }
    }
    for (const char* variable : {"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"}) {
      std::istringstream list{get_environment_value(variable)};
      for (std::string directory; std::getline(list, directory, ':');)
        include_directories_.emplace_back(directory);
    }
    std::erase(include_directories_, "/usr/include");
  }

  PragmaSearch search() && {
    for (const fs::path& source : sources_) {
      mic_check_location_.clear();
      scan_file(source);
      const bool is_in_source = mic_check_location_.starts_with(source.string() + ':');
      for (const std::string& name : forced_includes_) follow_include(name, ".");
      if (!mic_check_location_.empty() && (is_in_source || !result_.found_in.empty())) {
        result_.notes.push_back(
            mic_check_location_ +
            ": note: __MIC__ stays undefined, because it guards instructions that no current CPU "
            "has; _Offload_get_device_number() reports where code runs");
      }
    }
    if (!compiler_check_location_.empty() && !defines_intel_compiler_) {
      result_.notes.push_back(
          compiler_check_location_ +
          ": note: __INTEL_COMPILER stays undefined; if it guards the offloaded "
          "code, add -D__INTEL_COMPILER=1700");
    }
    // Other libraries define a macro of that name too.
    if (result_.found_in.empty() && names_seen_.contains("offload.h"))
      result_.found_in = target_attribute_file_;
    // Intel's built-in functions and array notation have no distinctive text.
    result_.is_inconclusive |= has_intel_options_ && !sources_.empty();
    return std::move(result_);
  }

 private:
  void scan_file(const fs::path& path) {
    std::error_code error;
    if (!fs::is_regular_file(path, error) || !files_seen_.insert(fs::canonical(path, error)).second)
      return;
    const std::string text = read_file(path);
    if (result_.found_in.empty() && has_offload_syntax(text)) result_.found_in = path;
    result_.requires_unified_memory |= requires_unified_memory(text);
    result_.selects_host_variant |= selects_host_variant(text);
    result_.is_inconclusive |= text.contains("_Pragma") && text.contains("offload");
    if (text.contains("TARGET_ATTRIBUTE")) target_attribute_file_ = path;
    std::vector<std::string_view> included;
    for (std::size_t offset = text.find('#'); offset != npos; offset = text.find('#', offset + 1)) {
      const std::string_view line = trim_front(
          std::string_view{text}.substr(offset + 1, text.find('\n', offset) - offset - 1));
      const bool is_condition = line.starts_with("if") || line.starts_with("elif");
      if (is_condition && mic_check_location_.empty() && line.contains("__MIC__")) {
        mic_check_location_ = fmt::format("{}:{}", path.string(), get_line_number(text, offset));
      }
      if (is_condition && compiler_check_location_.empty() && line.contains("__INTEL_COMPILER") &&
          has_offload_syntax(text)) {
        compiler_check_location_ =
            fmt::format("{}:{}", path.string(), get_line_number(text, offset));
      }
      if (line.starts_with("include"))
        included.push_back(trim_front(line.substr(line.starts_with("include_next") ? 12 : 7)));
    }
    for (const std::string_view name : included) {
      const bool is_literal = name.starts_with('"') || name.starts_with('<');
      result_.is_inconclusive |= !is_literal;
      if (is_literal)
        follow_include(std::string{name.substr(1, name.find_first_of("\">", 1) - 1)},
                       path.parent_path());
    }
  }

  /// Scans every file that `name` could resolve to.
  void follow_include(const std::string& name, const fs::path& current_directory) {
    scan_file(current_directory / name);
    if (!names_seen_.insert(name).second) return;
    for (const fs::path& directory : include_directories_) scan_file(directory / name);
  }

  void scan_fortran(const fs::path& path) {
    const std::string text = normalize_text('#' + read_file(path));
    result_.requires_unified_memory |= requires_unified_memory(text);
    result_.selects_host_variant |= selects_host_variant(text);
    const std::size_t offset =
        std::min(find_phrase(text, {"dir$", "offload"}), find_phrase(text, {"dec$", "offload"}));
    if (offset == npos) return;
    result_.notes.push_back(
        fmt::format("{}:{}: warning: Intel's offload directives are translated only in C and C++, "
                    "so this runs on the host; write '!$omp target'",
                    path.string(), get_line_number(text, offset)));
  }

  PragmaSearch result_;
  std::vector<fs::path> sources_;
  std::vector<fs::path> include_directories_{"/usr/local/include"};
  Arguments forced_includes_;
  std::set<fs::path> files_seen_;
  std::set<std::string> names_seen_;
  std::string mic_check_location_;
  std::string compiler_check_location_;
  std::string target_attribute_file_;
  bool has_intel_options_ = false;
  bool defines_intel_compiler_ = false;
};

}  // namespace

PragmaSearch search_for_pragmas(const Arguments& arguments) {
  return PragmaScanner{expand_response_files(arguments)}.search();
}

}  // namespace offramp
