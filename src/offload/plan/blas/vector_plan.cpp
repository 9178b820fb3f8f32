#include "offload/plan/blas/vector_plan.hpp"

#include "offload/plan/blas/scaling.hpp"
#include "offload/plan/lapack/dense.hpp"
#include "offload/plan_executor.hpp"

namespace offramp {
namespace {

/// Copies a vector between two increments. Applied twice, the transformation is undone.
void copy_vector(const HostMatrix& source, const Matrix& target, bool reverses, bool conjugates) {
  with_element_type(source.precision, [&]<class Element>(Element) {
    const auto* from = reinterpret_cast<const Element*>(source.matrix.start.get_pointer());
    auto* to = reinterpret_cast<Element*>(target.start.get_pointer());
    const std::int64_t length = source.shape.columns;
    for (std::int64_t i = 0; i < length; ++i) {
      Element value = from[(reverses ? length - 1 - i : i) * source.matrix.leading_dimension];
      if constexpr (!std::is_arithmetic_v<Element>) value = conjugates ? std::conj(value) : value;
      to[i * target.leading_dimension] = value;
    }
  });
}

/// The device's memory has the output vector, the input vector and, unless it is read in a mirror,
/// the matrix. A matrix that could be in a mirror has a mirror's layout, which can affect the bits.
class VectorTask final : public TaskList {
 public:
  VectorTask(const BlasCall& call, const Residency& residency) : call_{call} {
    if (!is_cacheable(matrix_) || !matrix_.is_aligned()) return;
    matrix_offset_ += matrix_.get_span().begin % Mirror::alignment;
    leading_dimension_ = call.a.leading_dimension;
    requests_ = residency.list_requests();
    for (ResidentRequest& request : requests_) request.use = ResidentRequest::Use::required;
  }

  TaskRequirements get_requirements() const override {
    const std::uint64_t matrix_bytes =
        requests_.empty() ? get_device_pitch() * matrix_.shape.columns : 0;
    return {.device_bytes = matrix_offset_ + matrix_bytes + Mirror::alignment,
            .resident_requests = requests_};
  }

  Event submit_task(std::size_t /*index*/, TaskResources& resources) override {
    Stream& stream = resources.streams.compute;
    const Buffer& memory = *resources.memory;
    const auto [reverses_b, reverses_c, conjugates] = call_.vector_transform;
    copy_vector(input_, get_host_copy(input_offset_), reverses_b, conjugates);
    if (reads_output(call_)) copy_vector(output_, get_host_copy(0), reverses_c, conjugates);
    stream.upload({memory}, vectors_.data(), 0, {vectors_.size()});

    const std::byte* data = matrix_.get_span().data();
    const Extent extent = matrix_.get_extent();
    BlasCall launch = call_;
    if (const auto mirror =
            resources.resident.find_input(stream, data, matrix_.get_pitch(), extent)) {
      launch.a.start = mirror->buffer.at(mirror->offset);
    } else {
      stream.upload({memory, matrix_offset_, get_device_pitch()}, data, matrix_.get_pitch(), extent,
                    matrix_.get_triangle());
      launch.a = {memory.at(matrix_offset_), leading_dimension_};
    }
    launch.b = {memory.at(input_offset_)};
    launch.c = {memory.at(0)};
    stream.submit(launch);
    return stream.download(vectors_.data(), 0, {memory}, {output_.get_extent().get_bytes()});
  }

  // How Inf and NaN spread, and which flags they raise, depends on the library.
  std::optional<int> commit_task(std::size_t /*index*/, TaskResources& resources) override {
    const Matrix result = get_host_copy(0);
    if (!is_all_finite(resources.context.get_thread_pool(),
                       {result, {output_.shape.columns, 1}, output_.precision}))
      return std::nullopt;
    copy_vector({result, output_.shape, output_.precision}, call_.c,
                call_.vector_transform.reverses_c, call_.vector_transform.conjugates);
    return 0;
  }

 private:
  static std::uint64_t get_padded_bytes(const HostMatrix& vector) {
    return round_up<std::uint64_t>(vector.get_extent().get_bytes(), Mirror::alignment);
  }

  std::uint64_t get_device_pitch() const { return leading_dimension_ * call_.get_element_bytes(); }

  Matrix get_host_copy(std::uint64_t offset) {
    return {Location::from_pointer(vectors_.data() + offset)};
  }

  const BlasCall& call_;
  HostMatrix matrix_ = get_host_matrix(call_, Operand::a);
  HostMatrix input_ = get_host_matrix(call_, Operand::b);
  HostMatrix output_ = get_host_matrix(call_, Operand::c);
  std::uint64_t input_offset_ = get_padded_bytes(output_);
  std::vector<std::byte> vectors_ =
      std::vector<std::byte>(input_offset_ + get_padded_bytes(input_));
  std::uint64_t matrix_offset_ = vectors_.size();
  std::int64_t leading_dimension_ = matrix_.shape.rows;
  std::vector<ResidentRequest> requests_;
};

class VectorPlan final : public ExecutionPlan {
 public:
  VectorPlan(const BlasCall& call, Residency residency)
      : call_{call}, residency_{std::move(residency)} {}

  std::vector<Workload> list_workloads(const CostModel& model) const override {
    Workload load{.device_work = list_work(call_),
                  .transfers = count_transfer_bytes(call_),
                  .round_trip_count = 1};
    if (const HostMatrix matrix = get_host_matrix(call_, Operand::a); matrix.is_aligned()) {
      load.transfers.upload = std::max<double>(load.transfers.upload, matrix.get_span().size());
      residency_.apply_savings(model, load);
    }
    return {load};
  }

  bool run(PlanExecutor& executor) override {
    Context& context = executor.get_first_context();
    if (!can_reorder_scaling(context.get_thread_pool(), call_))
      return executor.skip_call(SkipReason::unusual_input);
    if (std::max(call_.m, call_.n) > std::numeric_limits<std::int32_t>::max())
      return executor.skip_call(SkipReason::unsupported);
    VectorTask task{call_, residency_};
    return executor.run_single_task(task);
  }

 private:
  BlasCall call_;
  Residency residency_;
};

}  // namespace

std::unique_ptr<ExecutionPlan> build_vector_plan(const BlasCall& call, const Residency& residency) {
  return std::make_unique<VectorPlan>(call, residency);
}

}  // namespace offramp
