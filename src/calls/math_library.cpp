#include "calls/math_library.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <ranges>

#include "base/error.hpp"
#include "base/units.hpp"
#include "calls/encode.hpp"
#include "calls/lapack_encode.hpp"
#include "calls/math_call.hpp"

namespace offramp {
namespace {

// Two pages `distance` apart. The gap is unmapped, so they fit any address space limit.
class DistantPages {
 public:
  explicit DistantPages(std::uint64_t distance) {
    for (std::uint64_t address = 1024 * GiB; address < 65536 * GiB; address += 1023 * GiB) {
      low_page_ = map_page(address);
      if (low_page_ == nullptr) continue;
      high_page_ = map_page(address + distance);
      if (high_page_ != nullptr) return;
      ::munmap(low_page_, page_bytes);
    }
    fail(ErrorCode::out_of_memory, "cannot map two pages to probe the BLAS integer width");
  }
  DistantPages(const DistantPages&) = delete;
  DistantPages& operator=(const DistantPages&) = delete;
  ~DistantPages() {
    ::munmap(low_page_, page_bytes);
    ::munmap(high_page_, page_bytes);
  }

  std::byte* get_low_page() const { return low_page_; }
  std::byte* get_high_page() const { return high_page_; }

 private:
  static std::byte* map_page(std::uint64_t address) {
    void* requested = reinterpret_cast<void*>(address);
    void* actual =
        ::mmap(requested, page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (actual == requested) return static_cast<std::byte*>(actual);
    if (actual != MAP_FAILED) ::munmap(actual, page_bytes);
    return nullptr;
  }

  std::byte* low_page_ = nullptr;
  std::byte* high_page_ = nullptr;
};

}  // namespace

MathLibrary::MathLibrary(const SharedLibrary& library) {
  for (const SymbolMangling& mangling : mangling_table) {
    if (library.find_symbol(SymbolName{{Family::gemm, Precision::d}, mangling}.c_str()) ==
        nullptr) {
      continue;
    }
    convention_ = mangling.convention;
    for (const Routine routine : linear_algebra_routines) {
      add_routine(routine, library.find_symbol(SymbolName{routine, mangling}.c_str()));
    }
    add_auxiliary_routines(mangling, [&](const char* name) { return library.find_symbol(name); });
    return;
  }
  fail(ErrorCode::unavailable, "the library has no dgemm, so it is not a BLAS");
}

void MathLibrary::add_auxiliary_routines(const SymbolMangling& mangling,
                                         const std::function<void*(const char*)>& find_symbol) {
  for (auto&& [name, functions] : std::views::zip(auxiliary_names, auxiliary_functions_)) {
    for (const Precision precision : {Precision::s, Precision::d, Precision::c, Precision::z}) {
      functions[std::to_underlying(precision)] =
          find_symbol(SymbolName(get_prefix(precision), name, mangling).c_str());
    }
  }
}

std::string MathLibrary::get_path() const {
  const void* function = *std::ranges::max_element(functions_, std::less{});
  std::error_code error;
  return std::filesystem::weakly_canonical(find_containing_file(function), error);
}

void* MathLibrary::get_function(Routine routine) const {
  if (!has_routine(routine))
    fail(ErrorCode::unavailable, "{} has no {}", get_path(), SymbolName{routine}.view());
  return functions_[routine.get_index()];
}

void MathLibrary::run(const BlasCall& call) const {
  invoke(get_function(call.routine), convention_, call);
}

void MathLibrary::run(const LapackCall& call) const { invoke(get_function(call.routine), call); }

bool MathLibrary::run(Auxiliary routine, Precision precision,
                      std::span<const AuxiliaryArgument> arguments) const {
  Frame frame{};
  std::array<Word, max_parameters> values{};  // the one after the arguments is `info`
  for (std::size_t i = 0; i <= arguments.size(); ++i)
    frame.words[Frame::get_integer_word(i)] = reinterpret_cast<Word>(&values[i]);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    std::visit(Overloaded{[&](Location array) {
                            frame.words[Frame::get_integer_word(i)] = array.get_address();
                          },
                          [&](double real) { values[i] = encode_scalar({real}, precision)[0]; },
                          [&](char letter) { values[i] = static_cast<unsigned char>(letter); },
                          [&](std::int64_t integer) { values[i] = integer; }},
               arguments[i]);
  }
  frame.append_string_lengths(arguments.size() + 1);
  call_with_frame(auxiliary_functions_[std::to_underlying(routine)][std::to_underlying(precision)],
                  frame);
  return values[arguments.size()] == 0;
}

bool MathLibrary::probe_ilp64(Routine routine) const {
  if (routine.is_lapack()) return invoke_empty(get_function(routine), routine) == 0;

  // Zero a 2 by 2 matrix whose leading dimension is 2 in the low 32 bits. The address of its second
  // column shows whether the library read the high 32 bits.
  constexpr std::int64_t high_half = std::int64_t{1} << 32;
  const std::int64_t element_bytes = get_element_bytes(routine.precision);
  const DistantPages pages{static_cast<std::uint64_t>(high_half * element_bytes)};
  std::byte* last_element = pages.get_high_page() + (3 * element_bytes);
  std::memset(last_element, 0x40, element_bytes);

  const Matrix zeros{Location::from_pointer(pages.get_low_page() + (page_bytes / 2)), 2};
  run({.routine = routine.is_level2() ? routine.with_family(Family::gemm) : routine,
       .m = 2,
       .n = 2,
       .k = 2,
       .alpha = zero,
       .beta = zero,
       .a = zeros,
       .b = zeros,
       .c = {Location::from_pointer(pages.get_low_page()), high_half + 2}});
  return *last_element == std::byte{0};
}

}  // namespace offramp
