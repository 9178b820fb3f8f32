// The argument checks that LAPACK makes.
#include <algorithm>
#include <string_view>

#include "calls/lapack_call.hpp"
#include "calls/validator.hpp"

namespace offramp {
namespace {

using enum Family;

bool validate_options(const LapackCall& call, Validator validator) {
  std::string_view transposes = "NTC";
  if (call.has(Argument::side) || call.get_family() == gels)
    transposes = is_complex(call.routine.precision) ? "NC" : "NT";
  if (call.get_kind() == ProblemKind::nonsymmetric) {
    const bool has_both_vectors = call.jobz == 'V' && call.jobvt == 'V';
    return validator.check_option("balanc", call.balanc, "NPSB") &&
           validator.check_option("jobvl", call.jobvt, "NV") &&
           validator.check_option("jobvr", call.jobz, "NV") &&
           validator.check_option("sense", call.sense, has_both_vectors ? "NEVB" : "NV");
  }
  return validator.check_option("jobz", call.jobz, call.get_family() == gesdd ? "ASON" : "NV") &&
         validator.check_option("jobu", call.jobu, "ASON") &&
         validator.check_option("jobvt", call.jobvt, call.jobu == 'O' ? "ASN" : "ASON") &&
         validator.check_option("range", call.range, "AVI") &&
         validator.check_option("uplo", call.uplo, "UL") &&
         validator.check_option("trans", call.trans, transposes) &&
         validator.check_option("diag", call.diag, "NU") &&
         validator.check_option("side", call.side, "LR") &&
         validator.check_range("itype", call.itype, 1, 3);
}

bool validate_sizes(const LapackCall& call, Validator validator) {
  constexpr std::int64_t max_size = std::int64_t{1} << 48;  // exceeds any memory
  const std::int64_t n = call.n;
  if (!validator.check_range("m", call.m, 0, max_size) ||
      !validator.check_range("n", n, 0, max_size) ||
      !validator.check_range("k", call.k, 0, max_size) ||
      !validator.check_range("nrhs", call.nrhs, 0, max_size)) {
    return false;
  }
  if (call.get_family() == orgqr)
    return validator.check_range("n", n, 0, call.m) && validator.check_range("k", call.k, 0, n);
  if (call.get_family() == ormqr) return validator.check_range("k", call.k, 0, get_q_order(call));
  if (call.range == 'V')
    return validator.check(n == 0 || call.vl < call.vu, "vu", call.vu, "more than vl={}", call.vl);
  return call.range != 'I' ||
         (validator.check_range("il", call.il, 1, std::max<std::int64_t>(1, n)) &&
          validator.check_range("iu", call.iu, std::min(n, call.il), n));
}

bool validate_call(const LapackCall& call, Validator validator) {
  const auto check_leading_dimension = [&](std::string_view name, Argument array) {
    const std::int64_t row_count = get_array_access(call, array).get_extent().rows;
    return validator.check_min(name, call[array].leading_dimension,
                               std::max<std::int64_t>(1, row_count));
  };
  if (!validator.check(call.routine.is_lapack(), "routine", call.routine.get_index(),
                       "a LAPACK routine")) {
    return false;
  }
  const bool is_nonsymmetric = call.get_kind() == ProblemKind::nonsymmetric;
  const char* ldz_name = call.get_kind() == ProblemKind::svd ? "ldu" : "ldz";
  return validate_options(call, validator) && validate_sizes(call, validator) &&
         check_leading_dimension("lda", Argument::a) &&
         check_leading_dimension(call.has(Argument::side) ? "ldc" : "ldb", Argument::b) &&
         check_leading_dimension(is_nonsymmetric ? "ldvr" : ldz_name, Argument::z) &&
         check_leading_dimension(is_nonsymmetric ? "ldvl" : "ldvt", Argument::vt);
}

}  // namespace

bool is_valid(const LapackCall& call) { return validate_call(call, {}); }

void require_valid(const LapackCall& call) { validate_call(call, throwing_validator); }

bool are_valid_pivots(const LapackCall& call, std::span<const std::int64_t> pivots) {
  for (std::size_t i = 0; i < pivots.size(); ++i) {
    // Two equal negative pivots mark a 2 by 2 block.
    const bool is_block = call.get_kind() == ProblemKind::indefinite && pivots[i] < 0 &&
                          pivots[i] >= -call.n && i + 1 < pivots.size() &&
                          pivots[i + 1] == pivots[i];
    if (is_block) {
      ++i;
    } else if (pivots[i] < 1 || pivots[i] > call.n) {
      return false;
    }
  }
  return true;
}

}  // namespace offramp
