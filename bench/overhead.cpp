// Rows for Offramp's overhead on calls that it does not accelerate.
#include <cmath>
#include <fstream>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "harness.hpp"

namespace offramp::bench {
namespace {

constexpr Routine dgemm{Family::gemm, Precision::d};

/// `program(prefix)` runs a whole program with the command prefix `prefix`.
void compare_whole_runs(const Run& run, const std::string& case_name,
                        const std::function<void(const Arguments&)>& program) {
  const auto make_run_timer = [&](const Arguments& prefix) {
    return [=] { return measure_seconds([&] { program(prefix); }); };
  };
  const auto times = measure_interleaved_medians(
      run.get_round_count(9),
      {make_run_timer({}), make_run_timer(make_offramp_prefix()), make_run_timer({})});
  const double plain = (times[0] + times[2]) / 2;
  run.report({case_name, "plain run", plain / times[1], plain / ((1.02 * plain) + 0.030),
              fmt::format("{} against {}; plain against plain differs by {:.1f}%",
                          format_seconds(times[1]), format_seconds(plain),
                          100 * std::abs(times[0] - times[2]) / plain)});
}

void compare_tiny_calls(const Run& run, CallRequest request, const std::string& library) {
  // Memory layout changes the time by a few nanoseconds, so sample many processes.
  request.repeat_count = run.get_size(200'000);
  const auto make_process_timer = [&](const Arguments& prefix) {
    return [&, prefix] {
      Client client{prefix, library};
      return std::min({client.measure_call(request), client.measure_call(request),
                       client.measure_call(request)});
    };
  };
  const auto times = measure_interleaved_medians(
      run.get_round_count(21), {make_process_timer({}), make_process_timer(make_offramp_prefix())});
  run.report({format_request(request), "plain call", times[0] / times[1],
              times[0] / (times[0] + 5e-9),
              fmt::format("{} added to {}", format_seconds(times[1] - times[0]),
                          format_seconds(times[0]))});
}

std::uint64_t read_status_bytes(pid_t process, const std::string& field) {
  std::ifstream status{fmt::format("/proc/{}/status", process)};
  std::uint64_t kibibytes = 0;
  for (std::string word; status >> word && word != field;) {
  }
  status >> kibibytes;
  return kibibytes * KiB;
}

}  // namespace

void run_passthrough_row(const Run& run) {
  // The reference BLAS has the shortest call, so it shows the overhead most clearly.
  for (const Convention convention : {Convention::fortran, Convention::cblas}) {
    CallRequest request = make_square_request(dgemm, 2);
    request.convention = convention;
    compare_tiny_calls(run, request, get_reference_library());
  }
}

void run_fft_passthrough_row(const Run& run) {
  // Out of place: in place FFTW calls malloc, whose time varies by more than the overhead.
  compare_tiny_calls(run, {.fft = FftRequest{45, 1, false}}, "libfftw3.so.3");
}

void run_auto_row(const Run& run) {
  for (const auto& [n, calls] : {std::pair{16, 1'000'000}, {136, 10'000}, {2500, 3}}) {
    CallRequest request = make_square_request(dgemm, run.get_size(n));
    request.repeat_count = run.get_size(calls);
    compare_whole_runs(run, fmt::format("{} x {}", request.repeat_count, format_request(request)),
                       [&](const Arguments& prefix) {
                         Client client{prefix, get_openblas_library()};
                         client.measure_call(request);
                         client.finish();
                       });
  }

  const TemporaryDirectory scratch;
  const std::vector<std::pair<std::string, Arguments>> programs{
      {"true", {"true"}},
      {"numpy",
       {"/usr/bin/python3", "-c",
        "import numpy as np; a = np.random.rand(1500, 1500); a @ a @ a.T; np.linalg.inv(a)"}},
      {"R", {"Rscript", "-e", "a <- matrix(runif(1500^2), 1500); x <- crossprod(a %*% a)"}},
      {"Octave", {"octave-cli", "--no-init-file", "--eval", "a = rand(1500); x = a * a * a';"}},
      {"pw.x si8.in",
       {"env", "-C", scratch.get_path(), "OMPI_MCA_ess_singleton_isolated=1", "OMPI_MCA_btl=self",
        "pw.x", "-i", get_private_file("bench/si8.in")}},
  };
  for (const auto& program : std::span{programs}.first(run.quick ? 1 : programs.size())) {
    if (!try_run_command({}, program.second)) continue;  // not installed
    compare_whole_runs(run, program.first, [&](const Arguments& prefix) {
      if (!try_run_command(prefix, program.second))
        fail(ErrorCode::system, "{} failed", program.first);
    });
  }
}

void run_first_run_row(const Run& run) {
  const auto get_size = [&](std::int64_t size) { return std::to_string(run.get_size(size)); };
  const std::filesystem::path blas_directory =
      std::filesystem::path{get_reference_library()}.parent_path();
  const std::vector<std::pair<std::string, Arguments>> programs{
      {"scipy",
       {"/usr/bin/python3", "-c",
        "import numpy as np, scipy.linalg as sl; n = " + get_size(1200) +
            "; a = np.random.default_rng(0).normal(size=(n, n)); s = a @ a.T; sl.eigh(s); "
            "sl.solve(a, s); sl.qr(a); sl.svd(a); sl.cholesky(s)"}},
      {"Octave",
       {"octave-cli", "--no-init-file", "--eval",
        "randn('seed', 1); a = randn(" + get_size(700) +
            "); s = a * a'; [v, d] = eig(s); [u, w, v] = svd(a); inv(a);"}},
      {"numpy on the reference BLAS",
       {"env", fmt::format("LD_LIBRARY_PATH={0}:{0}/../lapack", blas_directory.string()),
        "/usr/bin/python3", "-c",
        "import numpy as np; n = " + get_size(1000) +
            "; a = np.random.default_rng(0).normal(size=(n, n)); np.linalg.solve(a @ (a + 1), a)"}},
  };
  for (const auto& [name, command] : std::span{programs}.first(run.quick ? 1 : programs.size())) {
    const auto time_run = [&](const Arguments& prefix) {
      return measure_seconds([&] {
        if (!try_run_command(prefix, command)) fail(ErrorCode::unavailable, "cannot run {}", name);
      });
    };
    const auto time_offloaded_run = [&](const TemporaryDirectory& cache) {
      Arguments prefix{"env", "XDG_CACHE_HOME=" + cache.get_path().string()};
      prefix.append_range(make_offramp_prefix());
      return time_run(prefix);
    };
    const TemporaryDirectory used_cache;
    const auto times = measure_interleaved_medians(
        run.get_round_count(5),
        {[&] { return time_offloaded_run({}); }, [&] { return time_offloaded_run(used_cache); },
         [&] { return time_run({}); }});
    const double best = std::min(times[1], times[2]);
    run.report({name, "a plain or a second run", best / times[0], best / ((1.05 * best) + 0.05),
                fmt::format("first run {}, second {}, plain {}", format_seconds(times[0]),
                            format_seconds(times[1]), format_seconds(times[2]))});
  }
}

void run_staging_row(const Run& run) {
  constexpr std::uint64_t max_overhead_bytes = 512 * MiB;
  const CallRequest request = make_square_request(dgemm, run.get_size(8192));
  const std::uint64_t matrix_bytes = 3 * request.blas.n * request.blas.n * sizeof(double);
  ForcedClient client{{}, get_openblas_library()};
  client.measure_call(request);

  // The program's peak RSS includes all shared memory, so other processes count only RssAnon.
  std::ifstream children{fmt::format("/proc/{0}/task/{0}/children", client.get_pid())};
  pid_t program = 0;
  if (!(children >> program))
    fail(ErrorCode::unavailable, "cannot read /proc/{0}/task/{0}/children", client.get_pid());
  std::uint64_t used_bytes =
      read_status_bytes(program, "VmHWM:") + read_status_bytes(client.get_pid(), "RssAnon:");
  for (pid_t helper = 0; children >> helper;) used_bytes += read_status_bytes(helper, "RssAnon:");
  client.finish_and_verify();

  const std::uint64_t overhead_bytes = used_bytes - matrix_bytes;
  run.report({format_request(request), format_bytes(max_overhead_bytes),
              static_cast<double>(max_overhead_bytes) / static_cast<double>(overhead_bytes), 1,
              fmt::format("{} in all processes beside {} of matrices", format_bytes(overhead_bytes),
                          format_bytes(matrix_bytes))});
}

}  // namespace offramp::bench
