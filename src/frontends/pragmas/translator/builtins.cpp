#include "frontends/pragmas/translator/builtins.hpp"

#include <algorithm>
#include <array>
#include <set>

namespace offramp::pragmas {
namespace {

struct Builtin {
  std::string_view name;
  std::string_view definition;
};

constexpr auto intel_builtins = std::to_array<Builtin>({
    {"_mm_malloc", R"(
extern int offramp_posix_memalign(void**, unsigned long, unsigned long) __asm__("posix_memalign");
static __inline void* _mm_malloc(unsigned long bytes, unsigned long alignment) {
  void* block;
  return offramp_posix_memalign(&block, alignment < 8 ? 8 : alignment, bytes) == 0 ? block : 0;
})"},
    {"_mm_free", "static __inline void _mm_free(void* block) { __builtin_free(block); }"},
    {"_mm_prefetch",
     "static __inline void _mm_prefetch(const void* address, int hint) { "
     "__builtin_prefetch(address); }"},
    {"_rdtsc", "static __inline long _rdtsc(void) { return __builtin_ia32_rdtsc(); }"},
    {"__rdtsc", "static __inline unsigned long __rdtsc(void) { return __builtin_ia32_rdtsc(); }"},
});

/// True for the intrinsics that AVX-512 did not adopt.
bool is_knights_corner_intrinsic(std::string_view name) {
  constexpr auto operations = std::to_array<std::string_view>(
      {"_loadunpack", "_packstore", "_extload",   "_extstore", "_extpackstore",
       "_storenr",    "extgather",  "extscatter", "_swizzle_", "_permute4f128_",
       "_gmax",       "_gmin",      "_rcp23_",    "_rsqrt23_", "_exp223_",
       "_log2ae23_",  "_fmadd233_", "_cvtfxpnt_", "_addn_",    "_subr_"});
  return name == "_mm_clevict" || name.starts_with("_mm_delay_") ||
         name.starts_with("_mm_countbits_") ||
         (name.starts_with("_mm512_") &&
          std::ranges::any_of(
              operations, [&](std::string_view operation) { return name.contains(operation); }));
}

/// Whether the function's name at `index` is being declared, and not called.
bool is_function_declarator(Tokens tokens, std::size_t index) {
  const Token& previous = tokens[index - 1];
  const std::size_t next = skip_group(tokens, index + 1);
  return (next < tokens.size() && tokens[next] == "{") ||
         (previous.is_word() && previous != "return" && previous != "else") ||
         (previous == "*" && tokens[index - 2] == "void");
}

}  // namespace

void define_intel_builtins(Tokens tokens, Edits& edits) {
  std::set<std::string_view> seen;
  for (std::size_t i = 2; i + 1 < tokens.size(); ++i) {
    const Token& token = tokens[i];
    if (!token.text.starts_with('_') || tokens[i + 1] != "(" || !seen.insert(token.text).second ||
        is_function_declarator(tokens, i))
      continue;
    if (is_knights_corner_intrinsic(token.text)) {
      throw SourceError{token,
                        "'{}' is an intrinsic of the Xeon Phi (Knights Corner), whose instructions "
                        "no current CPU has; guard it with '#ifdef __MIC__', and add a loop or "
                        "AVX-512 code in the '#else' branch",
                        token.text};
    }
    const auto* builtin = std::ranges::find(intel_builtins, token.text, &Builtin::name);
    if (builtin == intel_builtins.end()) continue;
    edits.insert(tokens[0].offset, fmt::format("\n# 1 \"<offramp>\" 3\n{}{}", builtin->definition,
                                               tokens[0].format_marker(true)));
  }
}

}  // namespace offramp::pragmas
