#include "fuzz/exposed_qp.h"

namespace verbena::fuzz {
namespace {
constexpr std::uint32_t queue_depth = 4, region_size = 4 * ExposedQp::mtu;
}

class ExposedQp::Sink final : public transport::Path {
 public:
  explicit Sink(std::uint64_t peer) : Path({.lossless = peer != 0, .peer = peer}) {}

  bool send(const verbs::Route& /*route*/, Qpn /*source*/, const wire::Headers& /*headers*/,
            const verbs::Payload& payload) override {
    std::array<std::uint8_t, mtu> copy;
    require(payload.size() <= mtu, "a packet is longer than the MTU");
    payload.copy_to(copy.data());
    return ++sent_ % 13 != 0;
  }
  void flush() override {}

 private:
  unsigned sent_ = 0;
};

/// Made once, since a key table is large.
struct ExposedQp::Memory {
  Memory() {
    for (verbs::Region& region : regions) require(keys.add(region));
  }

  static constexpr std::array<std::uint8_t, region_size> read_only{1};
  static constexpr unsigned all_rights = IBV_ACCESS_LOCAL_WRITE | verbs::remote_access;
  Buffer open = Buffer(region_size);
  verbs::Domain domain, other_domain;
  verbs::KeyTable keys{Random{1}, nullptr};
  std::array<verbs::Region, 4> regions{{{&domain, open.data(), 0, region_size, all_rights},
                                        {&domain, const_cast<std::uint8_t*>(read_only.data()), 0,
                                         region_size, IBV_ACCESS_REMOTE_READ},
                                        {&domain, nullptr, 0, region_size, IBV_ACCESS_LOCAL_WRITE},
                                        {&other_domain, nullptr, 0, region_size, all_rights}}};
};

ExposedQp::Memory& ExposedQp::memory() {
  static Memory only;
  return only;
}

verbs::QueuePair::Parts ExposedQp::parts_for(ibv_qp_type type) {
  if (type != IBV_QPT_XRC_RECV) {
    return {memory().keys,        memory().domain, send_completions_,
            receive_completions_, nullptr,         *this};
  }
  xrc_.add(0, {&memory().domain, &xrc_receives_, &receive_completions_});
  return {memory().keys, xrc_.no_domain, xrc_.no_completions, xrc_.no_completions, nullptr,
          *this,         &xrc_};
}

ExposedQp::ExposedQp(Input& input, std::uint64_t peer)
    : peer_(peer),
      type_(input.one_of({IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND, IBV_QPT_XRC_RECV})),
      xrc_receives_(memory().domain, {queue_depth, 1, 0}, *this),
      endpoint_({.cap = {queue_depth, queue_depth, 1, 1, 0}, .qp_type = type_, .sq_sig_all = 1},
                parts_for(type_), Qpn{2}, *this) {
  const std::uint32_t psn = input.one_of({0, 0xff'ffff});
  ibv_qp_attr attributes{.path_mtu = IBV_MTU_256,
                         .rq_psn = psn,
                         .sq_psn = psn,
                         .qp_access_flags = verbs::remote_access,
                         .max_rd_atomic = 2,
                         .max_dest_rd_atomic = 2,
                         .timeout = 14,
                         .retry_cnt = 7,
                         .rnr_retry = 2};
  const auto move = [&](ibv_qp_state state, int mask) {
    attributes.qp_state = state;
    endpoint_.modify(attributes, IBV_QP_STATE | mask, {});
  };
  move(IBV_QPS_INIT, IBV_QP_ACCESS_FLAGS);
  move(IBV_QPS_RTR, type_ == IBV_QPT_UD
                        ? 0
                        : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC);
  move(IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_MAX_QP_RD_ATOMIC);
}

std::shared_ptr<transport::Path> ExposedQp::path_to(const verbs::Route& /*route*/,
                                                    Qpn /*destination*/, unsigned /*lane*/) {
  return std::make_shared<Sink>(peer_);
}

void ExposedQp::receive(transport::Packet packet) {
  wire::Headers& headers = packet.headers;
  for (std::uint32_t* key : {&headers.reth.rkey, &headers.atomic.rkey, &headers.immediate.value}) {
    if (*key < memory().regions.size()) *key = memory().regions[*key].key;
  }
  packet.peer = peer_;
  endpoint_.receive(packet);
  if (!headers.bth.solicited) endpoint_.advance();
  collect();
}

void ExposedQp::act(Input& input) {
  const std::uint32_t length = input.one_of<std::uint32_t>({8, 0, mtu, 2 * mtu + 8});
  ibv_sge entry{region_size - length, length, memory().regions[0].key};
  const unsigned choice = input.below(3);
  if (choice == 0) {
    const ibv_recv_wr request{receives_, nullptr, &entry, 1};
    if (type_ == IBV_QPT_XRC_RECV ? xrc_receives_.post(request) : endpoint_.post_receive(request)) {
      ++receives_;
    }
  } else if (choice == 1) {
    post_send(input, entry);
  } else {
    endpoint_.on_timer(now_ += input.pause());
  }
  endpoint_.resume();
  collect();
}

void ExposedQp::post_send(Input& input, ibv_sge entry) {
  ibv_send_wr request{.wr_id = sends_, .sg_list = &entry, .num_sge = 1};
  request.opcode = static_cast<ibv_wr_opcode>(input.below(IBV_WR_ATOMIC_FETCH_AND_ADD + 1));
  if (type_ == IBV_QPT_UD) request.wr.ud.ah = &address_;
  if (type_ != IBV_QPT_XRC_RECV && endpoint_.post_send(request)) ++sends_;
}

void ExposedQp::collect() {
  for (ibv_wc done; send_completions_.poll(1, &done) == 1;) {
    require(done.wr_id == sends_completed_++ && done.wr_id < sends_, "a send is out of turn");
  }
  for (ibv_wc done; receive_completions_.poll(1, &done) == 1;) {
    require(done.wr_id == receives_completed_++ && done.wr_id < receives_,
            "a receive is out of turn");
  }
}

void ExposedQp::finish() {
  endpoint_.modify({.qp_state = IBV_QPS_ERR}, IBV_QP_STATE, {});
  collect();
  require(sends_completed_ == sends_, "a send never completed");
  require(receives_completed_ == receives_ || type_ == IBV_QPT_XRC_RECV,
          "a receive never completed");
}

}  // namespace verbena::fuzz
