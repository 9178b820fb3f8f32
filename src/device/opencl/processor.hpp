// One OpenCL device: its capabilities, context and program cache.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "device/device.hpp"
#include "device/opencl/loader.hpp"

namespace offramp::opencl {

/// Never destroyed, because CLBlast's program cache refers to its context.
class Processor {
 public:
  static int get_count();

  /// Throws `unavailable` if there is no such device.
  static Processor& get_by_ordinal(int ordinal);

  cl_device_id get_id() const { return id_; }
  cl_context get_context() const { return context_; }
  const DeviceInfo& get_info() const { return info_; }

  template <class Value>
  Value query_property(cl_device_info name) const {
    return query_info<Value>(get_cl().clGetDeviceInfo, id_, name);
  }

  Owned<cl_command_queue> create_queue() const;
  Owned<cl_mem> create_memory(std::uint64_t bytes) const;

  /// Compiles on first use. Throws `bad_argument` with the build log.
  cl_program get_or_build_program(const std::string& source, const std::string& options);

 private:
  Processor(cl_device_id id, int ordinal);

  cl_device_id id_;
  cl_context context_ = nullptr;
  DeviceInfo info_;
  std::mutex programs_mutex_;
  std::map<std::pair<std::string, std::string>, Owned<cl_program>> programs_;
};

}  // namespace offramp::opencl
