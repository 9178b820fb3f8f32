// Copies strided elements from one format to another.
#pragma once

#include <cstddef>
#include <cstdint>

#include "calls/fft_call.hpp"

namespace offramp {

/// `count` elements. The pitches are in bytes.
struct ElementRun {
  std::byte* destination;
  std::int64_t destination_pitch;
  const std::byte* source;
  std::int64_t source_pitch;
  std::int64_t count;
};

class ElementConversion {
 public:
  /// `destination` must be float or double in native byte order, and complex if `source` is.
  ElementConversion(const ElementFormat& source, const ElementFormat& destination);

  bool is_identity() const { return source_ == destination_; }
  void copy_run(const ElementRun& run) const { copy_run_(source_, destination_, run); }

 private:
  ElementFormat source_;
  ElementFormat destination_;
  void (*copy_run_)(const ElementFormat&, const ElementFormat&, ElementRun);
};

/// Returns the format in which devices store `precision`.
ElementFormat get_native_format(Precision precision);

}  // namespace offramp
