#include "offload/calibration/sample_problem.hpp"

#include <algorithm>
#include <cmath>

#include "calls/workspace.hpp"
#include "offload/plan/lapack/arrays.hpp"
#include "offload/plan/lapack/dense.hpp"

namespace offramp {
namespace {

/// Returns a pseudorandom value in [-1, 1] that is equal for (i, j) and (j, i).
double generate_symmetric_noise(std::uint64_t i, std::uint64_t j, std::uint64_t seed) {
  std::uint64_t bits = ((i + 1) * (j + 1) * 0x9e3779b97f4a7c15) ^ ((i + j + seed) << 32);
  bits = (bits ^ (bits >> 31)) * 0xbf58476d1ce4e5b9;
  return static_cast<double>(static_cast<std::int64_t>(bits ^ (bits >> 29))) * 0x1p-63;
}

template <class Element>
void fill_matrix(const Matrix& matrix, Shape shape, std::uint64_t seed, bool is_symmetric) {
  auto* data = reinterpret_cast<Element*>(matrix.start.get_pointer());
  const double amplitude = 0.6 / std::sqrt(shape.rows);
  for (std::int64_t j = 0; j < shape.columns; ++j) {
    for (std::int64_t i = 0; i < shape.rows; ++i) {
      const bool is_one = i == j || shape.columns == 1;
      data[i + (j * matrix.leading_dimension)] =
          is_one
              ? 1
              : amplitude * generate_symmetric_noise(i, j, seed + (is_symmetric || i < j ? 0 : 1));
    }
  }
}

}  // namespace

SampleProblem::SampleProblem(const LapackCall& sizes, const MathLibrary* library) : call_{sizes} {
  for (const Argument array : data_arrays) {
    const ArrayAccess access = get_array_access(call_, array);
    const std::int64_t leading_dimension = std::max<std::int64_t>(1, access.get_extent().rows);
    // One extra column, because some kernels read slightly past the end.
    auto& bytes = arrays_.emplace_back(leading_dimension * (access.get_extent().columns + 1) *
                                       access.element_bytes);
    call_[array] = {Location::from_pointer(bytes.data()), leading_dimension};
  }
  if (library == nullptr) return;
  const Workspace workspace{*library, call_};
  workspace.assign_to(call_,
                      Location::from_pointer(arrays_.emplace_back(workspace.get_bytes()).data()));
}

const LapackCall& SampleProblem::reset_inputs(std::uint64_t seed) {
  for (const Argument array : {Argument::a, Argument::b, Argument::tau}) {
    const Shape read = get_array_access(call_, array).read;
    if (read.empty()) continue;
    with_element_type(call_.routine.precision, [&]<class Element>(Element) {
      fill_matrix<Element>(call_[array], read, seed + static_cast<std::uint64_t>(array),
                           call_.get_kind() != ProblemKind::nonsymmetric);
    });
  }
  for (std::int64_t i = 0; i < get_array_access(call_, Argument::ipiv).read.rows; ++i) {
    set_integer(call_, Argument::ipiv, i, call_.get_family() == Family::geqp3 ? 0 : i + 1);
  }
  return call_;
}

}  // namespace offramp
