#include "offload/plan/lapack/launches.hpp"

#include <algorithm>
#include <limits>
#include <tuple>

#include "offload/plan/padding.hpp"
#include "offload/plan/relocation.hpp"

namespace offramp {
namespace {

using enum Family;

constexpr std::int64_t max_launch_count = 8;

/// Returns a call to an alternative routine, if any, that writes the same output arrays.
LapackCall make_equivalent_call(LapackCall call) {
  if (call.get_family() == syev) call.routine.family = syevd;
  if (call.get_family() == sygv) call.routine.family = sygvd;
  if (call.get_family() == gesdd) {
    std::tie(call.jobu, call.jobvt) = get_singular_vector_jobs(call);
    call.jobz = 'N';
    call.routine.family = gesvd;
  }
  return call;
}

class DeviceLayout {
 public:
  Matrix allocate(Shape shape, std::int64_t element_bytes) {
    const Matrix matrix{placeholder.offset_by(bytes_),
                        pad_leading_dimension(shape.rows, element_bytes)};
    // One extra column, because some kernels read slightly past the end.
    bytes_ += round_up<std::uint64_t>(
        matrix.leading_dimension * (shape.columns + 1) * element_bytes, 256);
    return matrix;
  }

  std::uint64_t get_bytes() const { return bytes_; }

 private:
  std::uint64_t bytes_ = 0;
};

void allocate_arrays(LapackLaunches& list, DeviceLayout& layout, bool are_matrices) {
  for (const Argument array : data_arrays) {
    const ArrayAccess access = get_array_access(list.device_call, array);
    if (access.get_extent().empty() || has_leading_dimension(array) != are_matrices) continue;
    list.device_call[array] =
        layout.allocate(array == Argument::info ? Shape{max_launch_count, 1} : access.get_extent(),
                        access.element_bytes);
  }
}

/// The first of the three vectors in `checksums` stays ones, and the others are for A and B.
void add_checks(LapackLaunches& list) {
  const LapackCall& call = list.device_call;
  for (std::int64_t index = 1; const Argument array : {Argument::a, Argument::b}) {
    const auto [rows, columns, part] = get_array_access(call, array).written;
    const std::int64_t length = list.checksum_count / 3;
    if (rows == 0) continue;
    list.checks.push_back(
        {.routine = call.routine.with_family(part == Part::full ? gemm : trmm),
         .uplo = part == Part::lower ? part : Part::upper,
         .m = rows,
         .n = 1,
         .k = columns,
         .a = call[array],
         .b = list.checksums,
         .c = list.checksums.get_block(index++ * length, 0, call.routine.precision)});
  }
}

class LaunchComposer {
 public:
  LaunchComposer(LapackLaunches& list, DeviceLayout& layout) : list_{list}, layout_{layout} {}

  /// Leaves the launches empty if the routine has no composition.
  void compose() {
    list_.is_composed = true;
    list_.launches.clear();
    switch (call_.get_family()) {
      case gesv:
        list_.launches = {make_step(getrf), make_step(getrs)};
        break;
      case posv:
        list_.launches = {make_step(potrf), make_step(potrs)};
        break;
      case sysv:
        list_.launches = {make_step(sytrf), make_step(sytrs)};
        break;
      case sygst:
        reduce_to_standard_form();
        break;
      case trtrs:
        list_.launches = {make_triangular_call(trsm, call_[Argument::b], call_.nrhs)};
        break;
      case getri:
        invert_factors();
        break;
      case gels:
        if (call_.trans == 'N' && call_.m >= call_.n) solve_by_qr();
        break;
      default:
        break;
    }
  }

 private:
  LapackCall make_step(Family family) const {
    LapackCall step = call_;
    step.routine.family = family;
    step.m = call_.get_row_count();
    return step;
  }

  Matrix allocate_scratch(Shape shape) {
    return layout_.allocate(shape, get_element_bytes(call_.routine.precision));
  }

  /// Returns a call with the triangle of the input matrix on the left of `other`.
  BlasCall make_triangular_call(Family family, const Matrix& other, std::int64_t columns) const {
    return {.routine = call_.routine.with_family(family),
            .uplo = static_cast<Part>(call_.uplo),
            .trans_a = static_cast<Transpose>(call_.trans),
            .diag = static_cast<Diagonal>(call_.diag),
            .m = call_.n,
            .n = columns,
            .a = list_.input_matrix,
            .c = other};
  }

  // X U = I and then Y L = X, as in LAPACK. The host permutes the columns afterward.
  void invert_factors() {
    list_.identity = call_[Argument::a];
    list_.input_matrix = allocate_scratch({call_.n, call_.n});
    BlasCall upper = make_triangular_call(trsm, call_[Argument::a], call_.n);
    upper.side = Side::right;
    BlasCall lower = upper;
    lower.uplo = Part::lower;
    lower.diag = Diagonal::unit;
    list_.launches = {upper, lower};
  }

  // The product with an identity fills in A's other triangle. The factor is then applied on each
  // side. The host makes the diagonal real afterward.
  void reduce_to_standard_form() {
    const Precision precision = call_.routine.precision;
    list_.identity = allocate_scratch({call_.n, call_.n});
    list_.input_matrix = allocate_scratch({call_.n, call_.n});
    BlasCall expand =
        make_triangular_call(is_complex(precision) ? hemm : symm, call_[Argument::a], call_.n);
    expand.b = *list_.identity;
    BlasCall left =
        make_triangular_call(call_.itype == 1 ? trsm : trmm, call_[Argument::a], call_.n);
    left.a = call_[Argument::b];
    BlasCall right = left;
    right.side = Side::right;
    ((call_.itype == 1) == (call_.uplo == 'U') ? left : right).trans_a = get_adjoint(precision);
    list_.launches = {expand, left, right};
  }

  void solve_by_qr() {
    LapackCall factor = make_step(geqrf);
    factor[Argument::tau] = allocate_scratch({call_.n, 1});
    LapackCall apply_q = factor;
    apply_q.routine.family = ormqr;
    apply_q.trans = std::to_underlying(get_adjoint(call_.routine.precision));
    apply_q.n = call_.nrhs;
    apply_q.k = call_.n;
    list_.launches = {factor, apply_q, make_triangular_call(trsm, call_[Argument::b], call_.nrhs)};
  }

  LapackLaunches& list_;
  DeviceLayout& layout_;
  const LapackCall& call_ = list_.device_call;
};

/// Assigns each launch its workspace and `info`. Returns false if the device does not support one.
bool prepare_launches(Context& context, LapackLaunches& list, const DeviceLayout& layout) {
  list.bytes = layout.get_bytes();
  for (std::uint64_t index = 0; Command& launch : list.launches) {
    if (auto* step = std::get_if<LapackCall>(&launch)) {
      (*step)[Argument::work].start = placeholder.offset_by(layout.get_bytes());
      (*step)[Argument::info].start = list.device_call[Argument::info].start.offset_by(4 * index);
      const std::optional<std::uint64_t> workspace = context.query_workspace_bytes(*step);
      if (!workspace) return false;
      list.bytes = std::max(list.bytes, layout.get_bytes() + *workspace);
    }
    ++index;
  }
  return !list.launches.empty();
}

}  // namespace

LapackCall get_device_call(const LapackCall& call, Method method) {
  LapackCall device_call = call;
  device_call.is_ilp64 = false;
  device_call.arrays = {};
  for (char* job : {&device_call.jobz, &device_call.jobu, &device_call.jobvt}) {
    if (*job == 'O') *job = 'S';
  }
  if (call.get_family() == gesdd && !computes_vectors(call))
    return make_equivalent_call(device_call);  // without vectors, both use one algorithm
  if (method == Method::named) return device_call;

  device_call.allows_any_algorithm = true;
  if (call.get_kind() == ProblemKind::eigen) {
    device_call.routine.family = call.has(Argument::b) ? sygvd : syevd;
    device_call.range = 'A';
    return device_call;
  }
  // Jobs 'A' and 'S' differ only for the larger dimension.
  const auto [jobu, jobvt] = get_singular_vector_jobs(call);
  device_call.routine.family = gesdd;
  device_call.jobz = (call.m > call.n ? jobu : jobvt) == 'A' ? 'A' : 'S';
  device_call.jobu = device_call.jobvt = 'N';
  return device_call;
}

std::vector<Method> list_methods(const LapackCall& call) {
  using enum Method;
  if (call.get_kind() == ProblemKind::svd ? !computes_vectors(call)
                                          : call.get_kind() != ProblemKind::eigen) {
    return {named};
  }
  if (call.get_family() == syevd || call.get_family() == sygvd) return {named};
  const bool selects_few_vectors = call.range == 'I' && (call.iu - call.il + 1) * 8 < call.n;
  if (!computes_vectors(call) || selects_few_vectors || call.get_family() == gesdd)
    return {named, substitute};
  return {substitute, named};
}

std::optional<LapackLaunches> list_launches(Context& context, const LapackCall& call,
                                            Method method) {
  if (std::max({call.m, call.n, call.nrhs}) > std::numeric_limits<std::int32_t>::max() / 4) {
    return std::nullopt;
  }
  DeviceLayout layout;
  LapackLaunches list{get_device_call(call, method)};
  const bool has_checks = !call.is_spectral() && !context.get_info().shares_host;
  allocate_arrays(list, layout, false);
  if (has_checks) {
    list.checksum_count = 3 * std::max({call.m, call.n, call.nrhs});
    list.checksums =
        layout.allocate({list.checksum_count, 1}, get_element_bytes(call.routine.precision));
  }
  list.vector_bytes = layout.get_bytes();
  allocate_arrays(list, layout, true);
  list.input_matrix = list.device_call[Argument::a];
  if (has_checks) add_checks(list);
  list.launches = {list.device_call};
  if (prepare_launches(context, list, layout)) return list;
  LaunchComposer{list, layout}.compose();
  if (prepare_launches(context, list, layout)) return list;
  return std::nullopt;
}

std::optional<LapackLaunches> list_resident_launches(Context& context, const LapackCall& call) {
  DeviceLayout layout;
  LapackLaunches list{call, call[Argument::a]};
  list.device_call[Argument::info] = layout.allocate({max_launch_count, 1}, 4);
  for (const LapackCall& device_call : {list.device_call, make_equivalent_call(list.device_call)}) {
    list.launches = {device_call};
    if (prepare_launches(context, list, layout)) return list;
  }
  LaunchComposer{list, layout}.compose();
  if (!list.identity && prepare_launches(context, list, layout)) return list;
  return std::nullopt;
}

}  // namespace offramp
