// The row for level-3 BLAS on an NVIDIA GPU, from malloc memory.
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "device/proxy/local_device.hpp"
#include "harness.hpp"

namespace offramp::bench {
namespace {

std::vector<CallRequest> make_gemm_requests(const Run& run) {
  std::vector<CallRequest> requests;
  for (const std::int64_t n : {2048, 4096, 8192, 16384}) {
    requests.push_back(make_square_request({Family::gemm, Precision::d}, run.get_size(n)));
  }
  // From Quantum ESPRESSO, on 31 copper atoms and on the AUSURF112 benchmark.
  const auto add_zgemm = [&](Transpose trans_a, std::int64_t m, std::int64_t n, std::int64_t k) {
    requests.push_back({{.routine = {Family::gemm, Precision::z},
                         .trans_a = trans_a,
                         .m = run.get_size(m),
                         .n = run.get_size(n),
                         .k = run.get_size(k)}});
  };
  add_zgemm(Transpose::none, 5142, 220, 440);
  add_zgemm(Transpose::conjugate, 403, 220, 5142);
  add_zgemm(Transpose::none, 95386, 1008, 1456);
  add_zgemm(Transpose::conjugate, 1456, 1008, 95386);
  return requests;
}

/// Lower bound in seconds for any pipeline: the maximum of the upload from pinned memory, cuBLAS
/// on resident data, and the download.
double measure_lower_bound(Device& device, BlasCall call) {
  const auto queue = device.create_queue();
  const std::uint64_t chunk_bytes = 64 * MiB;
  const auto pinned = device.allocate(chunk_bytes, MemorySpace::host);
  std::ranges::fill(
      std::span{reinterpret_cast<double*>(pinned->get_host_pointer()), chunk_bytes / 8}, 1.0 / 3);
  std::vector<std::unique_ptr<Buffer>> buffers;
  for (const Operand operand : all_operands) {
    const Shape shape = get_shape(call, operand);
    buffers.push_back(device.allocate(shape.rows * shape.columns * call.get_element_bytes(),
                                      MemorySpace::device));
    call.get_matrix(operand) = {buffers.back()->at(0), shape.rows};
  }
  const auto measure_copy = [&](Direction direction,
                                std::span<std::unique_ptr<Buffer>> operand_buffers) {
    return measure_warm_median(3, [&] {
      const Stopwatch stopwatch;
      SequenceNumber last = 0;
      for (const auto& buffer : operand_buffers) {
        for (std::uint64_t offset = 0; offset < buffer->size(); offset += chunk_bytes) {
          const std::uint64_t bytes = std::min(chunk_bytes, buffer->size() - offset);
          last = queue->submit(
              Copy::make_contiguous(direction, pinned->at(0), buffer->at(offset), bytes));
        }
      }
      queue->wait(last, infinite_timeout);
      return stopwatch.get_seconds();
    });
  };
  const double upload = measure_copy(Direction::upload, std::span{buffers}.first(2));
  const double compute = measure_warm_median(3, [&] {
    return measure_seconds([&] { queue->wait(queue->submit(call), infinite_timeout); });
  });
  return std::max({upload, compute, measure_copy(Direction::download, std::span{buffers}.last(1))});
}

/// For each request, the minimum time over the NVBLAS settings.
std::vector<double> measure_tuned_nvblas(const Run& run, const std::vector<CallRequest>& requests) {
  std::vector<double> min_seconds(requests.size(), HUGE_VAL);
  for_each_nvblas_setting([&](const Arguments& prefix) {
    Client client{prefix, get_openblas_library()};
    for (std::size_t i = 0; i < requests.size(); ++i) {
      min_seconds[i] = std::min(min_seconds[i], measure_warm_median(run.get_round_count(2), [&] {
                                  return client.measure_call(requests[i]);
                                }));
    }
  });
  return min_seconds;
}

}  // namespace

void run_blas_cuda_row(const Run& run) {
  const auto device = open_local_device(DeviceName::parse("cuda"));
  const std::string gpu{device->get_info().description.view()};
  const std::vector<CallRequest> requests = make_gemm_requests(run);
  std::vector<double> offramp_seconds;
  ForcedClient forced{{"--device", "cuda"}, get_openblas_library()};
  offramp_seconds.reserve(requests.size());
  for (const CallRequest& request : requests) {
    offramp_seconds.push_back(
        measure_warm_median(run.get_round_count(5), [&] { return forced.measure_call(request); }));
  }
  forced.finish_and_verify();

  for (std::size_t i = 0; i < requests.size(); ++i) {
    const double lower_bound = measure_lower_bound(*device, requests[i].blas);
    run.report(
        {format_request(requests[i]), "link and cuBLAS", lower_bound / offramp_seconds[i], 0.8,
         fmt::format("{} ({:.1f} TFLOP/s) against {} on {}", format_seconds(offramp_seconds[i]),
                     count_flops(requests[i].blas) / offramp_seconds[i] * 1e-12,
                     format_seconds(lower_bound), gpu)});
  }

  const std::vector<double> baseline_seconds = measure_tuned_nvblas(run, requests);
  std::vector<double> ratios;
  std::string ratio_list = "each:";
  for (std::size_t i = 0; i < requests.size(); ++i) {
    ratio_list +=
        fmt::format(" {:.2f}", ratios.emplace_back(baseline_seconds[i] / offramp_seconds[i]));
  }
  run.report({"geometric mean", "tuned NVBLAS", compute_geometric_mean(ratios), 2, ratio_list});
}

}  // namespace offramp::bench
