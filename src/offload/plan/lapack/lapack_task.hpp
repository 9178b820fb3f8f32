// The one task of a LAPACK call that a device computes whole.
#pragma once

#include "calls/frame.hpp"
#include "offload/execution_plan.hpp"
#include "offload/plan/lapack/input_check.hpp"
#include "offload/plan/lapack/launches.hpp"
#include "offload/plan/lapack/result.hpp"

namespace offramp {

/// If the host can address the device's memory, the result is verified there and then copied.
/// Otherwise its matrices stream straight into the caller's arrays, and the inputs that they
/// overwrite are backed up while the device computes. That saves pinning a buffer and one copy.
class LapackTask final : public TaskList {
 public:
  LapackTask(LapackInput& input, const LapackLaunches& launches, Context& context)
      : input_{input}, launches_{launches}, context_{context} {}

  TaskRequirements get_requirements() const override;
  Event submit_task(std::size_t index, TaskResources& resources) override;
  std::optional<int> commit_task(std::size_t index, TaskResources& resources) override;

  /// Must be called if the task has ended without a commit.
  void restore_inputs() const noexcept;

 private:
  Event upload_input(Stream& stream, const Buffer& memory, Argument array) const;
  void write_ones(Stream& stream, const Buffer& memory, const Matrix& target, std::int64_t count);
  void write_identity(Stream& stream, const Buffer& memory, const Matrix& target);
  void back_up_inputs();
  bool has_finite_checksums() const;
  bool has_nonzero_info(const LapackCall& computed) const;
  void download_matrices(Stream& stream, const Buffer& memory, LapackResult& result);

  LapackInput& input_;
  const LapackCall& call_ = input_.call;
  const LapackLaunches& launches_;
  Context& context_;
  std::vector<std::array<Word, 2>> ones_;
  std::vector<std::byte> vectors_;  ///< the downloaded arrays that are not matrices
  Pool::Block backup_memory_;
  LapackCall backup_ = call_;  ///< has the original inputs, even once the caller's arrays do not
  bool has_overwritten_inputs_ = false;
};

}  // namespace offramp
