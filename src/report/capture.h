#pragma once

#include <cstdio>
#include <memory>
#include <string>

#include "base/result.h"
#include "report/framing.h"

struct pcap;

namespace verbena::report {

/// A pcap or pcapng file, read one frame at a time.
class Capture {
 public:
  /// "-" is standard input.
  static Result<Capture> open(const std::string& path);

  /// Valid until the next call. Empty at the end, even if that comes in the middle of a frame.
  Result<std::optional<Frame>> next();

  bool ends_abruptly() const { return ends_abruptly_; }
  /// From 0 to 1, unless the size is unknown.
  std::optional<double> progress() const;

 private:
  struct Close {
    void operator()(pcap* handle) const;
  };

  Capture() = default;

  std::unique_ptr<pcap, Close> handle_;
  Framing framing_ = Framing::ethernet;
  std::uint64_t size_ = 0;
  std::optional<Duration> first_time_;
  bool ends_abruptly_ = false;
};

/// Whether a regular file starts like a capture of any frame type, or like a compressed one.
bool looks_like_capture(const std::string& path);

}  // namespace verbena::report
