#include "device/opencl/clblast.hpp"

#include <clblast_c.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <set>
#include <unordered_map>
#include <vector>

#include "base/error.hpp"
#include "calls/encode.hpp"
#include "device/packing.hpp"

namespace offramp::opencl {
namespace {

CLBlastTranspose to_clblast_transpose(Transpose transpose, Precision precision) {
  if (transpose == Transpose::none) return CLBlastTransposeNo;
  return transpose == Transpose::conjugate && is_complex(precision) ? CLBlastTransposeConjugate
                                                                    : CLBlastTransposeYes;
}

/// Splits the largest of m, n and k.
std::array<BlasCall, 2> split_gemm(const BlasCall& gemm) {
  const std::int64_t size = std::max({gemm.m, gemm.n, gemm.k});
  const std::int64_t half = round_up(size / 2, packing::padding);
  BlasCall first = gemm;
  BlasCall second = gemm;
  const auto split_dimension = [&](std::int64_t BlasCall::* dimension) {
    first.*dimension = half;
    second.*dimension = size - half;
  };
  const auto advance_matrix = [&](Matrix& matrix, bool along_rows) {
    matrix.start = matrix.start.offset_by(half * (along_rows ? 1 : matrix.leading_dimension) *
                                          gemm.get_element_bytes());
  };
  if (size == gemm.n) {
    split_dimension(&BlasCall::n);
    advance_matrix(second.b, gemm.trans_b != Transpose::none);
    advance_matrix(second.c, false);
  } else if (size == gemm.m) {
    split_dimension(&BlasCall::m);
    advance_matrix(second.a, gemm.trans_a == Transpose::none);
    advance_matrix(second.c, true);
  } else {
    split_dimension(&BlasCall::k);
    advance_matrix(second.a, gemm.trans_a != Transpose::none);
    advance_matrix(second.b, gemm.trans_b == Transpose::none);
    second.beta = one;
  }
  return {first, second};
}

/// Before 1.6.1 CLBlast's caches are not thread-safe; two threads would also compile one program.
std::mutex clblast_mutex;

bool has_tile_bug() {
  std::error_code ignored;
  const std::string file = find_containing_file(load_clblast().find_symbol("CLBlastSgemm"));
  return ::strverscmp(std::filesystem::canonical(file, ignored).filename().c_str(),
                      "libclblast.so.1.6.3") < 0;
}

// Before 1.6.3, the kernel GEMMK=1 gives wrong results unless its tiles are square. CLBlast's
// tuning tables choose non-square ones for some AMD, Intel and NVIDIA GPUs.
void make_tiles_square(cl_device_id device, Precision precision) {
  static auto& checked = *new std::set<std::pair<cl_device_id, Precision>>;
  const std::lock_guard lock{clblast_mutex};
  if (!checked.emplace(device, precision).second || !has_tile_bug()) return;

  // Only the C++ interface has clblast::RetrieveParameters.
  using Parameters = std::unordered_map<std::string, std::size_t>;
  using Retrieve = int(cl_device_id, const std::string&, CLBlastPrecision, Parameters&);
  auto* retrieve = reinterpret_cast<Retrieve*>(load_clblast().find_symbol(
      "_ZN7clblast18RetrieveParametersEP13_cl_device_idRKNSt7__cxx1112basic_stringIcSt11char_"
      "traitsIcESaIcEEENS_9PrecisionERSt13unordered_mapIS7_mSt4hashIS7_ESt8equal_toIS7_"
      "ESaISt4pairIS8_mEEE"));
  const CLBlastPrecision clblast_precision =
      std::array{CLBlastPrecisionSingle, CLBlastPrecisionDouble, CLBlastPrecisionComplexSingle,
                 CLBlastPrecisionComplexDouble}[static_cast<int>(precision)];
  Parameters parameters;
  if (retrieve == nullptr ||
      retrieve(device, "Xgemm", clblast_precision, parameters) != CLBlastSuccess ||
      parameters["GEMMK"] != 1 || parameters["MWG"] == parameters["NWG"]) {
    return;
  }
  parameters["MWG"] = parameters["NWG"] = std::max(parameters["MWG"], parameters["NWG"]);
  std::vector<const char*> names;
  std::vector<std::size_t> values;
  for (const auto& [name, value] : parameters) {
    names.push_back(name.c_str());
    values.push_back(value);
  }
  auto* override_parameters =
      load_clblast().get_function<decltype(CLBlastOverrideParameters)>("CLBlastOverrideParameters");
  check_status(override_parameters(device, "Xgemm", clblast_precision, names.size(), names.data(),
                                   values.data()),
               "set CLBlast's tiles");
}

}  // namespace

const SharedLibrary& load_clblast() try {
  static const SharedLibrary& library = *new SharedLibrary{{"libclblast.so.1", "libclblast.so"}};
  return library;
} catch (const Error& error) {
  fail(ErrorCode::unavailable, "{}; install CLBlast (libclblast1)", error.what());
}

void GemmExecutor::set_workspace(const BlasCall& call) {
  workspace_ = call.workspace;
  workspace_bytes_ = call.workspace_bytes;
}

void GemmExecutor::enqueue(const BlasCall& gemm) {
  if (packing::get_packed_bytes(gemm) > std::max(workspace_bytes_, get_fallback_bytes()) &&
      std::max({gemm.m, gemm.n, gemm.k}) > packing::padding) {
    for (const BlasCall& half : split_gemm(gemm)) enqueue(half);
    return;
  }
  make_tiles_square(allocator_.get_processor().get_id(), gemm.routine.precision);
  switch (gemm.routine.precision) {
    case Precision::s:
      return call_gemm<float, decltype(CLBlastSgemmWithTempBuffer)>('S', gemm);
    case Precision::d:
      return call_gemm<double, decltype(CLBlastDgemmWithTempBuffer)>('D', gemm);
    case Precision::c:
      return call_gemm<cl_float2, decltype(CLBlastCgemmWithTempBuffer)>('C', gemm);
    default:
      return call_gemm<cl_double2, decltype(CLBlastZgemmWithTempBuffer)>('Z', gemm);
  }
}

template <class Number, class Function>
void GemmExecutor::call_gemm(char letter, const BlasCall& gemm) {
  static auto* const query_temp_bytes =
      load_clblast().get_function<decltype(CLBlastSGemmTempBufferSize)>(
          fmt::format("CLBlast{}GemmTempBufferSize", letter));
  static auto* const run_gemm =
      load_clblast().get_function<Function>(fmt::format("CLBlast{}gemmWithTempBuffer", letter));
  const Precision precision = gemm.routine.precision;
  const auto convert_scalar = [&](Scalar scalar) {
    Number value;
    std::memcpy(&value, encode_scalar(scalar, precision).data(), sizeof value);
    return value;
  };
  const auto resolve_matrix = [&](const Matrix& matrix) {
    const BufferRef reference = allocator_.resolve_address(matrix.start.get_address());
    return BufferRef{reference.memory, reference.offset / sizeof(Number)};
  };
  const auto call_with_sizes = [&](auto* function, auto... rest) {
    const std::lock_guard lock{clblast_mutex};
    const CLBlastStatusCode status =
        function(CLBlastLayoutColMajor, to_clblast_transpose(gemm.trans_a, precision),
                 to_clblast_transpose(gemm.trans_b, precision), gemm.m, gemm.n, gemm.k, rest...);
    if (status == CLBlastSuccess) return;
    check_status(status, fmt::format("run CLBlast's {} with m={}, n={}, k={}",
                                     SymbolName{gemm.routine}.view(), gemm.m, gemm.n, gemm.k));
  };
  const BufferRef a = resolve_matrix(gemm.a);
  const BufferRef b = resolve_matrix(gemm.b);
  const BufferRef c = resolve_matrix(gemm.c);
  cl_command_queue queue = queue_.get();
  std::size_t bytes = 0;
  call_with_sizes(query_temp_bytes, a.offset, gemm.a.leading_dimension, b.offset,
                  gemm.b.leading_dimension, c.offset, gemm.c.leading_dimension, &queue, &bytes);
  cl_event event = nullptr;
  call_with_sizes(run_gemm, convert_scalar(gemm.alpha), a.memory, a.offset,
                  gemm.a.leading_dimension, b.memory, b.offset, gemm.b.leading_dimension,
                  convert_scalar(gemm.beta), c.memory, c.offset, gemm.c.leading_dimension, &queue,
                  &event, get_temp_buffer(bytes));
  queue_.track_event(event);
}

cl_mem GemmExecutor::get_temp_buffer(std::uint64_t bytes) {
  if (bytes == 0) return nullptr;
  if (bytes <= workspace_bytes_) return allocator_.resolve_address(workspace_.get_address()).memory;
  if (!fallback_buffer_) fallback_buffer_ = allocator_.allocate(get_fallback_bytes());
  return allocator_.resolve_address(fallback_buffer_->get_address()).memory;
}

std::uint64_t GemmExecutor::get_fallback_bytes() const {
  return std::min(packing::queue_bytes, allocator_.get_processor().get_info().max_buffer_bytes);
}

}  // namespace offramp::opencl
