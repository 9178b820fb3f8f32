#include "calls/scalapack_workspace.hpp"

#include <cstring>

#include "base/units.hpp"

namespace offramp {
namespace {

constexpr std::array workspace_parameters{ScalapackParameter::work, ScalapackParameter::rwork,
                                          ScalapackParameter::iwork};

/// Returns the minimum `lwork` of a routine with a `range`, whose query reports more: the optimum.
/// For range 'V' it is the minimum that guarantees all eigenvectors.
std::int64_t compute_min_work_length(const LapackCall& call, const DistributedMatrix& a) {
  const std::int64_t n = call.n;
  const std::int64_t block = a.rows.block_size;
  const auto count_on_first_process = [&](std::int64_t count, const CyclicAxis& axis) {
    return CyclicAxis{count, block, block, 0, 0, axis.process_count, 0}.count_local(count);
  };
  const bool is_mrrr = call.get_family() == Family::syevr;
  const std::int64_t min_count = is_mrrr ? 0 : std::max<std::int64_t>(block, 2);
  const std::int64_t order = std::max(n, min_count);
  const std::int64_t vector_count = call.range == 'I' ? call.iu - call.il + 1 : n;
  const std::int64_t rows = count_on_first_process(order, a.rows);
  const std::int64_t columns = count_on_first_process(std::max(vector_count, min_count), a.columns);
  const std::int64_t vectors_per_rank =
      divide_up(vector_count, a.rows.process_count * a.columns.process_count);
  const std::int64_t local_size = (rows * columns) + (2 * block * block);
  const bool has_vectors = call.jobz == 'V';

  if (is_complex(call.routine.precision)) {
    if (!has_vectors) return n + std::max(block * (rows + 1), is_mrrr ? 3 * block : 3);
    return n + (block *
                (rows + block + (is_mrrr ? columns : count_on_first_process(order, a.columns))));
  }
  if (is_mrrr) {
    return (5 * n) + 2 +
           (has_vectors ? std::max(18 * n, local_size) + ((vectors_per_rank + 2) * n) : 12 * n);
  }
  return (5 * n) + (has_vectors ? std::max(5 * order, local_size) + (vectors_per_rank * order)
                                : std::max(5 * order, block * (rows + 1)));
}

}  // namespace

ScalapackWorkspace::ScalapackWorkspace(const ScalapackCall& call, void* function) : call_{call} {
  const auto& [routine, frame] = call.arguments;
  if (!routine.has(ScalapackParameter::work)) return;
  std::array<Word, 40> words{};
  words.fill(1);  // Fortran's hidden string lengths follow `info`
  const std::size_t info_index = routine.get_argument_index(ScalapackParameter::info);
  for (std::size_t i = 0; i < info_index; ++i) words[i] = frame[Frame::get_integer_word(i)];
  words[info_index] = reinterpret_cast<Word>(&info_);
  const std::int32_t query_length = -1;
  for (std::size_t i = 0; i < results_.size(); ++i) {
    if (!routine.has(workspace_parameters[i])) continue;
    const std::size_t index = routine.get_argument_index(workspace_parameters[i]);
    words[index] = reinterpret_cast<Word>(results_[i].data());
    words[index + 1] = reinterpret_cast<Word>(&query_length);
  }
  std::apply(
      [&](auto... word) { reinterpret_cast<void (*)(decltype(word)...)>(function)(word...); },
      words);
}

std::int64_t ScalapackWorkspace::get_queried_size(std::size_t index) const {
  const Word word = results_[index].front();
  if (workspace_parameters[index] == ScalapackParameter::iwork)
    return static_cast<std::int32_t>(word);
  return static_cast<std::int64_t>(is_double(call_.arguments.routine.get_serial().precision)
                                       ? std::bit_cast<double>(word)
                                       : std::bit_cast<float>(static_cast<std::uint32_t>(word)));
}

bool ScalapackWorkspace::is_sufficient() const {
  const ScalapackRoutine routine = call_.arguments.routine;
  for (std::size_t i = 0; i < results_.size(); ++i) {
    if (!routine.has(workspace_parameters[i])) continue;
    std::int64_t min_length = get_queried_size(i);
    if (i == 0 && routine.has(ScalapackParameter::range)) {
      min_length = std::min(min_length, compute_min_work_length(std::get<LapackCall>(call_.serial),
                                                                call_.get_matrix(Operand::a)));
    }
    if (call_.arguments.read_integer(workspace_parameters[i], 1) < min_length) return false;
  }
  return info_ == 0;
}

void ScalapackWorkspace::report_sizes() const {
  const Precision precision = call_.arguments.routine.get_serial().precision;
  const std::array<std::int64_t, 3> element_bytes{
      get_element_bytes(precision), get_element_bytes(get_real_precision(precision)), 4};
  for (std::size_t i = 0; i < results_.size(); ++i) {
    if (!call_.arguments.routine.has(workspace_parameters[i])) continue;
    std::memcpy(call_.arguments.get_pointer<void>(workspace_parameters[i]), results_[i].data(),
                element_bytes[i]);
  }
}

}  // namespace offramp
