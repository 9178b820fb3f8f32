#include "offload/plan/staged/stage_runner.hpp"

#include "offload/plan/lapack/dense.hpp"

namespace offramp {
namespace {

/// A square of this order from each matrix fits the first cache level.
constexpr std::int64_t block_size = 32;

template <class Element, class Source>
void assign_elements(ThreadPool& thread_pool, const Matrix& target, Shape shape,
                     const DenseView<Source>& source, Assignment assignment) {
  const auto [rows, columns, part] = source.get_shape();
  const auto get_element = [&](std::int64_t i, std::int64_t j) -> DenseView<Source>::Wide {
    if (assignment.is_adjoint) std::swap(i, j);
    if (i >= rows || j >= columns || (part == Part::upper && i > j))
      return i == j ? assignment.diagonal_padding : 0;
    return assignment.is_adjoint ? conjugate(source.at(i, j)) : source.at(i, j);
  };
  auto* data = reinterpret_cast<Element*>(target.start.get_pointer());
  thread_pool.for_each(divide_up(shape.columns, block_size), [&](std::int64_t band) {
    const std::int64_t end = std::min((band + 1) * block_size, shape.columns);
    for (std::int64_t top = 0; top < shape.rows; top += block_size) {
      for (std::int64_t j = band * block_size; j < end; ++j) {
        for (std::int64_t i = top; i < std::min(top + block_size, shape.rows); ++i)
          data[i + (j * target.leading_dimension)] = static_cast<Element>(get_element(i, j));
      }
    }
  });
}

}  // namespace

void StageRunner::assign(const Matrix& target, Shape shape, const HostMatrix& source,
                         Assignment assignment) {
  run_pass(shape, [&](ThreadPool& thread_pool) {
    with_element_type(precision, [&]<class Element>(Element element) {
      const auto assign_from = [&]<class Source>(Source) {
        assign_elements<Element, Source>(thread_pool, target, shape,
                                         {thread_pool, source.matrix, source.shape}, assignment);
      };
      source.precision == precision ? assign_from(element) : assign_from(std::real(element));
    });
  });
}

Matrix StageRunner::make_adjoint(const Matrix& matrix, Shape shape) {
  const Matrix result = allocate({shape.columns, shape.rows});
  assign(result, {shape.columns, shape.rows}, {matrix, shape, precision}, {.is_adjoint = true});
  return result;
}

LapackCall StageRunner::make_call(Family family, Shape shape) const {
  return {
      .routine = {family, precision}, .is_ilp64 = is_ilp64_, .m = shape.rows, .n = shape.columns};
}

Reflectors Reflectors::factorize(StageRunner& runner, const Matrix& matrix, Shape shape) {
  LapackCall call = runner.make_call(Family::geqrf, shape);
  call[Argument::a] = matrix;
  call[Argument::tau] = runner.allocate({shape.columns, 1});
  runner.run_on_device(call);
  return {matrix, shape, call[Argument::tau]};
}

void Reflectors::apply(StageRunner& runner, char trans, const Matrix& other,
                       std::int64_t column_count) const {
  if (shape.empty()) return;
  LapackCall call = runner.make_call(Family::ormqr, {shape.rows, column_count});
  call.trans = trans;
  call.k = shape.columns;
  call[Argument::a] = vectors;
  call[Argument::tau] = tau;
  call[Argument::b] = other;
  runner.run_on_device(call);
}

}  // namespace offramp
