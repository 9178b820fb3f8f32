#include "frontends/intercept/engine/scalapack/assembled_call.hpp"

#include "offload/plan/padding.hpp"

namespace offramp {

AssembledCall::AssembledCall(const ScalapackCall& call) : call_{call}, replicated_(2) {
  const Precision precision = call.arguments.routine.get_serial().precision;
  const std::int64_t element_bytes = get_element_bytes(precision);
  const auto* lapack = std::get_if<LapackCall>(&call.serial);
  for (const Operand operand : all_operands) {
    Matrix& matrix = matrices_[std::to_underlying(operand)];
    const Shape shape = get_operand_access(call, operand).get_extent();
    if (operand == Operand::c && lapack != nullptr && !lapack->has(Argument::z)) {
      matrix = matrices_.front();  // the serial routine returns its eigenvectors in A
    } else if (!shape.empty()) {
      matrix = {{.offset = segment_bytes_}, pad_leading_dimension(shape.rows, element_bytes)};
      // One extra column, because some kernels read slightly past the end.
      segment_bytes_ += round_up<std::uint64_t>(
          matrix.leading_dimension * (shape.columns + 1) * element_bytes, 256);
    }
  }
  if (lapack == nullptr) return;
  if (lapack->has(Argument::ipiv)) replicated_.resize(2 + lapack->get_min_dimension());
  if (lapack->has(Argument::w))
    replicated_.resize(2 + (lapack->n * (is_double(precision) ? 2 : 1)));
  if (lapack->has(Argument::found)) unused_outputs_.resize(2 * lapack->n);
  replicated_[1] = static_cast<std::int32_t>(lapack->n);
}

Matrix AssembledCall::get_matrix(Operand operand, std::byte* segment) const {
  const auto& [start, leading_dimension] = matrices_[std::to_underlying(operand)];
  return {Location::from_pointer(segment).offset_by(start.offset), leading_dimension};
}

MathCall AssembledCall::make_serial_call(std::byte* segment) {
  MathCall serial = call_.serial;
  if (auto* blas = std::get_if<BlasCall>(&serial)) {
    for (const Operand operand : all_operands)
      blas->get_matrix(operand) = get_matrix(operand, segment);
    return serial;
  }
  auto& lapack = std::get<LapackCall>(serial);
  const auto assign_array = [&](Argument array, const Matrix& matrix) {
    lapack[array] = lapack.has(array) ? matrix : Matrix{};
  };
  assign_array(Argument::a, get_matrix(Operand::a, segment));
  assign_array(Argument::b, get_matrix(Operand::b, segment));
  assign_array(Argument::z, get_matrix(Operand::c, segment));
  assign_array(Argument::vt, {});
  assign_array(Argument::info, {Location::from_pointer(replicated_.data())});
  assign_array(Argument::found, {Location::from_pointer(&replicated_[1])});
  for (const Argument array : {Argument::w, Argument::ipiv})
    assign_array(array, {Location::from_pointer(get_values().data())});
  for (const Argument array : {Argument::isuppz, Argument::ifail})
    assign_array(array, {Location::from_pointer(unused_outputs_.data())});
  return serial;
}

Shape AssembledCall::get_result_shape(Operand operand) const {
  Shape shape = get_operand_access(call_, operand).written;
  if (operand == Operand::c && call_.arguments.routine.has(ScalapackParameter::found))
    shape.columns = get_found_count();
  return shape;
}

}  // namespace offramp
