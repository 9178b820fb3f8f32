#include "frontends/intercept/engine/scalapack/grid_cost.hpp"

#include <cmath>

#include "offload/performance_profile.hpp"

namespace offramp {
namespace {

/// ScaLAPACK against the serial routine `reference` on one rank.
struct ScalingRow {
  Family family;
  Family reference;        ///< with the most similar algorithm
  double serial_fraction;  ///< in Amdahl's law, over the ranks
};

/// Not measured. They overestimate ScaLAPACK's speed, so that a doubt keeps a call on the host.
// clang-format off
constexpr auto scaling_table = std::to_array<ScalingRow>({
    {Family::gemm,  Family::gemm,  0.005},
    {Family::trsm,  Family::trsm,  0.01},
    {Family::gesv,  Family::gesv,  0.02},
    {Family::getrf, Family::getrf, 0.02},
    {Family::potrf, Family::potrf, 0.02},
    {Family::trtri, Family::trtri, 0.02},
    {Family::sygst, Family::sygst, 0.02},
    {Family::syev,  Family::syev,  0.02},
    {Family::syevd, Family::syevd, 0.05},
    {Family::syevr, Family::syevr, 0.05},
    {Family::syevx, Family::syevr, 0.05},
    {Family::sygvx, Family::sygvd, 0.05},
});
// clang-format on
static_assert(std::ranges::equal(scaling_table, scalapack_table, {}, &ScalingRow::family,
                                 &ScalapackRow::family));

/// Bytes per second. One core copies or prefaults 7 GB/s.
constexpr double gemr2d_rate = 0.3e9;
constexpr double block_copy_rate = 4e9;  ///< of one rank, which also maps the pages
constexpr double page_rate = 4e9;        ///< of one rank, to allocate and free the segment
constexpr double max_node_rate = 20e9;

/// The votes, the workspace query, and passing the segment.
constexpr double agreement_seconds = 0.5e-3;

}  // namespace

double estimate_scalapack_seconds(const ScalapackCall& call, const ProcessGrid& grid,
                                  const HardwareRates& rank_rates) {
  const ScalingRow& row = scaling_table[call.arguments.routine.index / 4];
  MathCall reference = call.serial;
  if (auto* lapack = std::get_if<LapackCall>(&reference)) lapack->routine.family = row.reference;
  const double share = row.serial_fraction + ((1 - row.serial_fraction) / grid.get_rank_count());
  return share * PerformanceProfile{rank_rates}.estimate_seconds(list_work(reference));
}

double estimate_assembly_seconds(const ScalapackCall& call, const ProcessGrid& grid,
                                 std::uint64_t segment_bytes, Transport transport) {
  const bool is_shared = transport == Transport::shared_memory;
  double bytes = 0;
  for (const Operand operand : all_operands) {
    const ArrayAccess access = get_operand_access(call, operand);
    for (const Shape& shape : {access.read, access.written}) {
      bytes += static_cast<double>(shape.rows * shape.columns) *
               (is_shared && shape.part != Part::full ? 0.5 : 1);
    }
  }
  bytes *= static_cast<double>(get_element_bytes(call.arguments.routine.get_serial().precision));
  const auto get_node_rate = [&](double rank_rate) {
    return std::min(rank_rate * (is_shared ? grid.get_rank_count() : 1), max_node_rate);
  };
  return agreement_seconds + (static_cast<double>(segment_bytes) / get_node_rate(page_rate)) +
         (bytes / (is_shared ? get_node_rate(block_copy_rate) : gemr2d_rate));
}

}  // namespace offramp
