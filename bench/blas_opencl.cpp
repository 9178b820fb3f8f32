// The row for level-3 BLAS on an OpenCL device, from malloc memory.
#include <algorithm>

#include "base/text.hpp"
#include "device/packing.hpp"
#include "device/proxy/local_device.hpp"
#include "harness.hpp"

namespace offramp::bench {

// At this size, a gemm submitted to the device's queue is exactly one CLBlast call.
void run_blas_opencl_row(const Run& run) {
  const auto device = open_local_device(DeviceName::parse("opencl"));
  const CallRequest request = make_square_request(
      {Family::gemm, device->get_info().has_doubles ? Precision::d : Precision::s},
      run.get_size(2048));
  BlasCall resident = request.blas;
  const std::uint64_t bytes = resident.n * resident.n * resident.get_element_bytes();
  const auto values = device->allocate(bytes, MemorySpace::host);
  std::ranges::fill(std::span{values->get_host_pointer(), bytes},
                    std::byte{0x3f});  // a normal float or double
  std::vector<std::unique_ptr<Buffer>> buffers;
  const auto queue = device->create_queue();
  for (const Operand operand : all_operands) {
    const Location start =
        buffers.emplace_back(device->allocate(bytes, MemorySpace::device))->at(0);
    resident.get_matrix(operand) = {start, resident.n};
    queue->submit(Copy::make_contiguous(Direction::upload, values->at(0), start, bytes));
  }
  resident.workspace_bytes = packing::get_packed_bytes(resident);
  resident.workspace =
      buffers.emplace_back(device->allocate(resident.workspace_bytes, MemorySpace::device))->at(0);

  ForcedClient forced{{"--device", "opencl"}, get_openblas_library()};
  const std::vector<double> seconds = measure_interleaved_medians(
      run.get_round_count(7),
      {[&] { return forced.measure_call(request); },
       [&] {
         return measure_seconds([&] { queue->wait(queue->submit(resident), infinite_timeout); });
       }});
  forced.finish_and_verify();
  run.report({format_request(request), "resident CLBlast", seconds[1] / seconds[0], 0.9,
              fmt::format("{} ({:.1f} GFLOP/s) against {} on {}", format_seconds(seconds[0]),
                          count_flops(resident) / seconds[0] * 1e-9, format_seconds(seconds[1]),
                          device->get_info().description.view())});
}

}  // namespace offramp::bench
