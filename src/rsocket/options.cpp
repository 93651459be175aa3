#include "rsocket/options.h"

#include <netinet/tcp.h>
#include <rdma/rsocket.h>

#include <algorithm>

#include "rsocket/sleeper.h"

namespace verbena::rsocket {
namespace {

struct NumberOption {
  OptionName option;
  int Options::* member;
  /// A flag if both are zero.
  int least = 0, most = 0;
};
constexpr std::array number_options{
    NumberOption{{SOL_SOCKET, SO_REUSEADDR}, &Options::reuse_address},
    NumberOption{{SOL_SOCKET, SO_KEEPALIVE}, &Options::keep_alive},
    NumberOption{{SOL_SOCKET, SO_OOBINLINE}, &Options::urgent_inline},
    NumberOption{{IPPROTO_IP, IP_TOS}, &Options::type_of_service, 0, 255},
    NumberOption{{IPPROTO_IPV6, IPV6_V6ONLY}, &Options::ipv6_only},
    NumberOption{{IPPROTO_TCP, TCP_NODELAY}, &Options::no_delay},
    NumberOption{{IPPROTO_TCP, TCP_KEEPIDLE}, &Options::keep_idle_seconds, 1, 32767},
    NumberOption{{IPPROTO_TCP, TCP_KEEPINTVL}, &Options::keep_interval_seconds, 1, 32767},
    NumberOption{{IPPROTO_TCP, TCP_KEEPCNT}, &Options::keep_count, 1, 127}};

struct SizeOption {
  OptionName option;
  std::uint32_t Sizes::* member;
  /// As in the kernel, a buffer gets twice what was asked.
  std::uint32_t factor = 1;
};
constexpr std::array size_options{SizeOption{{SOL_SOCKET, SO_SNDBUF}, &Sizes::send_buffer, 2},
                                  SizeOption{{SOL_SOCKET, SO_RCVBUF}, &Sizes::receive_buffer, 2},
                                  SizeOption{{SOL_RDMA, RDMA_SQSIZE}, &Sizes::send_queue},
                                  SizeOption{{SOL_RDMA, RDMA_RQSIZE}, &Sizes::receive_queue},
                                  SizeOption{{SOL_RDMA, RDMA_INLINE}, &Sizes::inline_bytes},
                                  SizeOption{{SOL_RDMA, RDMA_IOMAPSIZE}, &Sizes::mappings}};

struct TimeoutOption {
  OptionName option;
  Duration Options::* member;
};
constexpr std::array timeout_options{
    TimeoutOption{{SOL_SOCKET, SO_RCVTIMEO}, &Options::receive_timeout},
    TimeoutOption{{SOL_SOCKET, SO_SNDTIMEO}, &Options::send_timeout}};

constexpr OptionName linger_option{SOL_SOCKET, SO_LINGER};
constexpr OptionName route_option{SOL_RDMA, RDMA_ROUTE};

template <class Entry, std::size_t Count>
const Entry* entry_for(const std::array<Entry, Count>& table, OptionName option) {
  const auto found = std::ranges::find(table, option, &Entry::option);
  return found == table.end() ? nullptr : &*found;
}

template <class T>
Result<T> option_as(Bytes value) {
  if (value.size() < sizeof(T))
    return fail(EINVAL, "the option takes {} bytes, not {}", sizeof(T), value.size());
  T result;
  std::memcpy(&result, value.data(), sizeof result);
  return result;
}

Result<int> number_within(Bytes value, int least, int most) {
  const int number = TRY(option_as<int>(value));
  if (least == most) return number != 0;
  if (number < least || number > most)
    return fail(EINVAL, "the option takes {} to {}, not {}", least, most, number);
  return number;
}

Failure no_such(OptionName option) {
  return fail(EOPNOTSUPP, "rsockets have no option {} at level {}", option.name, option.level);
}

}  // namespace

Result<> Options::set(OptionName option, Bytes value) {
  if (const auto* number = entry_for(number_options, option)) {
    this->*number->member = TRY(number_within(value, number->least, number->most));
  } else if (const auto* size = entry_for(size_options, option)) {
    sizes.*size->member = size->factor * TRY(number_within(value, 0, INT32_MAX));
    sizes = sizes.supported();
  } else if (const auto* timeout = entry_for(timeout_options, option)) {
    this->*timeout->member = TRY(duration_of(TRY(option_as<timeval>(value))));
  } else if (option == linger_option) {
    lingering = TRY(option_as<linger>(value));
  } else if (option == route_option) {
    if (value.empty() || value.size() % sizeof(ibv_path_data) != 0)
      return fail(EINVAL, "{} bytes are not an array of ibv_path_data", value.size());
    route.assign(value.begin(), value.end());
  } else if (option != OptionName{IPPROTO_TCP, TCP_MAXSEG} &&
             option != OptionName{IPPROTO_TCP, TCP_CONGESTION}) {  // the device decides both
    return no_such(option);
  }
  return {};
}

Result<OptionValue> Options::get(OptionName option) const {
  if (const auto* number = entry_for(number_options, option))
    return option_value(this->*number->member);
  if (const auto* size = entry_for(size_options, option)) return option_value(sizes.*size->member);
  if (const auto* timeout = entry_for(timeout_options, option)) {
    const Duration length = this->*timeout->member;
    return option_value(timeval{length / 1s, length % 1s / 1us});
  }
  if (option == linger_option) return option_value(lingering);
  if (option == route_option) return route;
  return no_such(option);
}

}  // namespace verbena::rsocket
