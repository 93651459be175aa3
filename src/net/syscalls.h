#pragma once

// Socket calls that, unlike libc's, are not cancellation points, so a lock may be held over them.

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/bytes.h"
#include "wire/ids.h"

namespace verbena::net {

inline int family_of(const Gid& gid) { return gid.is_ipv4() ? AF_INET : AF_INET6; }

inline ssize_t send_to(int socket, Bytes bytes) {
  return syscall(SYS_sendto, socket, bytes.data(), bytes.size(), MSG_NOSIGNAL, nullptr, 0);
}

inline ssize_t receive_from(int socket, MutableBytes bytes) {
  return syscall(SYS_recvfrom, socket, bytes.data(), bytes.size(), 0, nullptr, nullptr);
}

inline ssize_t send_message(int socket, const msghdr& message, int flags) {
  return syscall(SYS_sendmsg, socket, &message, flags | MSG_NOSIGNAL);
}

inline ssize_t receive_message(int socket, msghdr& message, int flags) {
  return syscall(SYS_recvmsg, socket, &message, flags | MSG_CMSG_CLOEXEC);
}

inline int send_messages(int socket, std::span<mmsghdr> messages) {
  return syscall(SYS_sendmmsg, socket, messages.data(), messages.size(), MSG_DONTWAIT);
}

inline int receive_messages(int socket, std::span<mmsghdr> messages) {
  return syscall(SYS_recvmmsg, socket, messages.data(), messages.size(), MSG_DONTWAIT, nullptr);
}

}  // namespace verbena::net
