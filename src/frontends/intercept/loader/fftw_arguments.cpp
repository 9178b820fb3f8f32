#include "frontends/intercept/loader/fftw_arguments.hpp"

#include <limits>

namespace offramp::loader {
namespace {

/// Reads a planner's arguments in order. Fortran passes the plan first, and all by reference.
class ArgumentReader {
 public:
  ArgumentReader(const Word* frame, bool is_fortran)
      : frame_{frame}, is_fortran_{is_fortran}, position_{is_fortran ? 1U : 0U} {}

  bool is_fortran() const { return is_fortran_; }

  template <class Pointee = int>
  const Pointee* read_pointer() {
    return reinterpret_cast<const Pointee*>(frame_[Frame::get_integer_word(position_++)]);
  }

  int read_integer() {
    const int* argument = read_pointer();
    return is_fortran_ ? *argument : static_cast<int>(reinterpret_cast<Word>(argument));
  }

  /// Returns size `index` in C order. Fortran's lists are reversed.
  int get_size(const int* list, int rank, int index) const {
    return list[is_fortran_ ? rank - 1 - index : index];
  }

 private:
  const Word* frame_;
  bool is_fortran_;
  std::size_t position_;
};

class PlanParser {
 public:
  PlanParser(const FftwRow& row, const FftwMangling& mangling, const Word* frame)
      : row_{row}, reader_{frame, mangling.is_fortran()} {
    plan_.is_supported = row.data != FftwData::other;
    plan_.shape.is_double = mangling.is_double;
    if (row.data == FftwData::real_to_complex) plan_.shape.kind = FftKind::real_to_complex;
    if (row.data == FftwData::complex_to_real) plan_.shape.kind = FftKind::complex_to_real;
  }

  FftCall parse() {
    if (row_.call >= FftwCall::plan_guru) {
      parse_guru();
    } else {
      parse_basic_or_advanced();
    }
    if (row_.data == FftwData::complex) {
      // FFTW also accepts other signs, and then computes neither transform.
      const int sign = reader_.read_integer();
      if (sign == 1) plan_.shape.kind = FftKind::backward;
      if (sign != 1 && sign != -1) plan_.is_supported = false;
    }
    if (plan_.is_supported) plan_.flags = reader_.read_integer();
    remove_unit_dimensions();
    return plan_;
  }

 private:
  /// An array's layout in the advanced interface. The basic interface uses the defaults.
  struct Embedding {
    Location start;
    const int* sizes = nullptr;
    int stride = 1;
    int distance = 0;
  };

  void add_dimension(const Dimension& dimension, bool is_loop) {
    plan_.point_count *= dimension.size;
    std::size_t& count = is_loop ? plan_.loop_count : plan_.shape.rank;
    if (is_loop && dimension.size == 1) return;
    if (count == (is_loop ? FftCall::max_loops : max_fft_rank) || dimension.size < 1) {
      plan_.is_supported = false;
      return;
    }
    (is_loop ? plan_.loop_dimensions[count] : plan_.dimensions[count]) = dimension;
    ++count;
  }

  void parse_guru() {
    for (const bool is_loop : {false, true}) {
      const int count = reader_.read_integer();
      if (reader_.is_fortran()) {  // three lists, in C order
        const int* sizes = reader_.read_pointer();
        const int* input = reader_.read_pointer();
        const int* output = reader_.read_pointer();
        for (int i = 0; i < count; ++i) add_dimension({sizes[i], input[i], output[i]}, is_loop);
      } else if (row_.call == FftwCall::plan_guru64) {
        const auto* list = reader_.read_pointer<Dimension>();
        for (int i = 0; i < count; ++i) add_dimension(list[i], is_loop);
      } else {
        const auto* list = reader_.read_pointer<std::array<int, 3>>();
        for (int i = 0; i < count; ++i)
          add_dimension({list[i][0], list[i][1], list[i][2]}, is_loop);
      }
    }
    plan_.input = Location::from_pointer(reader_.read_pointer());
    plan_.output = Location::from_pointer(reader_.read_pointer());
  }

  void parse_basic_or_advanced() {
    const bool is_advanced = row_.call == FftwCall::plan_many;
    const bool has_list = row_.call >= FftwCall::plan_ranked;
    const int rank = has_list ? reader_.read_integer() : static_cast<int>(row_.call) + 1;
    std::array<int, max_fft_rank> scalar_sizes{};
    for (int i = 0; !has_list && i < rank; ++i) scalar_sizes[i] = reader_.read_integer();
    const int* sizes = has_list ? reader_.read_pointer() : scalar_sizes.data();
    const int count = is_advanced ? reader_.read_integer() : 1;
    const auto read_embedding = [&] {
      const Location start = Location::from_pointer(reader_.read_pointer());
      return is_advanced ? Embedding{start, reader_.read_pointer(), reader_.read_integer(),
                                     reader_.read_integer()}
                         : Embedding{start};
    };
    const Embedding input = read_embedding();
    const Embedding output = read_embedding();
    plan_.input = input.start;
    plan_.output = output.start;

    for (int i = 0; i < rank; ++i) {
      add_dimension({reader_.get_size(sizes, rank, i), compute_stride(input, true, sizes, rank, i),
                     compute_stride(output, false, sizes, rank, i)},
                    false);
    }
    add_dimension({count, input.distance, output.distance}, true);
  }

  std::int64_t compute_stride(const Embedding& array, bool is_input, const int* sizes, int rank,
                              int dimension) const {
    std::int64_t stride = array.stride;
    for (int i = dimension + 1; i < rank; ++i) {
      std::int64_t size = reader_.get_size(array.sizes != nullptr ? array.sizes : sizes, rank, i);
      // By default the complex side is halved, and in place the real side is padded to match.
      if (array.sizes == nullptr && plan_.shape.is_real() && i == rank - 1) {
        if (is_complex(plan_.shape.get_precision(is_input))) {
          size = (size / 2) + 1;
        } else if (plan_.input.get_address() == plan_.output.get_address()) {
          size = 2 * ((size / 2) + 1);
        }
      }
      stride *= size;
    }
    return stride;
  }

  // They have no effect, and cuFFT rejects them. A real transform's last one cannot be removed.
  void remove_unit_dimensions() {
    FftShape& shape = plan_.shape;
    std::size_t rank = 0;
    double point_count = 1;
    for (std::size_t i = 0; i < shape.rank; ++i) {
      const Dimension dimension = plan_.dimensions[i];
      if (dimension.size == 1 && shape.is_real() && i + 1 == shape.rank) plan_.is_supported = false;
      if (dimension.size == 1) continue;
      point_count *= static_cast<double>(dimension.size);
      shape.sizes[rank] = dimension.size;
      plan_.dimensions[rank++] = dimension;
    }
    shape.rank = rank;
    if (rank == 0 || point_count > std::numeric_limits<std::int32_t>::max())
      plan_.is_supported = false;
  }

  const FftwRow& row_;
  ArgumentReader reader_;
  FftCall plan_;
};

}  // namespace

FftCall read_plan(const FftwRow& row, const FftwMangling& mangling, const Word* frame) {
  return PlanParser{row, mangling, frame}.parse();
}

}  // namespace offramp::loader
