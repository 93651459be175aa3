#pragma once

#include <memory>

#include "base/fd.h"
#include "base/mutex.h"
#include "base/settings.h"
#include "capture/pcapng.h"

namespace verbena::capture {

inline constexpr Setting snap_length_setting{"VERBENA_SNAPLEN"};
Result<std::size_t> parse_snap_length(std::string_view text);

/// A capture that any number of processes add to. Each packet is one append, so nothing waits in a
/// buffer and no process waits for another. Safe from any thread.
class File {
 public:
  /// What becomes of an earlier capture in the file, unless a process is still adding to it.
  enum class Earlier { kept, replaced };

  /// Makes the file if there is none, and never changes one that is no capture.
  static Result<std::unique_ptr<File>> open(const std::string& path, Earlier earlier,
                                            std::size_t snap_length = SIZE_MAX);

  /// The same in each process that has this file open. Never 0.
  std::uint64_t identity() const { return identity_; }
  /// Not a cancellation point. If the disk is full it tells the user, and the capture ends.
  void add(const Packet& packet, std::string_view comment);

 private:
  Result<> prepare(Earlier earlier);
  template <class T>
  T read_at(off_t offset) const;
  void mend_before(off_t start);

  std::string path_;
  std::uint64_t identity_ = 0;
  std::size_t snap_length_ = 0;

  Mutex mutex_;
  Fd file_;
  Buffer block_;
  /// Where a block starts that is known to be whole.
  off_t sound_ = 0;
};

}  // namespace verbena::capture
