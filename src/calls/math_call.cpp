#include "calls/math_call.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <ranges>

#include "base/text.hpp"
#include "calls/symbol_mangling.hpp"

namespace offramp {
namespace {

double count_stored_bytes(Shape shape, std::int64_t element_bytes) {
  return static_cast<double>(shape.rows) * static_cast<double>(shape.columns * element_bytes) /
         (shape.part == Part::full ? 1 : 2);
}

}  // namespace

std::string describe_call(const MathCall& call) {
  return std::visit(
      Overloaded{[](const BlasCall& blas) {
                   return fmt::format("{} (m={}, n={}, k={})", SymbolName{blas.routine}.view(),
                                      get_output_rows(blas), blas.routine.is_level2() ? 1 : blas.n,
                                      get_depth(blas));
                 },
                 [](const LapackCall& lapack) {
                   return fmt::format("{} (m={}, n={})", SymbolName{lapack.routine}.view(),
                                      lapack.get_row_count(), lapack.n);
                 },
                 [](const FftCall& fft) {
                   const auto sizes =
                       std::span{fft.shape.sizes}.first(fft.shape.rank) |
                       std::views::transform([](auto size) { return std::to_string(size); });
                   return fmt::format("fft ({} of {})", fft.get_batch_count(),
                                      join_text(sizes, "x"));
                 }},
      call);
}

bool returns_vectors(const MathCall& call) {
  const auto* lapack = std::get_if<LapackCall>(&call);
  return lapack != nullptr &&
         (computes_vectors(*lapack) || lapack->get_kind() == ProblemKind::nonsymmetric);
}

TransferBytes count_transfer_bytes(const MathCall& call) {
  if (const auto* fft = std::get_if<FftCall>(&call)) {
    return {static_cast<double>(fft->get_batch_count() * fft->shape.get_stored_bytes(true)),
            static_cast<double>(fft->get_batch_count() * fft->shape.get_stored_bytes(false))};
  }
  if (const auto* blas = std::get_if<BlasCall>(&call)) {
    const auto count_bytes = [&](Operand operand) {
      return count_stored_bytes(get_shape(*blas, operand), blas->get_element_bytes());
    };
    return {count_bytes(Operand::a) + count_bytes(Operand::b) +
                (reads_output(*blas) ? count_bytes(Operand::c) : 0),
            count_bytes(Operand::c)};
  }
  TransferBytes bytes;
  for (const Argument array : data_arrays | std::views::take_while(std::not_fn(is_integer_array))) {
    const auto [read, written, element_bytes] = get_array_access(std::get<LapackCall>(call), array);
    bytes.upload += count_stored_bytes(read, element_bytes);
    bytes.download += count_stored_bytes(written, element_bytes);
  }
  return bytes;
}

BlasCall make_square_call(Routine routine, std::int64_t n, Location start) {
  const auto get_matrix = [&](std::int64_t index) {
    return Matrix{start.offset_by(index * n * n * get_element_bytes(routine.precision)), n};
  };
  if (routine.is_level2())
    return {.routine = routine,
            .m = n,
            .n = n,
            .a = get_matrix(0),
            .b{get_matrix(1).start},
            .c{get_matrix(2).start}};
  return {.routine = routine,
          .diag = Diagonal::unit,
          .m = n,
          .n = n,
          .k = n,
          .a = get_matrix(0),
          .b = get_matrix(1),
          .c = get_matrix(2)};
}

LapackCall make_square_call(const LapackCall& pattern, std::int64_t n) {
  LapackCall call = pattern;
  call.arrays = {};
  call.m = call.n = call.k = n;
  // A driver's time is that of its factorization, unless there are very many right-hand sides.
  if (call.has(Argument::nrhs)) call.nrhs = call.get_factor_use() == FactorUse::factorize ? 1 : n;
  if (pattern.range != 'A') {
    const std::int64_t count = pattern.range == 'I' ? pattern.iu - pattern.il + 1 : 0;
    call.range = 'I';
    call.il = 1;
    call.iu = std::max<std::int64_t>(1, count * n / pattern.n);
  }
  call.rcond = -1;
  call.abstol = 0;
  return call;
}

MathCall resize_call(const MathCall& pattern, std::int64_t n) {
  if (const auto* blas = std::get_if<BlasCall>(&pattern))
    return make_square_call(blas->routine, n, {});
  if (const auto* lapack = std::get_if<LapackCall>(&pattern)) return make_square_call(*lapack, n);
  const auto& fft = std::get<FftCall>(pattern);
  return FftCall{.point_count = static_cast<std::uint64_t>(n * n),
                 .is_supported = true,
                 .shape = {.is_double = fft.shape.is_double, .rank = 2, .sizes = {n, n}},
                 .dimensions = {{{n, n, n}, {n, 1, 1}}},
                 .flags = fft.flags,
                 .planner_thread_count = fft.planner_thread_count,
                 .relative_host_time = fft.relative_host_time};
}

}  // namespace offramp
