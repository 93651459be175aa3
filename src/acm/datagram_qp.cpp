#include "acm/datagram_qp.h"

#include <fcntl.h>

#include <bit>

#include "acm/log.h"
#include "wire/acm.h"

namespace verbena::acm {
namespace {

template <class Owner, class T>
Result<void> adopt(Owner& owner, T* created, std::string_view call) {
  if (created == nullptr) return fail_errno(call);
  owner.reset(created);
  return {};
}

Result<void> succeeded(int error, std::string_view call) {
  errno = error;
  if (error != 0) return fail_errno(call);
  return {};
}

}  // namespace

DatagramQp::DatagramQp(Settings settings, Receiver receiver)
    : settings_(settings),
      receiver_(std::move(receiver)),
      buffers_(settings.send_depth + settings.receive_depth) {
  for (std::size_t index = 0; index < settings.send_depth; ++index) {
    free_sends_.push_back(index);
    handles_.emplace_back(nullptr, ibv_destroy_ah);
  }
}

Result<std::unique_ptr<DatagramQp>> DatagramQp::open(EventLoop& loop, ibv_context* verbs,
                                                     Settings settings, Receiver receiver) {
  std::unique_ptr<DatagramQp> self{new DatagramQp{settings, std::move(receiver)}};
  TRY(self->create(verbs));
  self->watch_.emplace(loop, self->channel_->fd,
                       [qp = self.get()](std::uint32_t) { qp->on_completions(); });
  return self;
}

DatagramQp::~DatagramQp() { detach(); }

Result<void> DatagramQp::create(ibv_context* verbs) {
  TRY(adopt(pd_, ibv_alloc_pd(verbs), "ibv_alloc_pd"));
  TRY(adopt(mr_,
            ibv_reg_mr(pd_.get(), buffers_.data(), buffers_.size() * sizeof(Buffer),
                       IBV_ACCESS_LOCAL_WRITE),
            "ibv_reg_mr"));
  TRY(adopt(channel_, ibv_create_comp_channel(verbs), "ibv_create_comp_channel"));
  fcntl(channel_->fd, F_SETFL, O_NONBLOCK);
  TRY(adopt(cq_, ibv_create_cq(verbs, buffers_.size(), nullptr, channel_.get(), 0),
            "ibv_create_cq"));
  TRY(succeeded(ibv_req_notify_cq(cq_.get(), 0), "ibv_req_notify_cq"));

  ibv_qp_init_attr shape{.send_cq = cq_.get(),
                         .recv_cq = cq_.get(),
                         .cap = {settings_.send_depth, settings_.receive_depth, 1, 1},
                         .qp_type = IBV_QPT_UD,
                         .sq_sig_all = 1};
  TRY(adopt(qp_, ibv_create_qp(pd_.get(), &shape), "ibv_create_qp"));
  ibv_qp_attr attributes{.qkey = wire::acm_qkey,
                         .pkey_index = settings_.pkey_index,
                         .port_num = static_cast<std::uint8_t>(settings_.port)};
  const auto move_to = [&](ibv_qp_state state, int mask) {
    attributes.qp_state = state;
    return succeeded(ibv_modify_qp(qp_.get(), &attributes, IBV_QP_STATE | mask), "ibv_modify_qp");
  };
  TRY(move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));
  for (std::size_t index = settings_.send_depth; index < buffers_.size(); ++index)
    post_receive(index);
  TRY(move_to(IBV_QPS_RTR, 0));
  return move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN);
}

Result<void> DatagramQp::attach(const wire::McMemberRecord& group) {
  if (attached_ && attached_->mgid == group.mgid && attached_->mlid == group.mlid) return {};
  detach();
  const auto gid = std::bit_cast<ibv_gid>(group.mgid);
  TRY(succeeded(ibv_attach_mcast(qp_.get(), &gid, raw(group.mlid)), "ibv_attach_mcast"));
  attached_ = group;
  return {};
}

void DatagramQp::detach() {
  if (!attached_) return;
  const auto gid = std::bit_cast<ibv_gid>(attached_->mgid);
  ibv_detach_mcast(qp_.get(), &gid, raw(attached_->mlid));
  attached_.reset();
}

ibv_sge DatagramQp::entry_for(const void* start, std::size_t size) const {
  return {reinterpret_cast<std::uintptr_t>(start), static_cast<std::uint32_t>(size), mr_->lkey};
}

void DatagramQp::post_receive(std::size_t index) {
  ibv_sge entry = entry_for(&buffers_[index], sizeof(Buffer));
  ibv_recv_wr request{.wr_id = index, .sg_list = &entry, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  ibv_post_recv(qp_.get(), &request, &refused);
}

void DatagramQp::transmit(const mad::Address& to, const wire::Mad& mad,
                          Duration /*response_time*/) {
  // Whoever asked will ask again.
  if (free_sends_.empty()) return;
  const std::size_t index = free_sends_.back();
  // The GRH is how the far end learns this port's GID.
  ibv_ah_attr route{.grh = {.dgid = std::bit_cast<ibv_gid>(to.remote_gid),
                            .flow_label = to.flow_label,
                            .hop_limit = to.hop_limit,
                            .traffic_class = to.traffic_class},
                    .dlid = raw(to.remote_lid),
                    .sl = to.sl,
                    .static_rate = attached_ ? attached_->rate : std::uint8_t{},
                    .is_global = 1,
                    .port_num = static_cast<std::uint8_t>(settings_.port)};
  const auto posted =
      adopt(handles_[index], ibv_create_ah(pd_.get(), &route), "ibv_create_ah").and_then([&] {
        buffers_[index].mad = mad;
        ibv_sge entry = entry_for(&buffers_[index].mad, mad.size());
        ibv_send_wr request{.wr_id = index, .sg_list = &entry, .num_sge = 1, .opcode = IBV_WR_SEND};
        request.wr.ud = {handles_[index].get(), raw(to.remote_qpn), wire::acm_qkey};
        ibv_send_wr* refused = nullptr;
        return succeeded(ibv_post_send(qp_.get(), &request, &refused), "ibv_post_send");
      });
  if (!posted)
    return log(Level::notice, "cannot send to LID {}: {}", route.dlid, posted.error().why);
  free_sends_.pop_back();
}

void DatagramQp::on_completions() {
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  if (ibv_get_cq_event(channel_.get(), &cq, &context) != 0) return;
  ibv_ack_cq_events(cq, 1);
  ibv_req_notify_cq(cq, 0);
  for (ibv_wc completion{}; ibv_poll_cq(cq, 1, &completion) == 1;) complete(completion);
}

void DatagramQp::complete(const ibv_wc& completion) {
  const std::size_t index = completion.wr_id;
  if (index < settings_.send_depth) {
    handles_[index].reset();
    return free_sends_.push_back(index);
  }
  if (completion.status == IBV_WC_WR_FLUSH_ERR) return;
  const Buffer& buffer = buffers_[index];
  if (completion.status == IBV_WC_SUCCESS && completion.byte_len == sizeof buffer &&
      (completion.wc_flags & IBV_WC_GRH) != 0) {
    const auto route = wire::decode_at<wire::Ipv6>(buffer.grh.data());
    receiver_({.remote_gid = route.source,
               .remote_qpn = Qpn{completion.src_qp},
               .remote_lid = Lid{completion.slid},
               .sl = completion.sl},
              buffer.mad);
  }
  post_receive(index);
}

}  // namespace verbena::acm
