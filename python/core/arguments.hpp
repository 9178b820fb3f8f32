// Converts Python arguments to those of the C interface.
#pragma once

#include <vector>

#include "objects.hpp"

namespace offramp::python {

class Arguments {
 public:
  explicit Arguments(nb::handle stream)
      : stream_object_{stream}, stream_{nb::cast<Stream&>(stream)} {}

  offramp_stream get_stream_id() const { return stream_.id; }

  /// A numpy array is uploaded, and also downloaded unless `is_read_only`.
  void add(nb::handle argument, bool is_read_only);
  void add(const offramp_arg& arg) { args_.push_back(arg); }

  const offramp_arg* data() const { return args_.data(); }
  std::size_t size() const { return args_.size(); }

  /// Call after the work is queued. Retains the stream and the host arrays until `event` if
  /// `uses_host` is set or an argument is in host memory.
  void record_submission(const Event& event, bool uses_host = false);

 private:
  nb::handle stream_object_;
  const Stream& stream_;
  std::vector<offramp_arg> args_;
  std::vector<Buffer*> buffers_;
  nb::object converted_;  // a list, if any argument is in host memory
};

}  // namespace offramp::python
