#include "offload/calibration_file.hpp"

#include <cpuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/error.hpp"
#include "base/text.hpp"

namespace offramp {
namespace {

/// Raise it when the meaning of a `Calibration` changes.
constexpr int model_version = 4;

std::uint64_t hash_text(std::string_view text) { return std::hash<std::string_view>{}(text) | 1; }

std::string_view get_bytes(const CalibrationSet& calibrations) {
  return {reinterpret_cast<const char*>(&calibrations), sizeof calibrations};
}

std::filesystem::path get_calibration_path() {
  std::filesystem::path directory = get_environment_value("XDG_CACHE_HOME");
  if (!directory.is_absolute()) directory = get_environment_value("HOME") + "/.cache";
  std::array<unsigned, 4> signature{};
  __get_cpuid(1, signature.data(), &signature[1], &signature[2], &signature[3]);
  return directory /
         fmt::format("offramp/rates-{}-{}-{:x}", model_version, family_count, signature[0]);
}

}  // namespace

void load_calibrations(CalibrationSet& calibrations) {
  const std::filesystem::path path = get_calibration_path();
  std::ifstream file{path};
  if (!file) return;
  const auto stored = std::make_unique<CalibrationSet>();
  std::uint64_t checksum = 0;
  file.read(reinterpret_cast<char*>(stored.get()), sizeof *stored) >> checksum;
  if (checksum == hash_text(get_bytes(*stored))) {
    calibrations = *stored;
  } else {
    log_message(fmt::format("ignoring '{}', which is corrupt; 'offramp calibrate' replaces it",
                            path.string()));
  }
}

void store_calibrations(const CalibrationSet& calibrations) {
  const std::filesystem::path path = get_calibration_path();
  const std::string temporary_path = fmt::format("{}.{}", path.string(), ::getpid());
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  std::ofstream file{temporary_path};
  file << get_bytes(calibrations) << hash_text(get_bytes(calibrations));
  file.close();
  if (file && std::rename(temporary_path.c_str(), path.c_str()) == 0) return;
  std::filesystem::remove(temporary_path, error);
  fail(ErrorCode::system, "cannot write '{}'; set XDG_CACHE_HOME to a writable directory",
       path.string());
}

std::uint64_t get_calibration_key(const HostLibrary& library) {
  struct stat file{};
  ::stat(library.get_blas_path().c_str(), &file);
  return hash_text(fmt::format("{} {} {} {}", library.get_blas_path(), file.st_size, file.st_mtime,
                               get_environment_value("OPENBLAS_CORETYPE")));
}

std::uint64_t get_calibration_key(DeviceName device, std::uint64_t server_settings) {
  const Backend& backend = device.get_backend();
  std::string hardware = backend.is_remote ? device.to_string() : "";
  if (backend.describe_hardware != nullptr) hardware = backend.describe_hardware(device.ordinal);
  return hash_text(fmt::format("{} {} {}", backend.name, hardware, server_settings));
}

std::uint64_t hash_server_settings() {
  std::string settings;
  for (const char* name : {"OFFRAMP_CPU_BLAS", "OPENBLAS_CORETYPE", "LD_LIBRARY_PATH", "CUDA_HOME"})
    settings += get_environment_value(name) + '\n';
  return hash_text(settings);
}

}  // namespace offramp
