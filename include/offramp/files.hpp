// File I/O and printing from a kernel, executed by the host.
#pragma once

#include "detail/channel.hpp"
#include "span.hpp"

namespace offramp {

/// Each call is atomic with respect to other threads, and returns the host's negated `errno` on
/// failure. Paths are relative to the caller's working directory at launch. A file stays open
/// across launches until it is closed.
class Files {
 public:
  static constexpr int standard_output = 1;
  static constexpr int standard_error = 2;

  OFFRAMP_ANYWHERE explicit Files(abi::Channel& channel) : channel_{&channel} {}

  /// `mode` is as for fopen, such as "r", "w" or "a". Returns the file number.
  OFFRAMP_ANYWHERE int open(const char* path, const char* mode) const {
    const detail::MailboxLock lock{*channel_};
    Message message{lock.get_mailbox().text};
    message.add(path);
    message.add(mode);
    return static_cast<int>(lock.send_request(abi::Service::open, 0, message.bytes));
  }

  OFFRAMP_ANYWHERE int close(int file) const {
    return static_cast<int>(detail::MailboxLock{*channel_}.send_request(abi::Service::close, file));
  }

  /// As lseek.
  OFFRAMP_ANYWHERE std::int64_t seek(int file, std::int64_t offset, int whence = 0) const {
    return detail::MailboxLock{*channel_}.send_request(abi::Service::seek, file, offset, whence);
  }

  /// Returns `bytes`. As with fwrite, a later call may report the error of a small write.
  OFFRAMP_ANYWHERE std::int64_t write(int file, const void* data, std::size_t bytes) const {
    const detail::MailboxLock lock{*channel_};
    if (bytes >= min_in_place_bytes) {
      const auto written =
          lock.send_request(abi::Service::write_in_place, file, detail::to_integer(data), bytes);
      if (written != abi::not_accessible) return written;
    }
    abi::Mailbox& mailbox = lock.get_mailbox();
    for (std::size_t done = 0; done < bytes;) {
      std::uint64_t pending = mailbox.pending_bytes;
      if (mailbox.pending_file != file || pending == abi::Mailbox::data_bytes) {
        if (const auto error = lock.send_request(abi::Service::flush, file); error < 0)
          return error;
        pending = 0;
      }
      const std::uint64_t chunk_bytes = get_min(bytes - done, abi::Mailbox::data_bytes - pending);
      detail::copy_bytes(mailbox.data + pending, static_cast<const char*>(data) + done,
                         chunk_bytes);
      mailbox.pending_bytes = pending + chunk_bytes;
      done += chunk_bytes;
    }
    return static_cast<std::int64_t>(bytes);
  }

  /// Returns the number of bytes read, which is less than `bytes` only at end of file.
  OFFRAMP_ANYWHERE std::int64_t read(int file, void* data, std::size_t bytes) const {
    const detail::MailboxLock lock{*channel_};
    if (bytes >= min_in_place_bytes) {
      const auto actual =
          lock.send_request(abi::Service::read_in_place, file, detail::to_integer(data), bytes);
      if (actual != abi::not_accessible) return actual;
    }
    std::size_t done = 0;
    while (done < bytes) {
      const std::uint64_t requested = get_min(bytes - done, abi::Mailbox::data_bytes);
      const std::int64_t actual = lock.send_request(abi::Service::read, file, requested);
      if (actual < 0) return actual;
      detail::copy_bytes(static_cast<char*>(data) + done, lock.get_mailbox().data, actual);
      done += actual;
      if (static_cast<std::uint64_t>(actual) < requested) break;
    }
    return static_cast<std::int64_t>(done);
  }

  template <class Element>
  OFFRAMP_ANYWHERE std::int64_t write(int file, Span<Element> data) const {
    return write(file, data.data(), data.size_bytes());
  }
  template <class Element>
  OFFRAMP_ANYWHERE std::int64_t read(int file, Span<Element> data) const {
    return read(file, data.data(), data.size_bytes());
  }

  /// Formats numbers and strings as std::format does, such as "{} at {:.3f}\n".
  template <class... Values>
  OFFRAMP_ANYWHERE std::int64_t print(int file, const char* format, Values... values) const {
    const detail::MailboxLock lock{*channel_};
    Message message{lock.get_mailbox().text};
    message.add(format);
    (message.add(values), ...);
    return lock.send_request(abi::Service::print, file, message.bytes);
  }
  template <class... Values>
  OFFRAMP_ANYWHERE std::int64_t print(const char* format, Values... values) const {
    return print(standard_output, format, values...);
  }

 private:
  static constexpr std::size_t min_in_place_bytes = 32 << 10;

  OFFRAMP_ANYWHERE static std::uint64_t get_min(std::uint64_t first, std::uint64_t second) {
    return first < second ? first : second;
  }

  /// `bytes` keeps counting past the mailbox's capacity, so that the host can report the size.
  struct Message {
    char* text;
    std::uint64_t bytes = 0;

    OFFRAMP_ANYWHERE void put(char character) {
      if (bytes < abi::Mailbox::text_bytes) text[bytes] = character;
      ++bytes;
    }

    template <class Wide>
    OFFRAMP_ANYWHERE void put(abi::Tag tag, Wide value) {
      put(static_cast<char>(tag));
      for (std::size_t i = 0; i < sizeof value; ++i) put(reinterpret_cast<const char*>(&value)[i]);
    }

    template <class Value>
    OFFRAMP_ANYWHERE void add(Value value) {
      if constexpr (std::is_convertible_v<Value, const char*>) {
        put(static_cast<char>(abi::Tag::text));
        for (const char* character = value; *character != '\0'; ++character) put(*character);
        put('\0');
      } else if constexpr (std::is_same_v<Value, char>) {
        put(abi::Tag::character, value);
      } else if constexpr (std::is_same_v<Value, bool>) {
        put(abi::Tag::boolean, value);
      } else if constexpr (std::is_same_v<Value, float>) {
        put(abi::Tag::single, value);
      } else if constexpr (std::is_same_v<Value, double>) {
        put(abi::Tag::real, value);
      } else if constexpr (std::is_unsigned_v<Value>) {
        put(abi::Tag::unsigned_integer, std::uint64_t{value});
      } else {
        static_assert(std::is_integral_v<Value>, "a kernel can print numbers and strings");
        put(abi::Tag::integer, std::int64_t{value});
      }
    }
  };

  abi::Channel* channel_;
};

}  // namespace offramp
