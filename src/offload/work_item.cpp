#include "offload/work_item.hpp"

#include <algorithm>
#include <cmath>

namespace offramp {
namespace {

/// With at most this many right-hand sides, a solve is bound by reading its factors.
constexpr std::int64_t max_thin_column_count = 4;

WorkItems list_memory_work(const auto& call, double serial_step_count) {
  return {{{.routine = call.routine,
            .flops = count_flops(call),
            .bytes = count_transfer_bytes(call).upload,
            .serial_step_count = serial_step_count}}};
}

WorkItems list_routine_work(const BlasCall& call) {
  if (call.routine.is_level2())
    return list_memory_work(call, call.routine.family == Family::trsv ? call.n : 0);
  const double volume = static_cast<double>(get_output_rows(call)) * static_cast<double>(call.n) *
                        static_cast<double>(get_depth(call));
  return {{{call.routine, false, std::cbrt(volume), count_flops(call)}}};
}

WorkItems list_routine_work(const LapackCall& call) {
  if (call.get_factor_use() == FactorUse::apply && call.has(Argument::nrhs) &&
      call.nrhs <= max_thin_column_count) {
    // sytrs is assumed to launch kernels for each column, which take as long as 60 steps.
    const int steps_per_column = call.get_kind() == ProblemKind::indefinite ? 60 : 2;
    return list_memory_work(call,
                            call.n * (call.get_family() == Family::trtrs ? 1 : steps_per_column));
  }
  // A thin problem runs at about the rate of a square one of its smallest size.
  std::int64_t order = call.get_min_dimension();
  if (call.has(Argument::k)) order = std::min(order, call.k);
  if (call.has(Argument::nrhs) && call.get_factor_use() == FactorUse::apply)
    order = std::min(order, call.nrhs);
  WorkItems items{
      {{call.routine, computes_vectors(call), static_cast<double>(order), count_flops(call)}}};
  auto& [own, values_only, qr] = items;
  const double mean_size =
      std::cbrt(static_cast<double>(call.get_row_count()) * static_cast<double>(call.n) * own.size);
  own.mean_size = mean_size;

  if (call.get_kind() == ProblemKind::svd || call.get_family() == Family::gelsd) {
    // A tall problem is first reduced to a square one by QR, whatever the algorithm. Vectors take
    // two more passes of that size.
    const auto count_qr_flops = [&](std::int64_t m, std::int64_t n, std::int64_t nrhs) {
      return count_flops(LapackCall{
          .routine = call.routine.with_family(Family::gels), .m = m, .n = n, .nrhs = nrhs});
    };
    own.flops = count_flops(make_square_call(call, order));
    own.mean_size = own.size;
    const double extra_flops =
        count_qr_flops(call.m, call.n, call.nrhs) - count_qr_flops(order, order, 0);
    qr = {call.routine.with_family(Family::geqrf), false, own.size,
          extra_flops * (own.has_vectors ? 3 : 1), mean_size};
  }
  if (own.has_vectors && call.range != 'A') {
    // The count in a range of values is unknown; assuming none makes the host look no slower than
    // it is.
    const double share =
        call.range == 'I' ? static_cast<double>(call.iu - call.il + 1) / own.size : 0;
    values_only = {call.routine, false, own.size,
                   (1 - share) * count_flops(LapackCall{.routine = call.routine, .n = call.n})};
    own.flops *= share;
  }
  return items;
}

WorkItems list_routine_work(const FftCall& call) {
  double points = 1;
  double factor = 1;
  for (std::int64_t size : std::span{call.shape.sizes}.first(call.shape.rank)) {
    points *= static_cast<double>(size);
    for (const int prime : {2, 3, 5, 7, 11, 13}) {
      while (size % prime == 0) size /= prime;
    }
    // A large prime factor needs a convolution. In a single 1-D transform that runs on one thread.
    if (size > 1 && (call.shape.rank > 1 || call.get_batch_count() > 1)) factor = 3;
  }
  if ((call.flags & fftw_estimate_flag) == 0) factor /= 2;  // the planner has timed its candidates
  factor *= call.relative_host_time.value_or(1);
  return {{{{Family::fft, call.shape.is_double ? Precision::z : Precision::c},
            false,
            std::sqrt(points),
            factor * count_flops(call.shape, call.get_batch_count())}}};
}

}  // namespace

WorkItems list_work(const MathCall& call) {
  return std::visit([](const auto& typed_call) { return list_routine_work(typed_call); }, call);
}

}  // namespace offramp
