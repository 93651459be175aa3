#include "acm/sockets.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <climits>

#include "acm/kernel_requests.h"
#include "acm/log.h"

namespace verbena::acm {
namespace {

template <class Address>
Result<void> bind_and_listen(const Fd& fd, const Address& address, std::string_view name) {
  if (bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(fd.get(), INT_MAX) != 0) {
    return fail_errno(fmt::format("cannot listen on {}", name));
  }
  return {};
}

Result<Fd> stream_socket(int family) {
  return Fd::from(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket");
}

}  // namespace

Sockets::~Sockets() {
  for (const std::string& file : made) unlink(file.c_str());
}

Result<void> Sockets::inherit() {
  const int count = sd_listen_fds(1);
  for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + count; ++fd) {
    if (sd_is_socket(fd, AF_NETLINK, 0, -1) > 0 && !kernel) {
      kernel = Fd{fd};
    } else if (sd_is_socket(fd, AF_UNSPEC, SOCK_STREAM, 1) > 0 && !clients) {
      clients = Fd{fd};
      fcntl(fd, F_SETFL, O_NONBLOCK);
    } else {
      return fail(EINVAL,
                  "systemd may pass one listening stream socket and one netlink socket, and "
                  "descriptor {} is another",
                  fd);
    }
  }
  return {};
}

Result<void> Sockets::listen_locally(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path)
    return fail(ENAMETOOLONG, "{} is too long for a socket's name", path);
  path.copy(address.sun_path, path.size());
  clients = TRY(stream_socket(AF_UNIX));
  TRY(bind_and_listen(clients, address, path));
  made.push_back(path);
  if (chmod(path.c_str(), 0666) != 0) return fail_errno(path);
  return {};
}

Result<void> Sockets::listen_on_tcp(const Options& options, const std::string& port_file) {
  clients = TRY(stream_socket(AF_INET));
  const int on = 1;
  setsockopt(clients.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  setsockopt(clients.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  const in_addr_t host =
      options.server_mode == Options::ServerMode::open ? INADDR_ANY : INADDR_LOOPBACK;
  TRY(bind_and_listen(clients, sockaddr_in{AF_INET, htons(options.server_port), {htonl(host)}},
                      fmt::format("TCP port {}", options.server_port)));

  const Fd file = TRY(Fd::from(
      ::open(port_file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644), port_file));
  made.push_back(port_file);
  if (fchmod(file.get(), 0644) != 0 || dprintf(file.get(), "%u\n", options.server_port) < 0)
    return fail_errno(port_file);
  return {};
}

Result<void> Sockets::open(const Options& options, const paths::Files& files) {
  if (!kernel) {
    auto subscribed = KernelRequests::subscribe();
    if (subscribed) kernel = std::move(*subscribed);
    if (!subscribed)
      log(Level::detail, "the kernel's look-ups are not served: {}", subscribed.error().why);
  }
  // Clients prefer a port file to a socket, so an earlier daemon's must go in any case.
  for (const std::string& file : {files.port_file(), files.port_link()}) unlink(file.c_str());
  if (clients) return {};
  for (const std::string& file : {files.socket(), files.socket_link()}) unlink(file.c_str());

  const bool is_local = options.server_mode == Options::ServerMode::unix_socket;
  const std::string target = is_local ? files.socket() : files.port_file();
  TRY(is_local ? listen_locally(target) : listen_on_tcp(options, target));
  if (options.acme_plus_kernel_only) return {};
  const std::string link = is_local ? files.socket_link() : files.port_link();
  if (symlink(target.substr(target.rfind('/') + 1).c_str(), link.c_str()) != 0)
    return fail_errno(link);
  made.push_back(link);
  return {};
}

}  // namespace verbena::acm
