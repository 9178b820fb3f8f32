#include "calls/lapack_call.hpp"

#include <algorithm>
#include <string_view>

namespace offramp {
namespace {

using enum Family;

bool is_among(char letter, std::string_view letters) { return letters.contains(letter); }

ArrayAccess make_input(Shape shape) { return {.read = shape}; }
ArrayAccess make_output(Shape shape) { return {.written = shape}; }
ArrayAccess make_in_out(Shape shape) { return {shape, shape}; }

Shape get_triangle(const LapackCall& call) {
  return {call.n, call.n, static_cast<Part>(call.uplo)};
}

ArrayAccess get_a_access(const LapackCall& call) {
  const Shape full{call.get_row_count(), call.n};
  const bool is_read_only = call.get_factor_use() == FactorUse::apply;
  switch (call.get_kind()) {
    case ProblemKind::lu:
    case ProblemKind::cholesky:
    case ProblemKind::triangular:
    case ProblemKind::indefinite:
    case ProblemKind::standard_form:
    case ProblemKind::reduction: {
      const Shape shape = call.has(Argument::uplo) ? get_triangle(call) : full;
      return is_read_only ? make_input(shape) : make_in_out(shape);
    }
    case ProblemKind::qr:
      if (call.get_family() == ormqr) return make_input({get_q_order(call), call.k, Part::lower});
      if (call.get_family() == ormtr)
        return make_input({get_q_order(call), get_q_order(call), static_cast<Part>(call.uplo)});
      return {call.get_family() == orgqr ? Shape{call.m, call.k, Part::lower} : full, full};
    case ProblemKind::least_squares:
      return call.get_family() == gels ? make_in_out(full) : make_input(full);
    case ProblemKind::eigen:
      return {get_triangle(call), call.jobz == 'V' && !call.has(Argument::z) ? full : Shape{}};
    case ProblemKind::nonsymmetric: {
      const bool returns_schur_form = call.get_family() == geevx || call.allows_any_algorithm;
      return {full, returns_schur_form && computes_vectors(call) ? full : Shape{}};
    }
    case ProblemKind::svd:
      break;
  }
  const auto [jobu, jobvt] = get_singular_vector_jobs(call);
  if (jobu == 'O') return {full, {call.m, call.get_min_dimension()}};
  return {full, jobvt == 'O' ? Shape{call.get_min_dimension(), call.n} : Shape{}};
}

ArrayAccess get_b_access(const LapackCall& call) {
  if (call.get_kind() == ProblemKind::eigen) return make_in_out(get_triangle(call));
  if (call.get_family() == sygst) return make_input(get_triangle(call));
  if (call.has(Argument::side)) return make_in_out({call.m, call.n});
  return {{call.trans == 'N' ? call.get_row_count() : call.n, call.nrhs},
          {std::max(call.get_row_count(), call.n), call.nrhs}};
}

Shape get_z_shape(const LapackCall& call) {
  if (call.get_kind() != ProblemKind::svd) {
    if (call.jobz != 'V') return {};
    return {call.n, call.range == 'I' ? call.iu - call.il + 1 : call.n};
  }
  const char job = get_singular_vector_jobs(call).first;
  return is_among(job, "AS") ? Shape{call.m, job == 'A' ? call.m : call.get_min_dimension()}
                             : Shape{};
}

Shape get_vt_shape(const LapackCall& call) {
  if (call.jobvt == 'V') return {call.n, call.n};
  const char job = get_singular_vector_jobs(call).second;
  return is_among(job, "AS") ? Shape{job == 'A' ? call.n : call.get_min_dimension(), call.n}
                             : Shape{};
}

ArrayAccess get_access_shapes(const LapackCall& call, Argument array) {
  const Shape vector{call.get_min_dimension(), 1};
  const bool factorizes = call.get_factor_use() == FactorUse::factorize;
  switch (array) {
    case Argument::a:
      return get_a_access(call);
    case Argument::b:
      return get_b_access(call);
    case Argument::z:
      return make_output(get_z_shape(call));
    case Argument::vt:
      return make_output(get_vt_shape(call));
    case Argument::tau:
      if (call.get_family() == sytrd) return make_output({call.n - 1, 1});
      if (call.get_family() == ormtr) return make_input({get_q_order(call) - 1, 1});
      return factorizes ? make_output(vector) : make_input({call.k, 1});
    case Argument::ipiv:
      if (call.get_family() == geqp3) return make_in_out({call.n, 1});
      return factorizes ? make_output(vector) : make_input(vector);
    case Argument::e:
      return make_output({vector.rows - 1, 1});
    case Argument::rconde:
      return make_output(is_among(call.sense, "EB") ? vector : Shape{});
    case Argument::rcondv:
      return make_output(is_among(call.sense, "VB") ? vector : Shape{});
    case Argument::isuppz:
      return make_output({2 * call.n, 1});
    case Argument::taup:
    case Argument::w:
    case Argument::wi:
    case Argument::scale:
    case Argument::ifail:
      return make_output(vector);
    default:
      return make_output({1, 1});
  }
}

}  // namespace

Shape ArrayAccess::get_extent() const {
  return {std::max(read.rows, written.rows), std::max(read.columns, written.columns)};
}

ArrayAccess get_array_access(const LapackCall& call, Argument array) {
  if (!call.has(array)) return {};
  ArrayAccess result = get_access_shapes(call, array);
  result.element_bytes = get_element_bytes(call.get_precision(array));
  if (is_integer_array(array)) result.element_bytes = call.is_ilp64 ? 8 : 4;
  return result;
}

std::pair<char, char> get_singular_vector_jobs(const LapackCall& call) {
  if (call.get_family() != gesdd) return {call.jobu, call.jobvt};
  if (call.jobz != 'O') return {call.jobz, call.jobz};
  return call.m >= call.n ? std::pair{'O', 'A'} : std::pair{'A', 'O'};
}

bool computes_vectors(const LapackCall& call) {
  return call.jobz != 'N' || call.jobu != 'N' || call.jobvt != 'N';
}

bool is_trivial(const LapackCall& call) {
  return call.get_min_dimension() == 0 || (call.has(Argument::nrhs) && call.nrhs == 0) ||
         (call.has(Argument::k) && call.k == 0);
}

bool is_workspace_query(const LapackCall& call) {
  return call.lwork == -1 || call.lrwork == -1 || call.liwork == -1;
}

double count_flops(const LapackCall& call) {
  const auto [lu, solve, cube, vector_factor] = call.routine.get_lapack_row().flops;
  const auto min_size = static_cast<double>(call.get_min_dimension());
  const auto max_size = static_cast<double>(std::max(call.get_row_count(), call.n));
  std::int64_t reflector_count = call.has(Argument::k) ? call.k : 0;
  if (call.get_family() == ormtr) reflector_count = get_q_order(call);
  const auto columns = static_cast<double>(call.nrhs + reflector_count);
  const double real_flops = (lu * min_size * min_size * (max_size - (min_size / 3))) +
                            (solve * 2 * min_size * max_size * columns) +
                            (cube * min_size * min_size * min_size);
  return real_flops * (computes_vectors(call) ? vector_factor : 1) *
         (is_complex(call.routine.precision) ? 4 : 1);
}

}  // namespace offramp
