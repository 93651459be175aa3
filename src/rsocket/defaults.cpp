#include "rsocket/defaults.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/fd.h"
#include "base/processors.h"
#include "base/trace.h"
#include "wire/rsocket.h"

namespace verbena::rsocket {
namespace {

std::string_view without_padding(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf", space = " \t\r\n";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  text.remove_prefix(std::min(text.find_first_not_of(space), text.size()));
  return text.substr(0, text.find_last_not_of(space) + 1);
}

void read_number(const std::string& path, std::uint32_t& value) {
  const Fd file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  if (!file && errno == ENOENT) return;
  std::array<char, 256> buffer;
  const ssize_t length = file ? read(file.get(), buffer.data(), buffer.size()) : -1;
  if (length < 0) return trace::tell_user(fail_errno("ignoring " + path).error().why);

  const std::string_view text = without_padding({buffer.data(), static_cast<std::size_t>(length)});
  std::uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error == std::errc{} && end == text.end()) {
    value = number;
  } else {
    trace::tell_user(fmt::format(
        "ignoring {}: it must hold one whole number below 2^32, as ASCII or UTF-8 text", path));
  }
}

}  // namespace

Sizes Sizes::supported() const {
  const auto queue = [](std::uint32_t size) { return std::clamp(size, 16U, 0xfffeU); };
  const auto buffer = [](std::uint32_t size) { return std::clamp(size, 4096U, 1U << 29) & ~127U; };
  return {.send_queue = queue(send_queue),
          .receive_queue = queue(receive_queue),
          .inline_bytes = std::min(inline_bytes, 0xfffeU),
          .mappings = wire::rsocket::mapping_count(wire::rsocket::mapping_count_code(mappings)),
          .send_buffer = buffer(send_buffer),
          .receive_buffer = buffer(receive_buffer)};
}

Defaults read_defaults(const std::string& folder) {
  Defaults defaults;
  Sizes& sizes = defaults.sizes;
  read_number(folder + "/sqsize_default", sizes.send_queue);
  read_number(folder + "/rqsize_default", sizes.receive_queue);
  read_number(folder + "/inline_default", sizes.inline_bytes);
  read_number(folder + "/iomap_size", sizes.mappings);
  read_number(folder + "/wmem_default", sizes.send_buffer);
  read_number(folder + "/mem_default", sizes.receive_buffer);
  read_number(folder + "/polling_time", defaults.polling_microseconds);
  sizes = sizes.supported();
  return defaults;
}

Duration spin_time(const Defaults& defaults) {
  if (usable_processors() < 2) return {};
  return std::chrono::microseconds{defaults.polling_microseconds};
}

}  // namespace verbena::rsocket
