// offramp calibrate
#include "base/error.hpp"
#include "base/progress_bar.hpp"
#include "base/system_load.hpp"
#include "base/text.hpp"
#include "device/openblas_search.hpp"
#include "device/proxy/local_device.hpp"
#include "offload/calibration/calibration.hpp"
#include "offload/calibration_file.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/device_choice.hpp"

namespace offramp {
namespace {

struct CalibrateOptions {
  std::string devices;
  std::vector<std::string> libraries;
  double max_seconds = 0.03;
  bool prints_table = false;
};

std::string format_measurement(const std::string& name, const Measurement& measurement) {
  const Calibration& calibration = measurement.calibration;
  PerformanceProfile profile{measurement.hardware};
  profile.efficiencies = &calibration.efficiencies;
  const auto get_gigaflops = [&](Precision precision) {
    const WorkItems work = list_work(make_square_call({Family::gemm, precision}, 4096, {}));
    return work.front().flops / profile.estimate_seconds(work) * 1e-9;
  };
  std::string text =
      fmt::format("{}: {}\n  dgemm {:.1f}, zgemm {:.1f} GFLOP/s\n", name, measurement.description,
                  get_gigaflops(Precision::d), get_gigaflops(Precision::z));
  if (calibration.transfer_rate == 0) return text;
  return text + fmt::format("  transfers at {:.1f} GB/s, {} per call, {} to start\n",
                            calibration.transfer_rate * 1e-9,
                            format_seconds(calibration.latencies.call_seconds),
                            format_seconds(calibration.latencies.start_seconds));
}

void require_idle_cores() {
  const CpuAllocation cores = CpuAllocation::get_for_this_process();
  if (!are_cores_busy(cores)) return;
  fail(ErrorCode::unavailable,
       "the machine is busy: other processes use over 30% of the {} cores to be measured; no rates "
       "were stored",
       cores.thread_count);
}

void run_calibration(const CalibrateOptions& options) {
  const DeviceChoice choice = choose_devices(options.devices);
  std::vector<MathLibrary> libraries;
  libraries.reserve(options.libraries.size());
  for (const std::string& name : options.libraries) libraries.emplace_back(SharedLibrary{{name}});
  if (libraries.empty()) {
    std::vector<std::string> paths = list_openblas_paths();
    paths.insert(paths.begin(), "libblas.so.3");
    libraries.emplace_back(SharedLibrary{paths});
  }

  const auto calibrations = std::make_unique<CalibrationSet>();
  load_calibrations(*calibrations);
  ProgressBar progress{choice.devices.size() + libraries.size()};
  const auto run_step = [&](const std::string& name, std::uint64_t key, const auto& measure) {
    progress.begin_step(name);
    require_idle_cores();
    Measurement measurement;
    try {
      measurement = measure();
    } catch (const Error& error) {
      fail(error.get_code(), "cannot calibrate {}: {}", name, error.what());
    }
    progress.print(options.prints_table
                       ? fmt::format("// {}: {}\n{}", name, measurement.description,
                                     format_table(measurement.calibration.efficiencies))
                       : format_measurement(name, measurement));
    measurement.calibration.key = key;
    calibrations->add(measurement.calibration);
  };
  for (const DeviceName name : choice.devices) {
    run_step(name.to_string(), get_calibration_key(name, choice.server_settings_hash), [&] {
      return measure_device(
          name.get_backend(), [&] { return open_local_device(name); }, options.max_seconds);
    });
  }
  for (const MathLibrary& library : libraries) {
    run_step("host", get_calibration_key(HostLibrary{library.get_path()}),
             [&] { return measure_host(library, options.max_seconds); });
  }
  require_idle_cores();
  if (!options.prints_table) store_calibrations(*calibrations);
}

}  // namespace

void add_calibrate_command(CLI::App& app) {
  const auto options = std::make_shared<CalibrateOptions>();
  CLI::App& command = *app.add_subcommand(
      "calibrate", "Replace the built-in rates of placement with measured ones");
  command.footer("Example:\n  offramp calibrate --device cuda --blas libmkl_rt.so");
  command
      .add_option("--device", options->devices, "Devices to measure (default: the best present)")
      ->type_name("LIST")
      ->envname("OFFRAMP_DEVICE");
  command.add_option("--blas", options->libraries, "Host libraries (default: the system's BLAS)")
      ->type_name("FILE");
  command
      .add_option("--seconds", options->max_seconds,
                  "Longest call to time; larger sizes are extrapolated (default: 0.03)")
      ->check(CLI::Range(0.0, 60.0).description(""))
      ->type_name("S");
  command.add_flag("--table", options->prints_table,
                   "Print the efficiencies as a built-in table, and store nothing");
  command.callback([options] { run_calibration(*options); });
}

}  // namespace offramp
