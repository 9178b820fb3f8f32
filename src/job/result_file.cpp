#include "job/result_file.hpp"

#include <thread>

#include "base/error.hpp"
#include "job/result_table.hpp"

namespace offramp {

void ResultFile::join_job(std::uint64_t job_id) {
  const std::string name = fmt::format("offramp-{}-{:x}-results", ::geteuid(), job_id);
  // The name's owner may be about to listen, or about to exit.
  for (int attempt = 0; attempt < 1000; ++attempt) {
    try {
      listener_ = Socket::listen(name);
      return create();
    } catch (const Error&) {
      std::this_thread::sleep_for(std::chrono::milliseconds{attempt > 0 ? 1 : 0});
    }
    try {
      if (auto reply = Socket::connect(name).receive<char>()) {
        file_ = std::move(reply->attachment);
        return;
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
  }
}

void ResultFile::create() try {
  if (!file_) file_ = ResultTable::create_file();
} catch (const Error&) {  // NOLINT(bugprone-empty-catch)
}

void ResultFile::serve_peer() const try {
  if (const auto peer = listener_.accept()) peer->send(char{}, get_fd());
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): the peer has exited
}

}  // namespace offramp
