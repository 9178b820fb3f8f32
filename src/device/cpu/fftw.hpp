// Runs FFTs on FFTW, loaded at run time.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "calls/fft_call.hpp"

namespace offramp {

class Fftw {
 public:
  /// Returns whether FFTW is installed for the precision of `shape`.
  bool is_available(const FftShape& shape);

  /// Runs one transform at a time, each on all of the process's threads.
  void run(const FftCommand& transform);

 private:
  class Library;
  Library* find_library(const FftShape& shape);

  std::mutex mutex_;
  std::map<bool, std::shared_ptr<Library>> libraries_;  // by is_double; null if loading failed
};

}  // namespace offramp
