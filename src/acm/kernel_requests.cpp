#include "acm/kernel_requests.h"

#include <libmnl/libmnl.h>
#include <rdma/ib_user_sa.h>
#include <rdma/rdma_netlink.h>
#include <sys/socket.h>

#include "acm/log.h"

namespace verbena::acm {
namespace {

/// Puts an attribute in the query. One that is malformed, or mandatory and unknown, ends parsing.
int read_attribute(const nlattr* attribute, void* data) {
  auto& query = *static_cast<wire::PathRecord*>(data);
  const auto into = [&](auto& field) {
    if (mnl_attr_get_payload_len(attribute) != sizeof field) return MNL_CB_ERROR;
    std::memcpy(static_cast<void*>(&field), mnl_attr_get_payload(attribute), sizeof field);
    return MNL_CB_OK;
  };
  switch (attribute->nla_type & RDMA_NLA_TYPE_MASK) {
    case LS_NLA_TYPE_SERVICE_ID: return into(query.service_id);
    case LS_NLA_TYPE_DGID: return into(query.dgid);
    case LS_NLA_TYPE_SGID: return into(query.sgid);
    case LS_NLA_TYPE_TCLASS: return into(query.traffic_class);
    case LS_NLA_TYPE_PKEY: return into(query.pkey);
    case LS_NLA_TYPE_QOS_CLASS: return into(query.qos_class);
    default: return (attribute->nla_type & RDMA_NLA_F_MANDATORY) != 0 ? MNL_CB_ERROR : MNL_CB_OK;
  }
}

}  // namespace

Result<Fd> KernelRequests::subscribe() {
  Fd fd = TRY(Fd::from(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_RDMA), "RDMA netlink"));
  const sockaddr_nl address{.nl_family = AF_NETLINK, .nl_groups = 1 << (RDMA_NL_GROUP_LS - 1)};
  if (bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return fail_errno("RDMA netlink");
  }
  return fd;
}

KernelRequests::KernelRequests(EventLoop& loop, Fd socket, RequestHandler& handler)
    : socket_(std::move(socket)),
      handler_(handler),
      watch_(loop, socket_.get(), [this](std::uint32_t) { receive(); }) {}

void KernelRequests::receive() {
  alignas(nlmsghdr) std::array<char, 8192> buffer;
  for (int turn = 0; turn < 64; ++turn) {
    sockaddr_nl sender{};
    socklen_t size = sizeof sender;
    int left = recvfrom(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT,
                        reinterpret_cast<sockaddr*>(&sender), &size);
    if (left < 0) return;
    for (const auto* message = reinterpret_cast<const nlmsghdr*>(buffer.data());
         mnl_nlmsg_ok(message, left); message = mnl_nlmsg_next(message, &left)) {
      // libmnl 1.0.4 takes a length of 2 GiB or more for a negative one, and lets it pass.
      if (message->nlmsg_len > buffer.size()) break;
      take(*message, sender.nl_pid);
    }
  }
}

void KernelRequests::take(const nlmsghdr& message, std::uint32_t sender) {
  if (RDMA_NL_GET_CLIENT(message.nlmsg_type) != RDMA_NL_LS ||
      (message.nlmsg_flags & NLM_F_REQUEST) == 0)
    return;
  Pending request{sender, message.nlmsg_seq, message.nlmsg_type};
  wire::PathRecord query{.reversible = true, .path_count = 1};
  if (RDMA_NL_GET_OP(message.nlmsg_type) != RDMA_NL_LS_OP_RESOLVE ||
      mnl_nlmsg_get_payload_len(&message) < MNL_ALIGN(sizeof(rdma_ls_resolve_header)) ||
      mnl_attr_parse(&message, sizeof(rdma_ls_resolve_header), read_attribute, &query) !=
          MNL_CB_OK) {
    return reply(request, nullptr);
  }
  const auto* header = static_cast<const rdma_ls_resolve_header*>(mnl_nlmsg_get_payload(&message));
  request.one_way = header->path_use == LS_RESOLVE_PATH_USE_UNIDIRECTIONAL;

  const ClientId client{std::uint64_t{1} << 63 | ++count_};
  pending_[client] = request;
  auto translated = wire::AcmMessage::request(wire::AcmOperation::resolve);
  translated.add(wire::AcmEntry::of(query, 0));
  handler_.on_request(client, translated);
}

void KernelRequests::answer(ClientId client, const wire::AcmHeader& header, Bytes body) {
  const auto node = pending_.extract(client);
  if (!node) return;
  wire::AcmEntry entry;
  if (header.status != wire::AcmStatus::success || body.size() < sizeof entry)
    return reply(node.mapped(), nullptr);
  std::memcpy(&entry, body.data(), sizeof entry);
  reply(node.mapped(), &entry);
}

void KernelRequests::reply(const Pending& request, const wire::AcmEntry* path) {
  alignas(nlmsghdr) std::array<char, 256> buffer{};
  nlmsghdr* message = mnl_nlmsg_put_header(buffer.data());
  message->nlmsg_type = request.type;
  message->nlmsg_seq = request.sequence;
  if (path == nullptr) {
    message->nlmsg_flags = RDMA_NL_LS_F_ERR;
  } else {
    using namespace wire::path_flag;
    ib_path_rec_data record{.flags = request.one_way ? primary | outbound
                                                     : primary | management | bidirectional};
    std::memcpy(record.path_rec, path->bytes.data(), sizeof record.path_rec);
    mnl_attr_put(message, LS_NLA_TYPE_PATH_RECORD, sizeof record, &record);
  }
  const sockaddr_nl to{.nl_family = AF_NETLINK, .nl_pid = request.sender};
  if (sendto(socket_.get(), message, message->nlmsg_len, MSG_DONTWAIT,
             reinterpret_cast<const sockaddr*>(&to), sizeof to) < 0) {
    log(Level::detail, "cannot answer the kernel: {}", std::strerror(errno));
  }
}

}  // namespace verbena::acm
