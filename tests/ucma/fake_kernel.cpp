#include "ucma/fake_kernel.h"

#include <fcntl.h>
#include <infiniband/ib.h>
#include <netinet/in.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <cstring>
#include <deque>
#include <map>
#include <set>

// The kernel's header repeats some names of <rdma/rdma_cma.h>, and a unity build sees both.
namespace uapi {
#include <rdma/rdma_user_cm.h>
}

namespace fake {

Kernel kernel;

namespace {

using namespace uapi;

// From Linux 6.18.
constexpr std::uint32_t resolve_service = 23, write_event = 24, query_service = 3;
enum : std::uint32_t {
  addr_resolved = 0,
  route_resolved = 2,
  connect_request = 4,
  connect_response = 5,
  addrinfo_resolved = 16,
  addrinfo_error = 17,
};

struct Id {
  std::uint64_t uid = 0;
  sockaddr_storage source{}, destination{};
  std::uint32_t reported = 0;
};

struct Queued {
  std::uint32_t counted_for;
  rdma_ucm_event_resp event;
};

std::set<int> files;
std::map<std::uint32_t, Id> ids;
std::deque<Queued> events;
std::uint32_t last_id = 0;

rdma_ucm_event_resp& raise_event(std::uint32_t id, std::uint32_t type) {
  return events.emplace_back(Queued{id, {.uid = ids.at(id).uid, .id = id, .event = type}}).event;
}

template <class T>
T read_at(const void* bytes, std::size_t offset = 0) {
  T value;
  std::memcpy(&value, static_cast<const char*>(bytes) + offset, sizeof value);
  return value;
}

template <class T>
T& answer_at(std::uint64_t address) {
  return *reinterpret_cast<T*>(address);
}

int note(const std::string& entry) {
  kernel.log.push_back(entry);
  return entry == kernel.failing ? EIO : 0;
}

std::string with_ece(const char* name, const rdma_ucm_ece& ece) {
  if (ece.vendor_id == 0) return name;
  return name + (" " + std::to_string(ece.vendor_id)) + "/" + std::to_string(ece.attr_mod);
}

void store(sockaddr_storage& to, const auto& from) { std::memcpy(&to, &from, sizeof from); }

void describe_device(auto& answer) {
  answer.node_guid = htobe64(number_of(kernel.device));
  answer.ibdev_index = number_of(kernel.device);
  answer.port_num = 1;
}

int answer_paths(const rdma_ucm_query& command, std::size_t room) {
  auto& answer = answer_at<rdma_ucm_query_path_resp>(command.response);
  answer.num_paths = kernel.paths.size();
  // Like ucma, it copies a record only if a byte is left over.
  const std::size_t fit = (room - sizeof answer - 1) / sizeof(ibv_path_data);
  std::copy_n(kernel.paths.begin(), std::min(fit, kernel.paths.size()),
              reinterpret_cast<ibv_path_data*>(&answer + 1));
  return note("query_path");
}

int answer_services(const rdma_ucm_query& command) {
  constexpr std::size_t first_record = 8, record_size = 176, gid_at = 8, pkey_at = 24;
  answer_at<std::uint32_t>(command.response) = kernel.services.size();
  std::uint64_t record = command.response + first_record;
  for (const Service& service : kernel.services) {
    answer_at<std::uint64_t>(record) = htobe64(service.id);
    answer_at<std::uint8_t>(record + gid_at) = destination_gid;
    answer_at<std::uint16_t>(record + pkey_at) = htobe16(service.pkey);
    record += record_size;
  }
  return note("query_service");
}

int answer_query(const rdma_ucm_query& command, std::size_t room) {
  if (command.option == RDMA_USER_CM_QUERY_PATH) return answer_paths(command, room);
  if (command.option == query_service) return answer_services(command);
  auto& answer = answer_at<rdma_ucm_query_addr_resp>(command.response) = {};
  describe_device(answer);
  answer.pkey = htobe16(0x8002);
  Id ends = ids.at(command.id);
  const bool gids = command.option == RDMA_USER_CM_QUERY_GID;
  if (gids) {
    store(ends.source, sockaddr_ib{.sib_family = AF_IB, .sib_addr = {{{source_gid}}}});
    store(ends.destination, sockaddr_ib{.sib_family = AF_IB, .sib_addr = {{{destination_gid}}}});
  }
  std::memcpy(&answer.src_addr, &ends.source, sizeof ends.source);
  std::memcpy(&answer.dst_addr, &ends.destination, sizeof ends.destination);
  return note(gids ? "query_gid" : "query_address");
}

int answer_route(const rdma_ucm_query& command) {
  auto& answer = answer_at<rdma_ucm_query_route_resp>(command.response) = {};
  describe_device(answer);
  answer.src_addr = read_at<sockaddr_in6>(&ids.at(command.id).source);
  answer.dst_addr = read_at<sockaddr_in6>(&ids.at(command.id).destination);
  answer.num_paths = kernel.paths.size();
  answer.ib_route[0] = {.dgid = {destination_gid}, .sgid = {source_gid}};
  for (std::size_t i = 0; i < kernel.paths.size(); ++i) {
    answer.ib_route[i].dlid = kernel.paths[i].path.dlid;
  }
  return note("query_route");
}

int bind_id(const char* name, const auto& command) {
  store(ids.at(command.id).source, command.addr);
  return note(name);
}

int resolve_id(const char* name, const auto& command) {
  store(ids.at(command.id).source, command.src_addr);
  store(ids.at(command.id).destination, command.dst_addr);
  raise_event(command.id, addr_resolved);
  return note(name);
}

int give_event(std::uint64_t response) {
  if (events.empty()) return EAGAIN;
  answer_at<rdma_ucm_event_resp>(response) = events.front().event;
  ++ids.at(events.front().counted_for).reported;
  events.pop_front();
  return 0;
}

int run_newer_command(std::uint32_t code, const void* in) {
  if (!kernel.has_newer_commands) return EINVAL;
  const auto id = read_at<std::uint32_t>(in);
  if (!ids.contains(id)) return ENOENT;
  if (code == write_event) {
    rdma_ucm_event_resp& event = raise_event(id, read_at<std::uint32_t>(in, 8));
    event.status = read_at<std::uint32_t>(in, 12);
    std::memcpy(&event.param, static_cast<const char*>(in) + 16, sizeof(std::uint64_t));
    return note("write_event");
  }
  if (kernel.device != Device::infiniband) return EINVAL;
  const bool found = !kernel.services.empty();
  raise_event(id, found ? addrinfo_resolved : addrinfo_error).status = found ? 0 : -ENODATA;
  const bool by_id = read_at<std::uint32_t>(in, 80) == 1;
  return note(by_id ? "resolve_service " + std::to_string(read_at<std::uint64_t>(in, 8))
                    : "resolve_service named " + std::string{static_cast<const char*>(in) + 16});
}

int run_command(const rdma_ucm_cmd_hdr& header, const void* in) {
  if (header.cmd >= RDMA_USER_CM_CMD_QUERY && !kernel.has_af_ib) return EINVAL;
  switch (header.cmd) {
    case RDMA_USER_CM_CMD_CREATE_ID: {
      const auto command = read_at<rdma_ucm_create_id>(in);
      ids[++last_id] = {command.uid};
      answer_at<std::uint32_t>(command.response) = last_id;
      return note("create");
    }
    case RDMA_USER_CM_CMD_DESTROY_ID: {
      const auto command = read_at<rdma_ucm_destroy_id>(in);
      std::erase_if(events, [&](const Queued& queued) { return queued.counted_for == command.id; });
      answer_at<std::uint32_t>(command.response) = ids.extract(command.id).mapped().reported;
      return note("destroy");
    }
    case RDMA_USER_CM_CMD_BIND: return bind_id("bind", read_at<rdma_ucm_bind>(in));
    case RDMA_USER_CM_CMD_BIND_IP: return bind_id("bind_ip", read_at<rdma_ucm_bind_ip>(in));
    case RDMA_USER_CM_CMD_RESOLVE_ADDR:
      return resolve_id("resolve_address", read_at<rdma_ucm_resolve_addr>(in));
    case RDMA_USER_CM_CMD_RESOLVE_IP:
      return resolve_id("resolve_ip", read_at<rdma_ucm_resolve_ip>(in));
    case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
      raise_event(read_at<rdma_ucm_resolve_route>(in).id, route_resolved);
      return note("resolve_route");
    case RDMA_USER_CM_CMD_SET_OPTION: {
      const auto command = read_at<rdma_ucm_set_option>(in);
      const auto* paths = &answer_at<ibv_path_data>(command.optval);
      kernel.paths.resize(command.optlen / sizeof *paths);
      std::copy_n(paths, kernel.paths.size(), kernel.paths.begin());
      raise_event(command.id, route_resolved);
      return note("set_paths");
    }
    case RDMA_USER_CM_CMD_LISTEN: return note("listen");
    case RDMA_USER_CM_CMD_QUERY: return answer_query(read_at<rdma_ucm_query>(in), header.out);
    case RDMA_USER_CM_CMD_QUERY_ROUTE: return answer_route(read_at<rdma_ucm_query>(in));
    case RDMA_USER_CM_CMD_INIT_QP_ATTR: {
      const auto command = read_at<rdma_ucm_init_qp_attr>(in);
      answer_at<ib_uverbs_qp_attr>(command.response) = {.qp_attr_mask = kernel.asked_qp_mask,
                                                        .qp_state = command.qp_state};
      return 0;
    }
    case RDMA_USER_CM_CMD_CONNECT:
      return note(with_ece("connect", read_at<rdma_ucm_connect>(in).ece));
    case RDMA_USER_CM_CMD_ACCEPT: return note(with_ece("accept", read_at<rdma_ucm_accept>(in).ece));
    case RDMA_USER_CM_CMD_GET_EVENT: return give_event(read_at<rdma_ucm_get_event>(in).response);
    case resolve_service:
    case write_event: return run_newer_command(header.cmd, in);
    default: return ENOSYS;
  }
}

}  // namespace

void receive_request(ibv_ece ece) {
  rdma_ucm_event_resp& event = raise_event(last_id, connect_request);
  const Id listener = ids.at(last_id);
  event.id = ++last_id;
  event.ece = {ece.vendor_id, ece.options};
  ids[last_id] = {.source = listener.source};
}

void receive_reply(ibv_ece ece) {
  raise_event(last_id, connect_response).ece = {ece.vendor_id, ece.options};
}

}  // namespace fake

extern "C" int open(const char* path, int flags, ...) {
  if (std::strcmp(path, "/dev/infiniband/rdma_cm") == 0) {
    const int fd = eventfd(0, EFD_CLOEXEC);
    fake::files.insert(fd);
    return fd;
  }
  std::va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}

extern "C" ssize_t write(int fd, const void* data, size_t size) {
  // A number may have been closed since, and given to a pipe.
  if (!fake::files.contains(fd) || lseek(fd, 0, SEEK_CUR) != 0) {
    return syscall(SYS_write, fd, data, size);
  }
  const auto header = fake::read_at<uapi::rdma_ucm_cmd_hdr>(data);
  errno = header.in + sizeof header != size
              ? EINVAL
              : fake::run_command(header, static_cast<const char*>(data) + sizeof header);
  return errno == 0 ? static_cast<ssize_t>(size) : -1;
}
