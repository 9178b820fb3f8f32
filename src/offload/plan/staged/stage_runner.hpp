// The operations from which a LAPACK driver is rebuilt. An algorithm that is written with them can
// be either executed or only listed, for its cost.
#pragma once

#include <functional>

#include "calls/math_call.hpp"
#include "calls/math_library.hpp"
#include "offload/plan/host_matrix.hpp"

namespace offramp {

/// How `StageRunner::assign` maps its source to its target.
struct Assignment {
  bool is_adjoint = false;
  double diagonal_padding = 0;  ///< for diagonal elements outside the source; the others are 0
};

/// All arrays are scratch in host memory. A stage that fails throws, and so ends the algorithm.
class StageRunner {
 public:
  explicit StageRunner(const LapackCall& call)
      : precision{call.routine.precision}, is_ilp64_{call.is_ilp64} {}
  virtual ~StageRunner() = default;

  /// The contents are undefined. While stages are only listed, there is no memory.
  virtual Matrix allocate(Shape shape, std::int64_t element_bytes) = 0;
  Matrix allocate(Shape shape) { return allocate(shape, get_element_bytes(precision)); }
  Matrix allocate_real(Shape shape) { return allocate(shape, get_element_bytes(real_precision)); }
  Location allocate_integers(std::int64_t count) { return allocate({count, 1}, 8).start; }

  /// Runs the named algorithm of a LAPACK routine, or a BLAS routine.
  virtual void run_on_device(const MathCall& call) = 0;
  virtual void run_on_host(const LapackCall& call) = 0;
  virtual void run_auxiliary(Auxiliary routine, Precision routine_precision,
                             std::span<const AuxiliaryArgument> arguments) = 0;

  /// Runs `work`, which makes about one pass over `shape`. Only it may access an array.
  virtual void run_pass(Shape shape, const std::function<void(ThreadPool&)>& work) = 0;

  /// Writes all of `target`. `source` may be smaller, an upper triangle, or real.
  void assign(const Matrix& target, Shape shape, const HostMatrix& source,
              Assignment assignment = {});

  /// Returns a copy of the conjugate transpose of `matrix`, which has `shape`.
  Matrix make_adjoint(const Matrix& matrix, Shape shape);

  /// Returns a call with m and n from `shape`. It needs neither `info` nor a workspace.
  LapackCall make_call(Family family, Shape shape) const;

  const Precision precision;
  const Precision real_precision = get_real_precision(precision);
  const char adjoint = std::to_underlying(get_adjoint(precision));

 private:
  bool is_ilp64_;
};

/// Householder reflectors in the format of geqrf, and the Q that is their product.
struct Reflectors {
  /// Runs geqrf in place on the device.
  static Reflectors factorize(StageRunner& runner, const Matrix& matrix, Shape shape);

  /// Multiplies `other` from the left by Q, or by its adjoint.
  void apply(StageRunner& runner, char trans, const Matrix& other, std::int64_t column_count) const;

  Matrix vectors;
  Shape shape;
  Matrix tau;
};

}  // namespace offramp
