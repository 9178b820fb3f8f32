#include "calls/scalapack_call.hpp"

#include <cstring>
#include <limits>
#include <tuple>

namespace offramp {
namespace {

constexpr std::int64_t max_integer = std::numeric_limits<std::int32_t>::max();

/// Reads arguments, and hashes those that are global.
class ScalapackReader {
 public:
  explicit ScalapackReader(const ScalapackArguments& arguments) : arguments_{arguments} {}

  std::uint32_t get_hash() const { return hash_; }

  /// Leaves `member` unchanged if the routine has no `parameter`.
  template <class Member>
  void read(ScalapackParameter parameter, Member& member) {
    if (!arguments_.routine.has(parameter)) return;
    if constexpr (std::is_same_v<Member, Scalar>) {
      member = {read_real(parameter, 0), is_complex(precision_) ? read_real(parameter, 1) : 0};
    } else if constexpr (std::is_same_v<Member, double>) {
      member = read_real(parameter, 0);
    } else if constexpr (std::is_same_v<Member, std::int64_t>) {
      member = add_to_hash(arguments_.read_integer(parameter));
    } else {
      member = static_cast<Member>(add_to_hash(arguments_.read_letter(parameter)));
    }
  }

  /// Returns nothing if the descriptor has another context or an invalid type.
  std::optional<DistributedMatrix> read_matrix(Operand operand, const ProcessGrid& grid) {
    const auto parameter = static_cast<ScalapackParameter>(operand);
    const auto* descriptor = arguments_.get_pointer<const std::int32_t>(parameter, 3);
    // Only the PBLAS accept type 2, which inserts the sizes of the first block.
    const bool has_first_block = descriptor[0] == 2 && arguments_.routine.get_serial().is_blas();
    if ((descriptor[0] != 1 && !has_first_block) || descriptor[1] != grid.context)
      return std::nullopt;
    const std::int32_t* tail = descriptor + (has_first_block ? 6 : 4);
    const auto read_axis = [&](int axis, int process_count, int process) {
      return CyclicAxis{add_to_hash(descriptor[2 + axis]),
                        add_to_hash(descriptor[4 + axis]),
                        add_to_hash(tail[axis]),
                        add_to_hash(tail[2 + axis]),
                        add_to_hash(arguments_.read_integer(parameter, 1 + axis)) - 1,
                        process_count,
                        process};
    };
    return DistributedMatrix{read_axis(0, grid.row_count, grid.row),
                             read_axis(1, grid.column_count, grid.column),
                             arguments_.get_pointer<std::byte>(parameter), tail[4]};
  }

 private:
  std::int64_t add_to_hash(std::int64_t value) {
    const std::uint64_t product = (hash_ + static_cast<std::uint64_t>(value)) * 0x9e3779b97f4a7c15;
    hash_ = product >> 32;
    return value;
  }

  double read_real(ScalapackParameter parameter, int index) {
    const double value = is_double(precision_) ? arguments_.get_pointer<double>(parameter)[index]
                                               : arguments_.get_pointer<float>(parameter)[index];
    add_to_hash(std::bit_cast<std::int64_t>(value));
    return value;
  }

  const ScalapackArguments& arguments_;
  Precision precision_ = arguments_.routine.get_serial().precision;
  std::uint32_t hash_ = arguments_.routine.index;
};

MathCall read_serial_call(Routine routine, ScalapackReader& reader) {
  using enum ScalapackParameter;
  const Matrix unassigned{{}, max_integer};
  if (routine.is_blas()) {
    BlasCall call{.routine = routine, .a = unassigned, .b = unassigned, .c = unassigned};
    reader.read(side, call.side);
    reader.read(uplo, call.uplo);
    reader.read(trans_a, call.trans_a);
    reader.read(trans_b, call.trans_b);
    reader.read(diag, call.diag);
    reader.read(m, call.m);
    reader.read(n, call.n);
    reader.read(k, call.k);
    reader.read(alpha, call.alpha);
    reader.read(beta, call.beta);
    return call;
  }
  // As for LAPACKE, plans need no workspace from their caller.
  LapackCall call{
      .routine = routine, .lwork = max_integer, .lrwork = max_integer, .liwork = max_integer};
  for (const Argument array : matrix_arrays) call[array] = unassigned;
  reader.read(jobz, call.jobz);
  reader.read(range, call.range);
  reader.read(uplo, call.uplo);
  reader.read(diag, call.diag);
  reader.read(itype, call.itype);
  reader.read(m, call.m);
  reader.read(n, call.n);
  reader.read(nrhs, call.nrhs);
  reader.read(abstol, call.abstol);
  if (call.range == 'V') {
    reader.read(vl, call.vl);
    reader.read(vu, call.vu);
  } else if (call.range == 'I') {
    reader.read(il, call.il);
    reader.read(iu, call.iu);
  }
  return call;
}

/// The conditions of CHK1MAT, or for the PBLAS of PB_Cchkmat.
bool contains_submatrix(const DistributedMatrix& matrix, Shape shape, bool may_be_replicated) {
  const auto contains_range = [&](const CyclicAxis& axis, std::int64_t length) {
    return axis.first_block_size >= 1 && axis.block_size >= 1 &&
           axis.source >= (may_be_replicated ? -1 : 0) && axis.source < axis.process_count &&
           axis.offset >= 0 && axis.offset + length <= axis.extent;
  };
  const auto& [rows, columns, local_data, leading_dimension] = matrix;
  return contains_range(rows, shape.rows) && contains_range(columns, shape.columns) &&
         leading_dimension >= 1 &&
         (leading_dimension >= rows.count_local(rows.extent) ||
          columns.count_local(columns.extent) == 0);
}

/// ScaLAPACK needs square blocks, and submatrices that start at the same block boundaries. The
/// eigensolvers also need equal descriptors.
bool meets_alignment_rules(const ScalapackCall& call, Operand operand) {
  const Routine routine = call.arguments.routine.get_serial();
  const DistributedMatrix& a = call.get_matrix(Operand::a);
  const DistributedMatrix& other = call.get_matrix(operand);
  const bool is_eigensolver = routine.get_lapack_row().kind == ProblemKind::eigen;
  const auto matches_axis = [&](const CyclicAxis& axis, const CyclicAxis& axis_of_a) {
    return axis.is_aligned() && axis.block_size == a.rows.block_size &&
           (!is_eigensolver ||
            std::tie(axis.extent, axis.source) == std::tie(axis_of_a.extent, axis_of_a.source));
  };
  if (!matches_axis(other.rows, a.rows) || other.rows.get_first_owner() != a.rows.get_first_owner())
    return false;
  if (routine.family == Family::gesv && operand == Operand::b) return true;
  return matches_axis(other.columns, a.columns) &&
         (operand == Operand::c || other.columns.get_first_owner() == a.columns.get_first_owner());
}

/// Returns the submatrix that the library checks against the descriptor, or an empty shape.
Shape get_checked_shape(const ScalapackCall& call, Operand operand) {
  const Shape shape = get_operand_access(call, operand).get_extent();
  const auto* lapack = std::get_if<LapackCall>(&call.serial);
  const bool is_z = lapack != nullptr && operand == Operand::c &&
                    (!shape.empty() || lapack->get_family() == Family::sygvx);
  return is_z ? Shape{lapack->n, lapack->n} : shape;
}

template <class Real>
void write_real_outputs(const ScalapackArguments& arguments, const ProcessGrid& grid,
                        bool has_vectors) {
  using enum ScalapackParameter;
  if (arguments.routine.has(scale)) *arguments.get_pointer<Real>(scale) = 1;
  if (arguments.routine.has(gap) && has_vectors)  // as p?stein does if there is no cluster
    std::fill_n(arguments.get_pointer<Real>(gap), grid.get_rank_count(), -1);
}

/// Each rank gets the pivots of its own rows, as indices in the whole matrix.
void write_pivots(const CyclicAxis& rows, std::span<const std::int32_t> pivots,
                  std::int32_t* local_pivots) {
  rows.for_each_range(0, std::ssize(pivots), [&](auto index, auto local_index, auto length) {
    std::ranges::transform(pivots.subspan(index, length), local_pivots + local_index,
                           [&](std::int32_t pivot) { return pivot + rows.offset; });
  });
}

}  // namespace

std::expected<ScalapackCall, SkipReason> decode_scalapack_call(const ScalapackArguments& arguments,
                                                               const ProcessGrid& grid) {
  const std::unexpected invalid{SkipReason::invalid_arguments};
  const Routine routine = arguments.routine.get_serial();
  ScalapackReader reader{arguments};
  ScalapackCall call{arguments, read_serial_call(routine, reader)};
  const auto* blas = std::get_if<BlasCall>(&call.serial);
  const auto* lapack = std::get_if<LapackCall>(&call.serial);
  if (blas != nullptr ? !is_valid(*blas) : !is_valid(*lapack)) return invalid;
  if (routine.family == Family::syevd && lapack->jobz != 'V') return invalid;
  if (blas != nullptr ? is_trivial(*blas) : is_trivial(*lapack))
    return std::unexpected{SkipReason::nothing_to_do};
  for (const Operand operand : all_operands) {
    const Shape shape = get_checked_shape(call, operand);
    if (shape.empty()) continue;
    const std::optional<DistributedMatrix> matrix = reader.read_matrix(operand, grid);
    if (!matrix || !contains_submatrix(*matrix, shape, blas != nullptr)) return invalid;
    call.matrices[std::to_underlying(operand)] = *matrix;
    if (lapack != nullptr && !meets_alignment_rules(call, operand)) return invalid;
  }
  call.global_hash = reader.get_hash();
  return call;
}

ArrayAccess get_operand_access(const ScalapackCall& call, Operand operand) {
  if (const auto* blas = std::get_if<BlasCall>(&call.serial)) {
    const Shape shape = get_shape(*blas, operand);
    if (operand != Operand::c) return {.read = shape};
    return {reads_output(*blas) ? shape : Shape{}, shape};
  }
  const auto& lapack = std::get<LapackCall>(call.serial);
  if (operand == Operand::b) return get_array_access(lapack, Argument::b);
  const ArrayAccess a = get_array_access(lapack, Argument::a);
  if (lapack.get_kind() != ProblemKind::eigen) return operand == Operand::a ? a : ArrayAccess{};
  if (operand == Operand::a) return {.read = a.read};
  return lapack.has(Argument::z) ? get_array_access(lapack, Argument::z)
                                 : ArrayAccess{.written = a.written};
}

void write_vector_outputs(const ScalapackCall& call, const ProcessGrid& grid,
                          std::int32_t found_count, std::span<const std::int32_t> values) {
  using enum ScalapackParameter;
  const auto* lapack = std::get_if<LapackCall>(&call.serial);
  if (lapack == nullptr) return;
  const ScalapackArguments& arguments = call.arguments;
  const auto fill_integers = [&](ScalapackParameter parameter, int count, std::int32_t value) {
    if (arguments.routine.has(parameter))
      std::fill_n(arguments.get_pointer<std::int32_t>(parameter), count, value);
  };
  const Precision precision = get_real_precision(lapack->routine.precision);
  const bool has_vectors = lapack->jobz == 'V';
  fill_integers(info, 1, 0);
  fill_integers(found, 1, found_count);
  if (has_vectors) {
    fill_integers(vector_count, 1, found_count);
    fill_integers(ifail, found_count, 0);
    fill_integers(iclustr, 2 * grid.get_rank_count(), 0);
  }
  (is_double(precision) ? write_real_outputs<double> : write_real_outputs<float>)(arguments, grid,
                                                                                  has_vectors);
  if (arguments.routine.has(w)) {
    std::memcpy(arguments.get_pointer<void>(w), values.data(),
                found_count * get_element_bytes(precision));
  }
  if (arguments.routine.has(ipiv))
    write_pivots(call.get_matrix(Operand::a).rows, values, arguments.get_pointer<int>(ipiv));
}

}  // namespace offramp
