#include "offload/plan/fft/element_conversion.hpp"

#include <bit>
#include <cstring>

namespace offramp {
namespace {

template <std::size_t Bytes>
void copy_verbatim(const ElementFormat& /*source*/, const ElementFormat& /*destination*/,
                   ElementRun run) {
  for (std::int64_t i = 0; i < run.count; ++i) {
    std::memcpy(run.destination + (i * run.destination_pitch), run.source + (i * run.source_pitch),
                Bytes);
  }
}

template <class Source, class Bits, class Destination>
void convert_elements(const ElementFormat& source, const ElementFormat& destination,
                      ElementRun run) {
  const auto load = [is_swapped = source.is_byte_swapped](const std::byte* address) {
    Bits bits = 0;
    std::memcpy(&bits, address, sizeof bits);
    return static_cast<double>(std::bit_cast<Source>(is_swapped ? std::byteswap(bits) : bits));
  };
  const auto store = [](std::byte* address, double value) {
    const auto rounded = static_cast<Destination>(value);
    std::memcpy(address, &rounded, sizeof rounded);
  };
  const double scale = source.scale * destination.scale;
  const double imaginary_scale = source.is_conjugated != destination.is_conjugated ? -scale : scale;
  const bool reads_complex = source.component_count == 2;
  const bool writes_complex = destination.component_count == 2;
  for (std::int64_t i = 0; i < run.count; ++i) {
    const std::byte* from = run.source + (i * run.source_pitch);
    std::byte* to = run.destination + (i * run.destination_pitch);
    store(to, scale * load(from));
    if (writes_complex)
      store(to + sizeof(Destination),
            reads_complex ? imaginary_scale * load(from + sizeof(Source)) : 0);
  }
}

template <class Float, class Unsigned, class Destination>
auto select_by_kind(char kind) {
  if (kind == 'i') return convert_elements<std::make_signed_t<Unsigned>, Unsigned, Destination>;
  return kind == 'u' ? convert_elements<Unsigned, Unsigned, Destination>
                     : convert_elements<Float, Unsigned, Destination>;
}

template <class Destination>
auto select_conversion(const ElementFormat& source) {
  switch (source.component_bytes) {
    case 1:
      return select_by_kind<std::uint8_t, std::uint8_t, Destination>(source.kind);
    case 2:
      return select_by_kind<_Float16, std::uint16_t, Destination>(source.kind);
    case 4:
      return select_by_kind<float, std::uint32_t, Destination>(source.kind);
    default:
      return select_by_kind<double, std::uint64_t, Destination>(source.kind);
  }
}

auto select_copy(const ElementFormat& source, const ElementFormat& destination) {
  if (source != destination) {
    return destination.component_bytes == sizeof(double) ? select_conversion<double>(source)
                                                         : select_conversion<float>(source);
  }
  const int bytes = source.component_bytes * source.component_count;
  return bytes == 16 ? copy_verbatim<16> : bytes == 8 ? copy_verbatim<8> : copy_verbatim<4>;
}

}  // namespace

ElementConversion::ElementConversion(const ElementFormat& source, const ElementFormat& destination)
    : source_{source}, destination_{destination}, copy_run_{select_copy(source, destination)} {}

ElementFormat get_native_format(Precision precision) {
  return {.component_bytes = static_cast<std::uint8_t>(is_double(precision) ? 8 : 4),
          .component_count = static_cast<std::uint8_t>(is_complex(precision) ? 2 : 1)};
}

}  // namespace offramp
