// The entry point for BLAS and LAPACK. The routine tables define each signature.
#include <algorithm>
#include <cstring>

#include "base/text.hpp"
#include "calls/lapack_encode.hpp"
#include "frontends/api/arguments.hpp"
#include "frontends/api/math_calls.hpp"

using namespace offramp;
using namespace offramp::api;

namespace {

constexpr std::int32_t integer_type = OFFRAMP_TYPE('i', 4);

Routine find_routine(const std::string& name) {
  const auto* found = std::ranges::find_if(
      linear_algebra_routines, [&](Routine routine) { return SymbolName{routine}.view() == name; });
  if (found == linear_algebra_routines.end()) {
    fail(ErrorCode::bad_argument,
         "routine '{}' is not among the supported BLAS and LAPACK routines", name);
  }
  return *found;
}

/// The downloaded values from which LAPACK's `info` is computed.
struct LapackStatus {
  Routine routine;
  std::vector<std::int32_t> info_values;
  std::vector<std::byte> diagonal;  ///< of trsm's triangle: trsm does not detect singularity

  std::int32_t get_info() const {
    for (const std::int32_t value : info_values) {
      if (value != 0) return value;
    }
    const std::size_t element_bytes = get_element_bytes(routine.precision);
    const std::size_t real_bytes = get_element_bytes(get_real_precision(routine.precision));
    for (std::size_t offset = 0; offset < diagonal.size(); offset += element_bytes) {
      bool is_zero = true;
      for (std::size_t i = 0; i < element_bytes; ++i) {  // of either sign
        is_zero &= (diagonal[offset + i] &
                    std::byte(i % real_bytes == real_bytes - 1 ? 0x7f : 0xff)) == std::byte{};
      }
      if (is_zero) return static_cast<std::int32_t>(offset / element_bytes) + 1;
    }
    return 0;
  }

  void report_info(std::int32_t* destination) const {
    if (destination != nullptr) {
      *destination = get_info();
    } else if (get_info() != 0) {
      fail(ErrorCode::failed, "{} ended with info = {}", SymbolName{routine}.view(), get_info());
    }
  }
};

class RoutineCall {
 public:
  RoutineCall(Runtime& runtime, OpenStream& open_stream, Routine routine,
              std::span<const offramp_arg> args)
      : open_stream_{open_stream}, routine_{routine}, args_{args}, arrays_{runtime, open_stream} {}

  Event enqueue_blas() {
    const auto& signature = routine_.get_blas_row().signature;
    check_argument_count(signature.end() - signature.begin(), args_.size());
    BlasCall call{routine_};
    std::array<std::size_t, all_operands.size()> operand_indices{};
    for (std::size_t index = 0; const Parameter parameter : signature) {
      if (is_matrix(parameter)) {
        operand_indices[(static_cast<int>(parameter) - static_cast<int>(Parameter::a)) / 2] = index;
      }
      visit_member(call, parameter, [&](auto& member) {
        read_argument(index++, member, is_real_scalar(parameter, routine_.precision));
      });
    }
    require_valid(call);
    if (get_shape(call, Operand::c).empty()) return open_stream_.stream.record();
    for (const Operand operand : all_operands) {
      bind_array(operand_indices[static_cast<int>(operand)], call.get_matrix(operand),
                 get_shape(call, operand), get_type_code(routine_.precision));
    }
    // With k=0 nothing reads A or B, but a device's library may require valid addresses.
    for (const Operand operand : {Operand::a, Operand::b}) {
      if (get_depth(call) == 0) call.get_matrix(operand).start = call.get_matrix(Operand::c).start;
    }
    if (!open_stream_.device->context.get_info().can_run(routine_))
      fail(ErrorCode::unsupported, "the device has no {}",
           routine_.is_level2() ? "level-2 BLAS" : "FP64");
    if (!open_stream_.device->has_blas &&
        !open_stream_.device->context.get_device().prepare(call)) {
      fail(ErrorCode::unavailable, "the device's BLAS cannot be loaded; see 'offramp doctor'");
    }
    open_stream_.device->has_blas = true;
    return arrays_.copy_out(submit_plan(open_stream_, arrays_, call).done);
  }

  Event enqueue_lapack() {
    std::vector<Argument> parameters;
    // As in LAPACKE, the parameters exclude the workspaces and `info`.
    for_each_argument(routine_, Convention::lapacke,
                      [&](Argument argument, std::size_t) { parameters.push_back(argument); });
    std::int32_t* info =
        args_.size() == parameters.size() + 1 ? get_info_pointer(args_.back()) : nullptr;
    check_argument_count(parameters.size(), args_.size() - (info != nullptr ? 1 : 0));

    LapackCall call{routine_};
    for (std::size_t index = 0; index < parameters.size(); ++index) {
      visit_member(call, parameters[index],
                   [&](auto& member) { read_argument(index, member, true); });
    }
    require_valid(call);
    // LAPACK factors a matrix even when there is no right-hand side.
    if (call.nrhs == 0 && call.get_family() == Family::gesv)
      call = {.routine = routine_.with_family(Family::getrf),
              .m = call.n,
              .n = call.n,
              .arrays = call.arrays};
    for (const auto& [driver, factorization] : {std::pair{Family::posv, Family::potrf},
                                                {Family::sysv, Family::sytrf},
                                                {Family::hesv, Family::hetrf}}) {
      if (call.nrhs == 0 && call.get_family() == driver) call.routine.family = factorization;
    }
    if (is_trivial(call)) {
      if (call.get_family() == Family::orgqr && call.n > 0)
        fail(ErrorCode::unsupported, "k=0 is not supported: expected at least 1");
      if (info != nullptr) *info = 0;
      return open_stream_.stream.record();
    }
    DeviceRange a;
    for (std::size_t index = 0; index < parameters.size(); ++index) {
      const Argument array = parameters[index];
      if (array > Argument::info) continue;
      const Shape extent = get_array_access(call, array).get_extent();
      if (!has_leading_dimension(array)) call[array].leading_dimension = extent.rows;
      const DeviceRange range = bind_array(
          index, call[array], extent,
          is_integer_array(array) ? integer_type : get_type_code(call.get_precision(array)));
      if (array == Argument::a) a = range;
    }
    return enqueue_with_info(call, a, info);
  }

 private:
  static void check_argument_count(std::size_t expected, std::size_t actual) {
    if (expected != actual)
      fail(ErrorCode::bad_argument, "the routine takes {} arguments, not {}", expected, actual);
  }

  static std::int32_t* get_info_pointer(const offramp_arg& arg) {
    if ((arg.kind != OFFRAMP_OUT && arg.kind != OFFRAMP_INOUT) || arg.bytes != 4) {
      fail(ErrorCode::bad_argument,
           "invalid argument info (kind={}, bytes={}): expected one 32-bit host integer, passed as "
           "out",
           static_cast<int>(arg.kind), arg.bytes);
    }
    return &require_non_null(static_cast<std::int32_t*>(const_cast<void*>(arg.host)), "info");
  }

  template <class Visitor>
  void visit_argument(std::size_t index, const Visitor& visit) {
    try {
      visit(args_[index]);
    } catch (const Error& error) {
      fail(error.get_code(), "argument {}: {}", index + 1, error.what());
    }
  }

  /// Skips arrays, whose sizes depend on the other arguments.
  template <class Member>
  void read_argument(std::size_t index, Member& member, bool is_real) {
    visit_argument(index, [&](const offramp_arg& arg) {
      if constexpr (std::is_same_v<Member, Scalar> || std::is_same_v<Member, double>) {
        convert_number(arg, get_type_code(is_real ? Precision::d : Precision::z), &member);
      } else if constexpr (std::is_same_v<Member, std::int64_t>) {
        std::int32_t value = 0;
        convert_number(arg, integer_type, &value);
        member = value;
      } else if constexpr (!std::is_same_v<Member, Location>) {
        char letter = 0;
        if (arg.kind == OFFRAMP_TEXT && arg.bytes > 0) {
          letter = require_non_null(static_cast<const char*>(arg.host), "host");
        } else {
          convert_number(arg, OFFRAMP_TYPE('i', 1), &letter);
        }
        member = static_cast<Member>(letter >= 'a' ? letter - 'a' + 'A' : letter);
      }
    });
  }

  /// Accepts any argument for an array that the call does not access.
  DeviceRange bind_array(std::size_t index, Matrix& matrix, Shape extent, std::int32_t type) {
    DeviceRange bound;
    if (extent.empty()) return bound;
    visit_argument(index, [&](const offramp_arg& arg) {
      const std::uint64_t element_bytes = type / 256;
      const DeviceRange range = arrays_.add(arg, type, element_bytes);
      const std::uint64_t required_count =
          (matrix.leading_dimension * (extent.columns - 1)) + extent.rows;
      if (range.bytes / element_bytes < required_count) {
        fail(ErrorCode::bad_argument,
             "the array has {} elements, but {} by {} with leading dimension {} requires {}",
             range.bytes / element_bytes, extent.rows, extent.columns, matrix.leading_dimension,
             required_count);
      }
      matrix.start = range.get_location();
      bound = range;
    });
    return bound;
  }

  Event enqueue_with_info(const LapackCall& call, const DeviceRange& a, std::int32_t* info) {
    const auto [launches, scratch, last_launch] = submit_plan(open_stream_, arrays_, call);
    Stream& stream = open_stream_.stream;
    const auto status = std::make_shared<LapackStatus>(
        LapackStatus{routine_, std::vector<std::int32_t>(launches.size())});
    for (std::size_t i = 0; i < launches.size(); ++i) {
      if (std::holds_alternative<LapackCall>(launches[i])) {
        stream.download(&status->info_values[i], 0, scratch.get_subrange(4 * i, 4).get_region(),
                        {4});
      }
    }
    if (std::holds_alternative<BlasCall>(launches.back()) && call.diag == 'N') {
      const std::uint64_t element_bytes = get_element_bytes(routine_.precision);
      status->diagonal.resize(call.n * element_bytes);
      stream.download(status->diagonal.data(), element_bytes,
                      a.get_region((call[Argument::a].leading_dimension + 1) * element_bytes),
                      {element_bytes, static_cast<std::uint64_t>(call.n)});
    }
    arrays_.copy_out({});
    Event done = stream.enqueue_host_task([status, info] { status->report_info(info); });
    if (info != nullptr) open_stream_.record_host_work(done);
    return done;
  }

  OpenStream& open_stream_;
  Routine routine_;
  std::span<const offramp_arg> args_;
  ArrayArguments arrays_;
};

}  // namespace

offramp_status offramp_call(offramp_stream stream, const char* routine, const offramp_arg* args,
                            size_t count, offramp_event* done) {
  return catch_as_status([&](Runtime& runtime) {
    const auto open_stream = runtime.handles.get_stream(stream);
    const std::string name = normalize_text(&require_non_null(routine, "routine"));
    try {
      const Routine found = find_routine(name);
      RoutineCall call{runtime, *open_stream, found, make_arg_span(args, count)};
      const Event last = found.is_blas() ? call.enqueue_blas() : call.enqueue_lapack();
      set_event(done, stream, last.get_step());
      count_call(runtime.job.get_state(), found);
    } catch (const Error& error) {
      fail(error.get_code(), "{} on {}: {}", name, open_stream->device->name.to_string(),
           error.what());
    }
  });
}
