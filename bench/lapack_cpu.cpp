// Rows for LAPACK in the default mode, timed end to end from Python, R and Octave.
#include <algorithm>
#include <cmath>
#include <thread>

#include "base/error.hpp"
#include "base/text.hpp"
#include "harness.hpp"

namespace offramp::bench {
namespace {

struct Language {
  std::string name;
  Arguments command;
  std::vector<std::string> square_expressions;
  std::vector<std::string> general_expressions;
};

Language get_octave() {
  return {"Octave",
          {"octave-cli", "--no-init-file", "--quiet", get_private_file("bench/lapack.m")},
          {"x = inv(a)", "x = s \\ b", "[v, d] = eig(s)", "x = eig(s)"},
          {"x = a \\ b", "[q, r] = qr(a, 0)", "[u, d, v] = svd(a, 0)"}};
}

// Together these expressions cover every LAPACK family.
std::vector<Language> get_languages() {
  return {{"numpy, scipy",
           {"/usr/bin/python3", get_private_file("bench/lapack.py")},
           {"la.solve(a, b)", "sl.lu_solve(sl.lu_factor(a), b)", "sl.inv(a)",
            "sl.solve(s, b, assume_a='pos')", "sl.cho_solve(sl.cho_factor(s), b)",
            "sl.lapack.dpotri(s)", "sl.solve_triangular(s, b)", "sl.lapack.dtrtri(s)", "la.eigh(s)",
            "sl.eigh(s)", "sl.eigh(s, driver='ev')",
            "sl.eigh(s, driver='evx', subset_by_index=index_range)", "sl.eigh(s + 1, s)",
            "sl.eigh(s + 1, s, driver='gv')", "sl.eigh(s + 1, s, subset_by_index=index_range)"},
           {"la.qr(a)", "sl.qr_multiply(a, b.T)", "sl.lapack.dgels(a, b, lwork=64 * len(a))",
            "la.lstsq(a, b, rcond=None)", "la.svd(a, False)",
            "sl.svd(a, False, lapack_driver='gesvd')"}},
          {"R",
           {"Rscript", get_private_file("bench/lapack.R")},
           {"solve(a, b)", "chol2inv(chol(s))", "eigen(s, TRUE)"},
           {"svd(a)"}},
          get_octave()};
}

struct CaseResult {
  std::string text;
  double ratio;
  double spread;
};

/// The two plain processes measure the machine's timing noise.
struct Clients {
  ScriptClient plain;
  ScriptClient offramp_client;
  ScriptClient plain_control;
};

CaseResult compare_expression(const Run& run, Clients& clients, std::int64_t rows,
                              std::int64_t columns, const std::string& expression) {
  const auto measure = [&](ScriptClient& client, int repeat_count) {
    // The previous client's OpenBLAS threads keep spinning after its call.
    if (!run.quick) std::this_thread::sleep_for(std::chrono::milliseconds{120});
    return client.measure_call(fmt::format("{} {} {} {}", rows, columns, repeat_count, expression));
  };
  const double first_seconds = measure(clients.plain, 1);
  const int repeat_count =
      run.quick ? 1 : static_cast<int>(std::ceil(0.01 / std::max(first_seconds, 1e-5)));
  measure(clients.offramp_client, repeat_count);  // it may start the device
  std::array min_seconds{first_seconds, HUGE_VAL, first_seconds < 1 ? HUGE_VAL : first_seconds};
  for (int round = run.get_round_count(first_seconds < 1 ? 5 : 1); round > 0; --round) {
    min_seconds[1] = std::min(min_seconds[1], measure(clients.offramp_client, repeat_count));
    if (first_seconds >= 1) break;
    min_seconds[0] = std::min(min_seconds[0], measure(clients.plain, repeat_count));
    min_seconds[2] = std::min(min_seconds[2], measure(clients.plain_control, repeat_count));
  }
  return {fmt::format("{} on {}x{}", expression, rows, columns),
          (min_seconds[0] + min_seconds[2]) / 2 / min_seconds[1],
          std::abs((min_seconds[2] / min_seconds[0]) - 1)};
}

}  // namespace

void run_lapack_octave_row(const Run& run) {
  ScriptClient plain{{}, get_octave().command};
  ScriptClient offramp_client{make_offramp_prefix({"--device", "cpu"}), get_octave().command};
  for (const std::string expression : {"[V, D] = eig(s)", "[U, S, V] = svd(a)"}) {
    const std::string request = fmt::format("{0} {0} 1 {1}", run.get_size(1500), expression);
    const auto times = measure_interleaved_medians(
        run.get_round_count(3), {[&] { return plain.measure_call(request); },
                                 [&] { return offramp_client.measure_call(request); }});
    run.report({fmt::format("{}, n={}", expression, run.get_size(1500)), "plain Octave",
                times[0] / times[1], 4,
                fmt::format("{} against {}", format_seconds(times[1]), format_seconds(times[0]))});
  }
}

void run_lapack_auto_row(const Run& run) {
  using Size = std::pair<std::int64_t, std::int64_t>;
  const std::vector<Size> shapes = run.quick
                                       ? std::vector<Size>{{10, 10}}
                                       : std::vector<Size>{{10, 10},     {150, 150}, {600, 600},
                                                           {2000, 2000}, {3000, 10}, {4000, 300}};
  for (const Language& language : get_languages()) {
    if (!try_run_command({}, language.command)) continue;  // not installed
    Clients clients{
        {{}, language.command}, {make_offramp_prefix(), language.command}, {{}, language.command}};
    for (const auto& [rows, columns] : shapes) {
      std::vector<std::string> expressions = language.general_expressions;
      if (rows == columns) expressions.append_range(language.square_expressions);
      std::vector<CaseResult> cases;
      std::vector<double> ratios;
      ratios.reserve(expressions.size());
      for (const std::string& expression : expressions) {
        ratios.push_back(
            cases.emplace_back(compare_expression(run, clients, rows, columns, expression)).ratio);
      }
      const auto [worst, best] = std::ranges::minmax(cases, {}, &CaseResult::ratio);
      run.report(
          {fmt::format("{} {}x{}, worst", language.name, rows, columns), "plain call", worst.ratio,
           1 / 1.02,
           fmt::format("{}; median of {} is {:.3f}, best {:.2f}; plain against plain up to {:.1f}%",
                       worst.text, cases.size(), compute_median(ratios), best.ratio,
                       100 * std::ranges::max(cases, {}, &CaseResult::spread).spread)});
    }
  }
}

}  // namespace offramp::bench
