#include "rdmacm/kernel/device_file.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <unistd.h>

#include <system_error>

#include "rdmacm/checks.h"

namespace verbena::rdmacm::kernel {
namespace {

constexpr const char* device_path = "/dev/infiniband/rdma_cm";

// Any user may ask for the character device by name, and the kernel then loads rdma_ucm before
// the `send` returns.
void request_module() {
  const struct {
    nlmsghdr header{.nlmsg_len = sizeof(*this),
                    .nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET_CHARDEV),
                    .nlmsg_flags = NLM_F_REQUEST};
    nlattr attribute{sizeof attribute + sizeof name, RDMA_NLDEV_ATTR_CHARDEV_TYPE};
    char name[8] = "rdma_cm";
  } request;
  const Fd netlink{socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_RDMA)};
  if (netlink) ::send(netlink.get(), &request, sizeof request, 0);
}

// ucma gives only an error number. These are what each means there.
std::string likely_cause(int error) {
  switch (error) {
    case EINVAL:
      return "the ID is in the wrong state for this, or an argument is out of range; wait for the "
             "event of each step before the next";
    case EADDRINUSE:
      return "another ID holds that address and port; `rdma resource show cm_id` names its process";
    case EADDRNOTAVAIL:
      return "the address is not this host's, or another ID holds the port; see `ip address` and "
             "`rdma resource show cm_id`";
    case ENODEV:
      return "the address is on an interface that has no RDMA device; `rdma link` shows those that "
             "have";
    case ECONNREFUSED: return "nothing listens there";
    case EACCES: return "the port is privileged, or the process changed its credentials";
    case ENOSYS: return "it does not know this option or command";
    case EIO:
    case ENXIO: return "the ID's device has been removed; destroy the ID";
    default: return std::generic_category().message(error);
  }
}

}  // namespace

Result<DeviceFile> DeviceFile::open() {
  const Uncancellable whole;
  const auto attempt = [] {
    return Fd::from(::open(device_path, O_RDWR | O_CLOEXEC), device_path);
  };
  Result<Fd> fd = attempt();
  if (!fd && fd.error().code == ENOENT) {
    request_module();
    fd = attempt();
    if (!fd) fd.error().why += "; load the module rdma_ucm, or pass the device to this container";
  }
  return DeviceFile{TRY(fd)};
}

Result<> DeviceFile::get_event(ucma_abi_event_resp& event) const {
  ucma_abi_get_event command{.out = sizeof event,
                             .response = reinterpret_cast<std::uintptr_t>(&event)};
  fill_header(UCMA_CMD_GET_EVENT, command);
  return write(&command, sizeof command, "give an event");
}

Result<> DeviceFile::write_uncancellably(const void* command, std::size_t size,
                                         const char* action) const {
  const Uncancellable whole;
  return write(command, size, action);
}

Result<> DeviceFile::write(const void* command, std::size_t size, const char* action) const {
  const ssize_t written = ::write(fd(), command, size);
  if (written == static_cast<ssize_t>(size)) [[likely]]
    return {};
  const int error = written < 0 ? errno : ENODATA;
  if (error == EAGAIN || error == EINTR) return fail(error);
  return fail(error, "the kernel refused to {}: {}", action, likely_cause(error));
}

}  // namespace verbena::rdmacm::kernel
