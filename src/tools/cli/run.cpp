// Implements `offramp run`.
#include <fcntl.h>
#include <sys/wait.h>
#include <sysexits.h>

#include "base/error.hpp"
#include "base/mpi_rank_info.hpp"
#include "base/process.hpp"
#include "base/resource_limits.hpp"
#include "base/text.hpp"
#include "device/proxy/local_device.hpp"
#include "device/proxy/server_connection.hpp"
#include "job/chrome_trace.hpp"
#include "job/rank_presence.hpp"
#include "job/report.hpp"
#include "job/report_file.hpp"
#include "job/service.hpp"
#include "job/summary.hpp"
#include "job/timeline.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/device_choice.hpp"
#include "tools/cli/program.hpp"
#include "tools/cli/program_environment.hpp"

namespace offramp {
namespace {

struct RunOptions {
  std::string devices;
  std::string mode = "auto";
  std::string memory;
  std::string skip;
  std::string report;
  std::string trace;
  std::int64_t tile = 0;
  bool no_fallback = false;
  bool ranks_may_differ = false;
  bool no_residency = false;
  bool quiet = false;
  std::vector<std::string> command;
};

JobSettings make_job_settings(const RunOptions& options, const MpiRankInfo& rank_info) {
  proxy::get_hang_timeout();  // rejects an invalid value before the program starts
  const auto [devices, server_settings, remote_error] = choose_devices(options.devices);
  if (remote_error && !options.no_fallback)
    log_message(*remote_error);  // `require_devices` reports it otherwise
  JobSettings settings{.mode = parse_offload_mode(options.mode),
                       .no_fallback = options.no_fallback,
                       .ranks_may_differ = options.ranks_may_differ,
                       .no_residency = options.no_residency,
                       .has_trace = !options.trace.empty(),
                       .max_tile_size = options.tile,
                       .is_skipped = parse_routine_set(options.skip),
                       .job_id = rank_info.job_id,
                       .is_one_of_several_launchers = rank_info.has_several_ranks,
                       .rank = rank_info.rank,
                       .server_settings_hash = server_settings};
  settings.is_timed = settings.mode == OffloadMode::never || is_html_path(options.report);
  if (!normalize_text(options.memory).empty()) settings.memory = MemoryLimit::parse(options.memory);
  settings.has_named_worker =
      std::ranges::any_of(parse_device_list(options.devices),
                          [](DeviceName name) { return name.get_backend().shares_host; });
  settings.uses_any_gpu = devices.size() == 1 && devices.front().get_backend().is_surveyed &&
                          !options.devices.contains(':');
  settings.has_named_device = !normalize_text(options.devices).empty();
  std::ranges::copy(devices, settings.device_names.begin());
  settings.device_count = devices.size();
  const auto copy_private_path = [](const char* name, std::span<char> destination) {
    get_private_file(name).string().copy(destination.data(), destination.size() - 1);
  };
  copy_private_path("libofframp-python.so", settings.python_hooks_path);
  copy_private_path("libofframp-engine.so", settings.engine_path);
  copy_private_path("libofframp-regions.so", settings.regions_path);
  return settings;
}

void require_devices(const JobSettings& settings) {
  for (const DeviceName name : settings.get_devices()) {
    try {
      open_local_device(name);
    } catch (const Error& error) {
      throw StartError{fmt::format("{} is not available: {}; stopping, because of --no-fallback",
                                   name.to_string(), error.what()),
                       EX_UNAVAILABLE};
    }
  }
}

// Keeps Offramp's files off closed standard descriptors. The program still finds them closed.
void reserve_closed_standard_descriptors() {
  for (int descriptor = 0; descriptor <= STDERR_FILENO; ++descriptor) {
    if (::fcntl(descriptor, F_GETFD) < 0) ::open("/dev/null", O_RDWR | O_CLOEXEC);
  }
}

/// Servers inherit these variables; the program does not.
void set_server_variables(const JobSettings& settings, const std::string& program_file) {
  std::error_code ignored_error;
  const auto prefix =
      std::filesystem::absolute(program_file, ignored_error).parent_path().parent_path();
  ::setenv(std::string{program_prefix_variable}.c_str(), prefix.c_str(), 1);
  ::setenv(std::string{default_device_variable}.c_str(), settings.has_named_device ? "" : "1", 1);
}

/// Replaces this process with the program, so that Offramp uses none of its resources.
[[noreturn]] void run_without_offramp(const RunOptions& options, std::string_view cause) {
  log_message(fmt::format("{}, so the program runs without Offramp", cause));
  exec_command(options.command);
}

bool has_default_settings(const JobSettings& settings, const RunOptions& options) {
  return settings.mode == OffloadMode::automatic && !settings.no_fallback &&
         !settings.has_named_device && options.memory.empty() && options.report.empty() &&
         options.trace.empty();
}

/// Returns the program's wait status, after releasing all of the job's resources.
int run_job(const RunOptions& options) {
  reserve_closed_standard_descriptors();
  const MpiRankInfo rank_info = MpiRankInfo::get_for_this_process();
  const JobSettings settings = make_job_settings(options, rank_info);
  const std::string program_file = find_program(options.command.front());
  if (const auto limit =
          has_default_settings(settings, options) ? find_restrictive_limit() : std::nullopt)
    run_without_offramp(options, *limit + " and the program may need all of that");
  set_server_variables(settings, program_file);
  std::optional<ReportFile> report_file;
  if (!options.report.empty()) report_file.emplace("report", options.report, rank_info);
  std::optional<ReportFile> trace_file;
  if (settings.has_trace) trace_file.emplace("trace", options.trace, rank_info);
  if (report_file && trace_file) trace_file->require_distinct_from(*report_file);
  if (settings.no_fallback && settings.mode != OffloadMode::never) require_devices(settings);

  const FileDescriptor presence = announce_rank(settings);
  std::optional<JobService> service;
  std::optional<Program> program;
  try {
    service.emplace(settings);
    start_job_clock(service->get_state());
    program.emplace(program_file, options.command,
                    build_program_environment(service->get_state().settings));
  } catch (const Error& error) {  // a resource limit is too low for the job's own needs
    if (settings.no_fallback || error.get_code() == ErrorCode::unavailable) throw;
    service.reset();
    report_file.reset();
    trace_file.reset();
    run_without_offramp(options, error.what());
  }
  JobState& state = service->get_state();
  std::optional<int> status;
  while (!status) {
    service->serve_until_readable(program->get_signal_fd());
    status = program->handle_signal();
    service->remove_ended_servers();
  }

  if (state.stopped_without_engine != 0)
    log_message("the program cannot load Offramp's engine; stopping, because of --no-fallback");
  const double seconds = get_job_seconds(state);
  Json report = build_report(state, options.command, seconds);
  if (is_html_path(options.report) && settings.rank <= 0)
    report["timeline"] = build_timeline(state, seconds);
  if (!options.quiet) std::ranges::for_each(format_summary(report, program_file), log_message);
  // Offramp's failure sets the exit code only if the program succeeded.
  int exit_code =
      state.stopped_by_no_fallback + state.stopped_without_engine != 0 ? EX_UNAVAILABLE : 0;
  const auto try_write = [&](const auto& write) {
    try {
      write();
    } catch (const Error& error) {
      log_message(error.what());
      exit_code = EX_IOERR;
    }
  };
  if (report_file) try_write([&] { report_file->write_report(report); });
  if (trace_file) try_write([&] { trace_file->write(format_trace(service->get_trace())); });
  return *status != 0 ? *status : W_EXITCODE(exit_code, 0);
}

/// Returns the program and its arguments. The "--" before them is optional.
std::vector<std::string> parse_command(std::vector<std::string> unparsed,
                                       const std::vector<std::string>& verbatim) {
  if (!unparsed.empty() && unparsed.front().starts_with('-')) {
    fail(ErrorCode::bad_argument, "unknown option '{}'; see 'offramp run --help'",
         unparsed.front());
  }
  const bool has_leading_separator = unparsed.empty() && !verbatim.empty();
  unparsed.insert(unparsed.end(), verbatim.begin() + (has_leading_separator ? 1 : 0),
                  verbatim.end());
  if (unparsed.empty())
    fail(ErrorCode::bad_argument, "expected a program: offramp run -- PROGRAM [ARGS]");
  return unparsed;
}

/// Makes OFFRAMP_NO_FALLBACK an alias of --no-fallback, and so on.
void add_environment_alias(CLI::Option* option) {
  std::string name = "OFFRAMP_" + option->get_lnames().front();
  for (char& letter : name) letter = letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  option->envname(name)->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

std::vector<CLI::Option*> add_run_options(CLI::App& run, RunOptions& options) {
  const auto normalize = [](const std::string& text) { return normalize_text(text); };
  const auto is_boolean = CLI::IsMember({"1", "0", "true", "false", "yes", "no", "on", "off"});
  const auto add_flag = [&](const char* name, bool& value, const char* help) {
    return run.add_flag(name, value, help)->transform(normalize)->check(is_boolean.description(""));
  };
  return {
      run.add_option("--device", options.devices,
                     "cpu, cuda, opencl, remote, or a list such as cuda:0,cuda:1 (default: "
                     "the best available)")
          ->type_name("LIST"),
      run.add_option("--offload", options.mode,
                     "auto: when faster (default); always: every call; never: estimate the "
                     "speedup on a GPU")
          ->type_name("MODE"),
      add_flag("--no-fallback", options.no_fallback,
               "Exit with an error instead of falling back to the host if a device fails"),
      add_flag("--ranks-may-differ", options.ranks_may_differ,
               "Let MPI ranks get different eigenvectors for equal inputs"),
      add_flag("--no-residency", options.no_residency, "Upload every operand for every call"),
      run.add_option("--memory", options.memory,
                     "Memory limit of the job on each device: 64M, 1.5GiB, 40%")
          ->type_name("SIZE"),
      run.add_option("--skip", options.skip, "Routines to leave on the host: dgeev,gemv,fft")
          ->type_name("LIST"),
      run.add_option("--tile", options.tile, "Maximum tile size, for tests and tuning")
          ->transform(normalize)
          ->check(CLI::Range(1, 1 << 20).description(""))
          ->type_name("N"),
      run.add_option("--report", options.report,
                     "Write an HTML (.html) or JSON report; %r is the MPI rank")
          ->type_name("FILE"),
      run.add_option("--trace", options.trace, "Write a timeline for Perfetto; %r is the MPI rank")
          ->type_name("FILE"),
      add_flag("-q,--quiet", options.quiet, "No summary on standard error"),
  };
}

}  // namespace

std::function<std::vector<std::string>()> add_forwarded_run_options(CLI::App& command) {
  const auto options = std::make_shared<RunOptions>();
  return [options, added = add_run_options(command, *options)] {
    // No device is opened, because the job may run on another node.
    parse_device_list(options->devices);
    parse_offload_mode(options->mode);
    parse_routine_set(options->skip);
    if (!normalize_text(options->memory).empty()) MemoryLimit::parse(options->memory);
    std::vector<std::string> arguments;
    for (const CLI::Option* option : added) {
      if (option->empty()) continue;
      const std::string value = option->results().back();
      const bool is_set_flag = option->get_expected_max() == 0 && value == "true";
      if (!value.empty())
        arguments.push_back("--" + option->get_lnames().front() + (is_set_flag ? "" : '=' + value));
    }
    return arguments;
  };
}

void add_run_command(CLI::App& app, Invocation& invocation) {
  const auto options = std::make_shared<RunOptions>();
  CLI::App& run = *app.add_subcommand(
      "run", "Run a program, and offload its BLAS, LAPACK and FFTW calls to a device");
  run.footer(
      "The program and its arguments follow '--'. Examples:\n"
      "  offramp run -- python3 model.py\n"
      "  offramp run --device cuda:1 --memory 40% --report run.html -- Rscript fit.R\n"
      "  mpirun -np 8 offramp run -- pw.x -i cu31.in");
  std::ranges::for_each(add_run_options(run, *options), add_environment_alias);
  run.prefix_command();
  run.callback([options, &run, &invocation] {
    options->command = parse_command(run.remaining(), invocation.verbatim);
    try {
      invocation.exit_code = propagate_exit_status(run_job(*options));
    } catch (const StartError& error) {
      log_message(error.message);
      invocation.exit_code = error.exit_code;
    }
  });
}

}  // namespace offramp
