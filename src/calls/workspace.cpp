#include "calls/workspace.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include "base/units.hpp"
#include "calls/encode.hpp"

namespace offramp {
namespace {

WorkspaceSizes get_min_gesdd_workspace(const LapackCall& call) {
  const std::int64_t min_size = call.get_min_dimension();
  const std::int64_t max_size = std::max(call.m, call.n);
  const std::int64_t square = min_size * min_size;
  const std::size_t job = std::string_view{"NOSA"}.find(call.jobz);
  if (!is_complex(call.routine.precision)) {
    const std::array work{(3 * min_size) + std::max(max_size, 7 * min_size),
                          (3 * min_size) + std::max(max_size, (5 * square) + (4 * min_size)),
                          (4 * square) + (7 * min_size), (4 * square) + (6 * min_size) + max_size};
    return {work.at(job), 0, 8 * min_size};
  }
  const std::array work{(2 * min_size) + max_size, (2 * square) + (2 * min_size) + max_size,
                        square + (3 * min_size), square + (2 * min_size) + max_size};
  const std::int64_t rwork =
      std::max((5 * square) + (5 * min_size), (2 * max_size * min_size) + (2 * square) + min_size);
  return {work.at(job), call.jobz == 'N' ? 7 * min_size : rwork, 8 * min_size};
}

/// Returns the documented minimum, or nothing if only a workspace query reports it.
std::optional<WorkspaceSizes> get_min_workspace(const LapackCall& call) {
  const bool complex = is_complex(call.routine.precision);
  const std::int64_t n = call.n;
  const std::int64_t min_size = call.get_min_dimension();
  const std::int64_t max_size = std::max(call.get_row_count(), n);
  using Sizes = WorkspaceSizes;
  switch (call.get_family()) {
    using enum Family;
    case sysv:
    case sytrf:
    case hesv:
    case hetrf:
    case sytrd:
      return Sizes{1};
    case gebrd:
      return Sizes{max_size};
    case geqp3:
      return complex ? Sizes{n + 1, 2 * n} : Sizes{(3 * n) + 1};
    case getri:
    case geqrf:
    case orgqr:
      return Sizes{n};
    case ormqr:
    case ormtr:
      return Sizes{call.side == 'L' ? n : call.m};
    case gels:
      return Sizes{min_size + std::max(min_size, call.nrhs)};
    case syev:
    case sygv:
      return complex ? Sizes{(2 * n) - 1, 3 * n} : Sizes{(3 * n) - 1};
    case syevd:
    case sygvd:
      if (n == 1) return Sizes{1, 1, 1};
      if (call.jobz == 'N') return complex ? Sizes{n + 1, n, 1} : Sizes{(2 * n) + 1, 0, 1};
      return complex ? Sizes{n * (n + 2), 1 + (n * (5 + (2 * n))), 3 + (5 * n)}
                     : Sizes{1 + (n * (6 + (2 * n))), 0, 3 + (5 * n)};
    case syevr:
      return complex ? Sizes{2 * n, 24 * n, 10 * n} : Sizes{26 * n, 0, 10 * n};
    case syevx:
    case sygvx:
      return complex ? Sizes{2 * n, 7 * n, 5 * n} : Sizes{8 * n, 0, 5 * n};
    case gesvd:
      return complex ? Sizes{(2 * min_size) + max_size, 5 * min_size}
                     : Sizes{std::max((3 * min_size) + max_size, 5 * min_size)};
    case gesdd:
      return get_min_gesdd_workspace(call);
    case geev:
      return complex ? Sizes{2 * n, 2 * n} : Sizes{(computes_vectors(call) ? 4 : 3) * n};
    case geevx:
      if (call.sense == 'V' || call.sense == 'B')
        return Sizes{n * (n + (complex ? 2 : 6)), 2 * n, 2 * n};
      return Sizes{(!complex && computes_vectors(call) ? 3 : 2) * n, 2 * n};
    default:
      return std::nullopt;
  }
}

}  // namespace

WorkspaceSizes query_workspace(const MathLibrary& library, const LapackCall& call) {
  if (!call.has(Argument::lwork)) return {};
  std::array<std::array<std::int64_t, 2>, std::tuple_size_v<decltype(call.arrays)>> scratch{};
  LapackCall query = call;
  query.lwork = query.lrwork = query.liwork = -1;
  for (std::size_t i = 0; i < scratch.size(); ++i)
    query.arrays[i].start = Location::from_pointer(&scratch[i]);
  library.run(query);

  const auto read_first_element = [&]<class Value>(Argument array, Value value) {
    std::memcpy(&value, query[array].start.get_pointer(), sizeof value);
    return static_cast<std::int64_t>(value);
  };
  const auto read_real_size = [&](Argument array) {
    return is_double(call.routine.precision) ? read_first_element(array, 0.0)
                                             : read_first_element(array, 0.0F);
  };
  return {read_real_size(Argument::work), read_real_size(Argument::rwork),
          read_first_element(Argument::iwork, 0L)};
}

std::optional<SkipReason> check_workspace(const LapackCall& call, const WorkspaceSizes& optimal) {
  const std::optional<WorkspaceSizes> minimum = get_min_workspace(call);
  const auto is_too_small = [&](Argument length, std::int64_t actual,
                                std::int64_t WorkspaceSizes::* size) {
    return call.has(length) && actual < std::min(minimum.value_or(optimal).*size, optimal.*size);
  };
  if (is_too_small(Argument::lwork, call.lwork, &WorkspaceSizes::work) ||
      is_too_small(Argument::lrwork, call.lrwork, &WorkspaceSizes::rwork) ||
      is_too_small(Argument::liwork, call.liwork, &WorkspaceSizes::iwork)) {
    return minimum ? SkipReason::invalid_arguments : SkipReason::unsupported;
  }
  return std::nullopt;
}

void report_workspace(const LapackCall& call, const WorkspaceSizes& optimal) {
  const Precision precision = call.routine.precision;
  const auto write_size = [&](Argument array, std::int64_t size, const void* value,
                              std::int64_t bytes) {
    if (size > 0 && call[array].start.get_pointer() != nullptr)
      std::memcpy(call[array].start.get_pointer(), value, bytes);
  };
  const auto encode_size = [&](std::int64_t size) {
    return encode_scalar({static_cast<double>(size)}, precision);
  };
  write_size(Argument::work, optimal.work, encode_size(optimal.work).data(),
             get_element_bytes(precision));
  write_size(Argument::rwork, optimal.rwork, encode_size(optimal.rwork).data(),
             get_element_bytes(get_real_precision(precision)));
  write_size(Argument::iwork, optimal.iwork, &optimal.iwork, call.is_ilp64 ? 8 : 4);
}

Workspace::Workspace(const MathLibrary& library, const LapackCall& call) {
  const WorkspaceSizes optimal = query_workspace(library, call);
  const WorkspaceSizes minimum = get_min_workspace(call).value_or(WorkspaceSizes{});
  // A float may have rounded a size down, and some libraries read slightly past the end.
  const auto get_padded_size = [](std::int64_t optimal_size, std::int64_t min_size) {
    const std::int64_t size = std::max(optimal_size, min_size);
    return size + (size >> 22) + 64;
  };
  sizes_ = {get_padded_size(optimal.work, minimum.work),
            get_padded_size(optimal.rwork, minimum.rwork),
            get_padded_size(optimal.iwork, minimum.iwork)};
  const Precision precision = call.routine.precision;
  rwork_offset_ = round_up<std::uint64_t>(sizes_.work * get_element_bytes(precision), 256);
  iwork_offset_ = round_up<std::uint64_t>(
      rwork_offset_ + (sizes_.rwork * get_element_bytes(get_real_precision(precision))), 256);
}

bool Workspace::fits_lp64() const {
  return std::max(sizes_.work, sizes_.rwork) <= std::numeric_limits<std::int32_t>::max();
}

void Workspace::assign_to(LapackCall& call, Location start) const {
  call[Argument::work].start = start;
  call[Argument::rwork].start = start.offset_by(rwork_offset_);
  call[Argument::iwork].start = start.offset_by(iwork_offset_);
  call.lwork = sizes_.work;
  call.lrwork = sizes_.rwork;
  call.liwork = sizes_.iwork;
}

}  // namespace offramp
