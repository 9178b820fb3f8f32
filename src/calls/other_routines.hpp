// Recognizes BLAS 2 and 3, LAPACK and ScaLAPACK routines by their naming scheme. Needs no libc.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace offramp {

/// A set of strings of up to 8 characters, which are packed into words for a fast search.
template <std::size_t Count>
class TokenSet {
 public:
  consteval explicit TokenSet(const std::array<const char*, Count>& tokens) {
    std::ranges::transform(tokens, words_.begin(), pack_token);
    std::ranges::sort(words_);
  }

  bool contains(std::string_view token) const {
    return token.size() <= 8 && std::ranges::binary_search(words_, pack_token(token));
  }

 private:
  static constexpr std::uint64_t pack_token(std::string_view token) {
    std::uint64_t word = 0;
    for (const char character : token) word = (word << 8) | static_cast<unsigned char>(character);
    return word;
  }

  std::array<std::uint64_t, Count> words_{};
};

// clang-format off
inline constexpr TokenSet matrix_types{std::array{
    "bd", "db", "dt", "gb", "ge", "gg", "gt", "hb", "he", "hf", "hg", "hp", "hs", "op", "or", "pb",
    "pf", "po", "pp", "ps", "pt", "sb", "sf", "sp", "st", "sy", "tb", "tf", "tg", "tp", "tr", "tz",
    "un", "up"}};

inline constexpr TokenSet matrix_operations{std::array{
    "add", "an", "anc", "anu", "bak", "bal", "bdb", "brd", "con", "csd", "csd2by1", "ebz", "edc",
    "egr", "ein", "emr", "eqr", "equ", "equb", "eqz", "erf", "es", "es3", "esx", "ev", "ev3", "evc",
    "evc3", "evd", "evr", "evx", "exc", "gbr", "ghr", "glm", "glq", "gql", "gqr", "grq", "gst",
    "gtr", "gtsqr", "gv", "gvd", "gvx", "hd3", "hrd", "jsv", "lq", "lqf", "lqt", "ls", "lsd", "lse",
    "lss", "lst", "lsx", "lsy", "mbr", "mhr", "mlq", "mlqt", "mm", "mm3m", "mmt", "mmtr", "mql",
    "mqr", "mqrt", "mr2d", "mrq", "mrz", "mtr", "mv", "ngst", "ntrd", "qlf", "qp3", "qp3rk", "qpf",
    "qr", "qrf", "qrfp", "qrt", "r", "r2", "r2k", "rc", "rfs", "rfsx", "rk", "rqf", "ru", "rzf",
    "sdc", "sdd", "sen", "sja", "sna", "sqr", "sv", "svd", "svd3", "svdq", "svdx", "svj", "svp",
    "svp3", "svx", "svxx", "syl", "syl3", "tf2", "trd", "trf", "trf2", "tri", "tri2", "trs", "trs2",
    "sm", "tsls", "ttf", "ttp", "ttr"}};
// clang-format on

/// Whether `name` is an optional p, a precision, a matrix type, an operation and an optional
/// variant, as in pdsyevd or dsytrf_rook. Norms count too. Level 1 and LAPACK's other auxiliary
/// routines do not: their calls are too short and too frequent to intercept.
inline bool is_routine_name(std::string_view name) {
  if (name.starts_with('p')) name.remove_prefix(1);
  if (name.size() < 4 || !std::string_view{"sdcz"}.contains(name.front())) return false;
  const std::string_view type{name.data() + 1, 2};
  name.remove_prefix(3);
  const std::string_view operation{name.begin(), std::ranges::find(name, '_')};
  if (type == "la" && operation.starts_with('n'))
    return matrix_types.contains({operation.begin() + 1, operation.end()});
  return matrix_types.contains(type) && matrix_operations.contains(operation);
}

/// Returns the routine's name in the Fortran or CBLAS `symbol`, or "" if it is no such routine.
/// Of MKL's aliases, only those with a trailing underscore are recognized.
inline std::string_view parse_routine_name(std::string_view symbol) {
  const auto remove_prefix = [&](std::string_view prefix) {
    const bool has_prefix = symbol.starts_with(prefix);
    if (has_prefix) symbol.remove_prefix(prefix.size());
    return has_prefix;
  };
  remove_prefix("scipy_");
  if (!remove_prefix("cblas_") && !symbol.ends_with('_')) return {};
  for (const std::string_view suffix : {"_", "64", "_"}) {
    if (symbol.ends_with(suffix)) symbol.remove_suffix(suffix.size());
  }
  return is_routine_name(symbol) ? symbol : std::string_view{};
}

}  // namespace offramp
