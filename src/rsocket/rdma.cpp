#include "rsocket/rdma.h"

#include <fcntl.h>
#include <infiniband/ib.h>
#include <sys/mman.h>

namespace verbena::rsocket {
namespace {

Result<> never_block(int fd) { return succeeded(fcntl(fd, F_SETFL, O_NONBLOCK), "fcntl"); }

/// For a call that returns the error number.
Result<> no_error(int error, std::string_view call) {
  if (error == 0) return {};
  errno = error;
  return fail_errno(call);
}

}  // namespace

socklen_t RawAddress::length_of(int family) {
  switch (family) {
    case AF_INET: return sizeof(sockaddr_in);
    case AF_INET6: return sizeof(sockaddr_in6);
    case AF_IB: return sizeof(sockaddr_ib);
    default: return 0;
  }
}

Result<CmChannel> open_cm_channel() {
  auto channel = TRY(created<CmChannel>(rdma_create_event_channel(), "rdma_create_event_channel"));
  TRY(never_block(channel->fd));
  return channel;
}

Result<CmId> create_id(rdma_event_channel* channel, rdma_port_space space, void* context) {
  rdma_cm_id* id = nullptr;
  TRY(succeeded(rdma_create_id(channel, &id, context, space), "rdma_create_id"));
  return CmId{id};
}

std::optional<CmEvent> next_event(rdma_event_channel& channel) {
  rdma_cm_event* event = nullptr;
  if (rdma_get_cm_event(&channel, &event) != 0) return std::nullopt;
  const rdma_conn_param& param = event->param.conn;
  CmEvent copy{event->id, event->event, event->status, param.responder_resources,
               param.initiator_depth};
  const bool request = copy.type == RDMA_CM_EVENT_CONNECT_REQUEST;
  if ((request || copy.type == RDMA_CM_EVENT_ESTABLISHED) && param.private_data != nullptr) {
    const bool after_header = request && rdma_get_local_addr(copy.id)->sa_family == AF_IB;
    const Bytes data{static_cast<const std::uint8_t*>(param.private_data), param.private_data_len};
    const std::size_t offset = after_header ? wire::rsocket::ib_hello_offset : 0;
    copy.hello = wire::decode<wire::rsocket::Hello>(data.subspan(std::min(offset, data.size())))
                     .value_or(copy.hello);
  }
  rdma_ack_cm_event(event);
  return copy;
}

void Buffer::Unmap::operator()(std::uint8_t* pages) const { munmap(pages, size); }

Result<Buffer> Buffer::create(ibv_pd& domain, std::size_t size, int access) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return fail_errno("mmap");
  Buffer buffer;
  buffer.pages_ = {static_cast<std::uint8_t*>(pages), Unmap{size}};
  buffer.registration_ = TRY(created<Registration>((ibv_reg_mr)(&domain, pages, size, access),
                                                   "registering a socket's buffer"));
  return buffer;
}

Result<Queues> Queues::create(rdma_cm_id& id, Sizes& sizes, std::uint32_t spare_receives) {
  ibv_device_attr device{};
  TRY(no_error(ibv_query_device(id.verbs, &device), "ibv_query_device"));
  const std::uint32_t most = std::min(device.max_qp_wr, device.max_cqe / 2);
  sizes.send_queue = std::min(sizes.send_queue, most);
  sizes.receive_queue = std::min(sizes.receive_queue, most - spare_receives);
  const std::uint32_t receives = sizes.receive_queue + spare_receives;

  Queues queues;
  queues.channel_ = TRY(
      created<decltype(channel_)>(ibv_create_comp_channel(id.verbs), "ibv_create_comp_channel"));
  TRY(never_block(queues.signal()));
  queues.cq_ = TRY(created<decltype(cq_)>(
      ibv_create_cq(id.verbs, sizes.send_queue + receives, nullptr, queues.channel_.get(), 0),
      "ibv_create_cq"));
  ibv_qp_init_attr wanted{.send_cq = queues.cq_.get(),
                          .recv_cq = queues.cq_.get(),
                          .cap = {sizes.send_queue, receives, 1, 1, sizes.inline_bytes},
                          .qp_type = id.qp_type};
  TRY(succeeded(rdma_create_qp(&id, nullptr, &wanted), "rdma_create_qp"));
  queues.qp_of_.reset(&id);
  queues.inline_bytes_ = sizes.inline_bytes = wanted.cap.max_inline_data;
  return queues;
}

Result<> Queues::post(ibv_send_wr& first) {
  ibv_send_wr* refused = nullptr;
  return no_error(ibv_post_send(qp_of_->qp, &first, &refused), "ibv_post_send");
}

Result<> Queues::post(ibv_recv_wr& first) {
  ibv_recv_wr* refused = nullptr;
  return no_error(ibv_post_recv(qp_of_->qp, &first, &refused), "ibv_post_recv");
}

void Queues::arm() {
  if (armed_) {
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    if (ibv_get_cq_event(channel_.get(), &cq, &context) != 0) return;
    ibv_ack_cq_events(cq, 1);
  }
  armed_ = ibv_req_notify_cq(cq_.get(), 0) == 0;
}

}  // namespace verbena::rsocket
