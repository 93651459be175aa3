#include "capture/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "base/trace.h"

namespace verbena::capture {
namespace {

bool starts_a_capture(std::uint32_t magic) {
  constexpr std::array<std::uint32_t, 3> known{section_block, 0xa1b2'c3d4, 0xa1b2'3c4d};
  return std::ranges::count(known, magic) + std::ranges::count(known, __builtin_bswap32(magic)) > 0;
}

// System calls of our own, since libc's are cancellation points.
bool append(const Fd& file, Bytes bytes) {
  // A short write sets no error.
  errno = ENOSPC;
  return std::cmp_equal(syscall(SYS_write, file.get(), bytes.data(), bytes.size()), bytes.size());
}

void overwrite(const Fd& file, off_t offset, std::uint32_t value) {
  syscall(SYS_pwrite64, file.get(), &value, sizeof value, offset);
}

}  // namespace

Result<std::size_t> parse_snap_length(std::string_view text) {
  constexpr std::size_t all_headers = 96;
  static_assert(wire::grh_size + wire::size_of<wire::Udp> + wire::max_header_size <= all_headers);
  std::size_t length = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), length);
  if (error == std::errc{} && rest == text.end() && length >= all_headers) return length;
  return fail(EINVAL, "give a number of bytes from {} up, such as 128", all_headers);
}

Result<std::unique_ptr<File>> File::open(const std::string& path, Earlier earlier,
                                         std::size_t snap_length) {
  auto capture = std::make_unique<File>();
  capture->path_ = path;
  capture->snap_length_ = snap_length;
  // It will hold the program's data, so it is for its owner alone.
  capture->file_ = TRY(Fd::from(
      ::open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, S_IRUSR | S_IWUSR),
      "cannot capture to " + path));
  TRY(capture->prepare(earlier));
  return capture;
}

// Whoever adds to the file holds a shared lock on it.
Result<> File::prepare(Earlier earlier) {
  const auto refusal = [&](std::string_view why) {
    return fail(EINVAL, "cannot capture to {}: {}", path_, why);
  };
  const bool alone = flock(file_.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
  struct stat status{};
  if (fstat(file_.get(), &status) != 0 || !S_ISREG(status.st_mode))
    return refusal("it is not a regular file");
  identity_ = (status.st_dev * 0x9e37'79b9'7f4a'7c15 ^ status.st_ino) << 1 | 1;

  const Buffer header = file_header();
  if (alone && status.st_size != 0 && !starts_a_capture(read_at<std::uint32_t>(0)))
    return refusal("it holds something else than a capture; remove it, or choose another name");
  if (alone && (status.st_size == 0 || earlier == Earlier::replaced) &&
      (ftruncate(file_.get(), 0) != 0 || !append(file_, header)))
    return refusal(std::strerror(errno));
  while (flock(file_.get(), LOCK_SH) != 0 && errno == EINTR) {
  }

  const auto found = read_at<std::array<std::uint8_t, 128>>(0);
  if (!std::equal(header.begin(), header.end(), found.begin()))
    return refusal("it holds a capture that verbena did not write");
  sound_ = read_at<BlockStart>(0).length;
  return {};
}

template <class T>
T File::read_at(off_t offset) const {
  T value{};
  syscall(SYS_pread64, file_.get(), &value, sizeof value, offset);
  return value;
}

void File::add(const Packet& packet, std::string_view comment) {
  const std::lock_guard lock{mutex_};
  if (!file_) return;
  const bool is_mad = packet.headers.bth.dest_qp == management_qpn;
  encode(packet, std::chrono::system_clock::now().time_since_epoch(),
         is_mad ? SIZE_MAX : snap_length_, comment, block_);
  if (!append(file_, block_)) {
    trace::tell_user(fmt::format("the capture in {} has ended: {}", path_, std::strerror(errno)));
    file_ = {};
    return;
  }
  const off_t start = lseek(file_.get(), 0, SEEK_CUR) - static_cast<off_t>(block_.size());
  // The kernel cuts the write of a process that is killed, but only between pages.
  constexpr off_t smallest_page = 4096;
  if (start % smallest_page == 0) mend_before(start);
  sound_ = start;
}

// Half a block would hide all that follows it, so the block before is stretched over it.
void File::mend_before(off_t start) {
  constexpr off_t trailer_size = sizeof(std::uint32_t);
  const auto stated = read_at<std::uint32_t>(start - trailer_size);
  if (const auto [type, length] = read_at<BlockStart>(start - stated);
      type == packet_block && length == stated && stated != 0)
    return;

  off_t last = sound_;
  for (;;) {
    const off_t next = last + read_at<BlockStart>(last).length;
    if (next == last || next >= start) return;
    const off_t length = read_at<BlockStart>(next).length;
    if (next + off_t{sizeof(BlockStart)} > start || next + length > start) break;
    last = next;
  }
  fcntl(file_.get(), F_SETFL, 0);
  overwrite(file_, start - trailer_size, start - last);
  overwrite(file_, last + off_t{offsetof(BlockStart, length)}, start - last);
  fcntl(file_.get(), F_SETFL, O_APPEND);
}

}  // namespace verbena::capture
