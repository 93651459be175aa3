#include "report/capture.h"

#include <pcap/pcap.h>
#include <sys/stat.h>

#include <fstream>

namespace verbena::report {
namespace {

std::optional<Framing> framing_for(int link_type) {
  switch (link_type) {
    case DLT_EN10MB: return Framing::ethernet;
    case DLT_LINUX_SLL: return Framing::linux_cooked;
    case DLT_LINUX_SLL2: return Framing::linux_cooked_2;
    case DLT_NULL:
    case DLT_LOOP: return Framing::bsd_loopback;
    case DLT_RAW:
    case DLT_IPV4:
    case DLT_IPV6: return Framing::raw_ip;
    default: return std::nullopt;
  }
}

// Clamped, so that no difference between the times in a damaged file can overflow.
Duration time_of(const timeval& stamp) {
  const auto part = [](long value) { return std::clamp<std::int64_t>(value, 0, UINT32_MAX); };
  return std::chrono::seconds{part(stamp.tv_sec)} + Duration{part(stamp.tv_usec)};
}

}  // namespace

void Capture::Close::operator()(pcap* handle) const { pcap_close(handle); }

Result<Capture> Capture::open(const std::string& path) {
  std::FILE* file = path == "-" ? stdin : std::fopen(path.c_str(), "re");
  if (file == nullptr) return fail_errno("cannot open " + path);
  struct stat status{};
  fstat(fileno(file), &status);

  Capture capture;
  std::array<char, PCAP_ERRBUF_SIZE> error{};
  capture.handle_.reset(
      pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, error.data()));
  if (!capture.handle_) {
    if (file != stdin) std::fclose(file);
    if (S_ISREG(status.st_mode) && status.st_size == 0) return fail(EINVAL, "{} is empty", path);
    if (S_ISDIR(status.st_mode)) return fail(EISDIR, "{} is a folder", path);
    return fail(EINVAL,
                "{} is not a pcap or pcapng capture ({}); pipe a compressed one in, as in `zcat "
                "FILE | verbena report -`",
                path, error.data());
  }

  const int link_type = pcap_datalink(capture.handle_.get());
  const auto framing = framing_for(link_type);
  if (!framing)
    return fail(EINVAL,
                "{} holds frames of the type \"{}\"; RoCEv2 comes in Ethernet, Linux cooked or raw "
                "IP frames",
                path, pcap_datalink_val_to_description_or_dlt(link_type));
  capture.framing_ = *framing;
  capture.size_ = S_ISREG(status.st_mode) ? status.st_size : 0;
  return capture;
}

Result<std::optional<Frame>> Capture::next() {
  pcap_pkthdr* header = nullptr;
  const std::uint8_t* data = nullptr;
  const int status = pcap_next_ex(handle_.get(), &header, &data);
  if (status == PCAP_ERROR_BREAK) return std::nullopt;
  if (status != 1) {
    ends_abruptly_ = std::feof(pcap_file(handle_.get())) != 0;
    if (ends_abruptly_) return std::nullopt;
    return fail(EINVAL, "{}", pcap_geterr(handle_.get()));
  }
  const Duration time = time_of(header->ts);
  if (!first_time_) first_time_ = time;
  return Frame{time - *first_time_, framing_, {data, header->caplen}};
}

std::optional<double> Capture::progress() const {
  if (size_ == 0) return std::nullopt;
  const auto offset = static_cast<double>(std::ftell(pcap_file(handle_.get())));
  return std::clamp(offset / static_cast<double>(size_), 0.0, 1.0);
}

bool looks_like_capture(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  std::string start(4, 0);
  std::ifstream{path}.read(start.data(), std::ssize(start));
  // pcap in either byte order and precision, pcapng, gzip, zstd, xz and lz4.
  constexpr std::array magics{"\xa1\xb2",     "\xd4\xc3\xb2\xa1", "\x4d\x3c\xb2\xa1",
                              "\n\r\r\n",     "\x1f\x8b",         "\x28\xb5\x2f\xfd",
                              "\xfd\x37\x7a", "\x04\x22\x4d\x18"};
  return std::ranges::any_of(magics, [&](const char* magic) { return start.starts_with(magic); });
}

}  // namespace verbena::report
