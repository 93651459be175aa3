#include "rsocket/socket.h"

#include <rdma/rsocket.h>

#include "base/clock.h"

namespace verbena::rsocket {

Socket::Socket(int number, int domain, int type, Options options)
    : Descriptor(number),
      domain_(domain),
      type_(type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)),
      status_flags_((type & SOCK_NONBLOCK) != 0 ? O_NONBLOCK : 0),
      descriptor_flags_((type & SOCK_CLOEXEC) != 0 ? FD_CLOEXEC : 0),
      options_(std::move(options)) {}

Duration Socket::time_until(Time limit) { return limit - now(); }

Result<> Socket::set_option(OptionName option, Bytes value) {
  return locked([&]() -> Result<> {
    if (option.level == SOL_RDMA && sizes_fixed())
      return fail(EINVAL, "SOL_RDMA options must be set before the socket is in use");
    const Sizes before = options_.sizes;
    Result<> stored = options_.set(option, value);
    if (sizes_fixed()) options_.sizes = before;
    return apply_option(option, value, std::move(stored));
  });
}

Result<OptionValue> Socket::get_option(OptionName option) {
  if (option == OptionName{SOL_SOCKET, SO_TYPE}) return option_value(type_);
  if (option == OptionName{SOL_SOCKET, SO_DOMAIN}) return option_value(domain_);
  if (option == OptionName{SOL_SOCKET, SO_PROTOCOL})
    return option_value<int>(type_ == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP);
  return locked([&] { return report_option(option, options_.get(option)); });
}

Result<int> Socket::control(int command, int argument) {
  switch (command) {
    case F_GETFL: return status_flags_ | O_RDWR;
    case F_SETFL: status_flags_ = argument & ~O_ACCMODE; return 0;
    case F_GETFD: return descriptor_flags_.load();
    case F_SETFD: descriptor_flags_ = argument & FD_CLOEXEC; return 0;
    default: return fail(EOPNOTSUPP, "rsockets have no fcntl command {}", command);
  }
}

}  // namespace verbena::rsocket
