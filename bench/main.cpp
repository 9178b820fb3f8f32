// The program behind `offramp bench`.
#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/error.hpp"
#include "base/progress_bar.hpp"
#include "base/text.hpp"
#include "harness.hpp"

namespace offramp::bench {
namespace {

struct Row {
  std::string_view name;
  void (*measure)(const Run&);
};

constexpr auto rows = std::to_array<Row>({
    {"passthrough", run_passthrough_row},
    {"auto", run_auto_row},
    {"first_run", run_first_run_row},
    {"placement", run_placement_row},
    {"blas.cpu", run_blas_cpu_row},
    {"blas.reference", run_blas_reference_row},
    {"blas.cuda", run_blas_cuda_row},
    {"blas.opencl", run_blas_opencl_row},
    {"staging", run_staging_row},
    {"lapack.octave", run_lapack_octave_row},
    {"lapack.auto", run_lapack_auto_row},
    {"lapack.cuda", run_lapack_cuda_row},
    {"fft.passthrough", run_fft_passthrough_row},
    {"fft.cuda", run_fft_cuda_row},
    {"budget.streamed", run_budget_streamed_row},
    {"resident.gemv", run_resident_gemv_row},
    {"resident.rewritten", run_resident_rewritten_row},
    {"ranks.cuda", run_ranks_cuda_row},
    {"ranks.shared", run_ranks_shared_input_row},
    {"scalapack.cuda", run_scalapack_cuda_row},
    {"app.qe", run_quantum_espresso_row},
    {"submit", run_submit_row},
    {"copy.cpu", run_copy_cpu_row},
    {"copy.cuda", run_copy_cuda_row},
    {"overlap", run_overlap_row},
    {"launch.empty", run_launch_empty_row},
    {"launch.mapped", run_launch_mapped_row},
    {"launch.queued", run_launch_queued_row},
    {"kernel.write", run_kernel_write_row},
    {"numpy.passthrough", run_numpy_passthrough_row},
    {"numpy.cuda", run_numpy_cuda_row},
    {"python.call", run_python_call_row},
    {"omp.region", run_omp_region_row},
    {"omp.stream", run_omp_stream_row},
    {"pragma.empty", run_pragma_empty_row},
    {"remote.latency", run_remote_latency_row},
    {"remote.copy", run_remote_copy_row},
});

/// A prefix matches too: "blas" matches every blas.* row.
bool matches_row(std::string_view pattern, const Row& row) {
  return row.name == pattern || row.name.starts_with(fmt::format("{}.", pattern));
}

std::string format_row_names() {
  std::string names;
  for (const Row& row : rows) names += fmt::format(" {}", row.name);
  return names;
}

std::vector<Row> select_rows(const std::vector<std::string>& only) {
  for (const std::string& pattern : only) {
    if (std::ranges::any_of(rows, [&](const Row& row) { return matches_row(pattern, row); }))
      continue;
    fail(ErrorCode::bad_argument, "unknown benchmark '{}'; expected one of:{}", pattern,
         format_row_names());
  }
  std::vector<Row> selected;
  std::ranges::copy_if(rows, std::back_inserter(selected), [&](const Row& row) {
    return only.empty() || std::ranges::any_of(only, [&](const std::string& pattern) {
             return matches_row(pattern, row);
           });
  });
  return selected;
}

/// Returns false if a row failed. A missed target is a result, not an error.
bool run_rows(const std::vector<Row>& selected, bool quick, bool as_json) {
  Json results = Json::array();
  bool all_succeeded = true;
  ProgressBar progress{selected.size()};
  const auto add_result = [&](Json result, const std::string& line) {
    if (!as_json)
      progress.print(fmt::format("{:<15} {}\n", result.at("name").get<std::string>(), line));
    results.push_back(std::move(result));
  };
  for (const Row& row : selected) {
    const auto report = [&](const Result& result) {
      const bool met = result.ratio >= result.target;
      add_result({{"name", row.name},
                  {"case", result.case_name},
                  {"peer", result.peer},
                  {"ratio", result.ratio},
                  {"target", result.target},
                  {"met", met},
                  {"figures", result.figures}},
                 fmt::format("{:<28} {:6.3f}x {:<16} target {:6.3f} {:<6} {}", result.case_name,
                             result.ratio, result.peer, result.target, met ? "met" : "MISSED",
                             result.figures));
    };
    progress.begin_step(row.name);
    try {
      row.measure({quick, report});
    } catch (const Error& error) {
      const char* status = error.get_code() == ErrorCode::unavailable ? "skipped" : "failed";
      all_succeeded &= error.get_code() == ErrorCode::unavailable;
      add_result({{"name", row.name}, {status, error.what()}},
                 fmt::format("{}: {}", status, error.what()));
    }
  }
  if (as_json) progress.print(format_json({{"quick", quick}, {"results", results}}));
  return all_succeeded;
}

}  // namespace
}  // namespace offramp::bench

int main(int argc, char** argv) try {
  using namespace offramp;
  CLI::App app{"Times Offramp beside its peers. A ratio above 1 is better than the peer.",
               "offramp bench"};
  app.footer("Rows:" + bench::format_row_names() +
             "\n\nExample:\n  offramp bench --only passthrough,blas");
  std::string only;
  app.add_option("--only", only, "Rows to run, such as passthrough,blas")->type_name("NAMES");
  const CLI::Option* as_json = app.add_flag("--json")->description("Print JSON");
  const CLI::Option* quick =
      app.add_flag("--quick")->description("Tiny sizes, only to check that the rows work");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  }
  const auto selected = bench::select_rows(split_list(only));
  return bench::run_rows(selected, quick->count() > 0, as_json->count() > 0) ? 0 : 1;
} catch (const std::exception& error) {
  offramp::log_message(error.what());
  return 2;
}
