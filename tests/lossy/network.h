#pragma once

// QPs joined by a seeded, faulty network, in virtual time.

#include <gtest/gtest.h>

#include <functional>
#include <map>

#include "transport/endpoint.h"

namespace verbena::lossy {

struct Conditions {
  double loss = 0, reorder = 0, duplicate = 0;
  Duration latency = 20us;
  /// Each direction is one queue, which drops what it has no room for.
  Duration per_packet = 1us;
  int queue_length = 4096;
  /// The QPs take it for shared memory, where silence needs no timer.
  bool lossless = false;
  /// As on the UDP link, ACKs may wait for replies. The test must end those waits.
  bool awaits_replies = false;
};

struct Terms {
  ibv_qp_type type = IBV_QPT_RC;
  std::uint32_t first_psn = 0;
  std::uint8_t timeout = 14, retries = 7, not_ready_retries = 7;
};

inline constexpr std::uint32_t mtu = 1024;

/// One QP, with its completions and a registered megabyte.
class Side final : verbs::CompletionQueue::Listener {
 public:
  Side(transport::Host& host, Qpn number, ibv_qp_type type)
      : keys_(Random{raw(number)}, nullptr),
        endpoint({.cap = {256, 256, 1, 1}, .qp_type = type, .sq_sig_all = 1},
                 {keys_, domain_, sent_, received_, nullptr, *this}, number, host) {
    EXPECT_TRUE(keys_.add(region));
  }

  void post(ibv_wr_opcode opcode, std::uint32_t offset, std::uint32_t length, const Side& peer) {
    ibv_sge entry{offset, length, region.key};
    ibv_send_wr request{.wr_id = offset, .sg_list = &entry, .num_sge = 1, .opcode = opcode};
    request.wr.rdma = {offset, peer.region.key};
    if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) request.wr.atomic = {0, 1, 0, peer.region.key};
    EXPECT_TRUE(endpoint.post_send(request));
    endpoint.advance();
  }
  void post_receive(std::uint32_t offset, std::uint32_t length) {
    ibv_sge entry{offset, length, region.key};
    EXPECT_TRUE(endpoint.post_receive({.wr_id = offset, .sg_list = &entry, .num_sge = 1}));
  }
  std::optional<ibv_wc> next_sent() { return next_of(sent_); }
  std::optional<ibv_wc> next_received() { return next_of(received_); }

 private:
  static std::optional<ibv_wc> next_of(verbs::CompletionQueue& queue) {
    ibv_wc completion{};
    return queue.poll(1, &completion) == 1 ? std::optional{completion} : std::nullopt;
  }
  void on_event(ibv_event_type /*event*/) override {}
  void on_notify() override {}

  verbs::KeyTable keys_;
  verbs::Domain domain_;
  verbs::CompletionQueue sent_{512, 0, *this}, received_{512, 0, *this};

 public:
  std::vector<std::uint8_t> memory = std::vector<std::uint8_t>(1 << 20);
  verbs::Region region{
      .domain = &domain_, .memory = memory.data(), .length = memory.size(), .access = all_access};
  transport::Endpoint endpoint;

  static constexpr unsigned all_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                         IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
};

class Network final : transport::Host, transport::Path {
 public:
  explicit Network(std::uint64_t seed, const Conditions& initial = {})
      : Path({.lossless = initial.lossless}), conditions(initial), random(seed) {}

  /// Requesters have even QP numbers, and responders odd ones.
  std::pair<Side&, Side&> connect(const Terms& terms = {}) {
    const auto first = static_cast<std::uint32_t>(sides_.size() + 2);
    for (const std::uint32_t number : {first, first + 1}) {
      Side& side = sides_.try_emplace(Qpn{number}, host(), Qpn{number}, terms.type).first->second;
      ibv_qp_attr attributes{.path_mtu = IBV_MTU_1024,
                             .rq_psn = terms.first_psn,
                             .sq_psn = terms.first_psn,
                             .dest_qp_num = number ^ 1,
                             .qp_access_flags = Side::all_access,
                             .max_rd_atomic = 8,
                             .max_dest_rd_atomic = 8,
                             .min_rnr_timer = 12,
                             .timeout = terms.timeout,
                             .retry_cnt = terms.retries,
                             .rnr_retry = terms.not_ready_retries};
      const auto move = [&](ibv_qp_state state, int mask) {
        attributes.qp_state = state;
        side.endpoint.modify(attributes, mask | IBV_QP_STATE, route_);
      };
      move(IBV_QPS_INIT, IBV_QP_ACCESS_FLAGS);
      move(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                            IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
      move(IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT |
                            IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY);
    }
    return {sides_.at(Qpn{first}), sides_.at(Qpn{first + 1})};
  }

  /// Runs the next arrival or timer. False if there is none.
  bool step() {
    if (events_.empty()) return false;
    auto event = events_.extract(events_.begin());
    now_ = event.key();
    event.mapped()();
    return true;
  }
  void run_for(Duration time) {
    const Time end = now_ + time;
    while (!events_.empty() && events_.begin()->first <= end) step();
    now_ = end;
  }
  Duration elapsed() const { return now_.time_since_epoch(); }

  Conditions conditions;
  Random random;
  /// Sees each packet that is sent, and loses it by returning false.
  std::function<bool(const wire::Headers&)> filter;
  std::uint64_t packets = 0, overflows = 0;

 private:
  Host& host() { return *this; }
  Time now() override { return now_; }
  void wake_at(Qpn qp, Time deadline) override {
    alarms_[qp] = deadline;
    events_.emplace(std::max(deadline, now_), [this, qp, deadline] {
      if (alarms_[qp] == deadline) sides_.at(qp).endpoint.on_timer(now_);
    });
  }
  std::shared_ptr<Path> path_to(const verbs::Route&, Qpn, unsigned) override {
    return {std::make_shared<int>(), static_cast<Path*>(this)};
  }
  std::uint32_t port_mtu() override { return mtu; }

  bool send(const verbs::Route& /*route*/, Qpn source, const wire::Headers& headers,
            const verbs::Payload& payload) override {
    ++packets;
    if ((filter && !filter(headers)) || random.chance(conditions.loss)) return true;
    Time& free_at = queue_free_at_[raw(source) % 2];
    if (free_at - now_ > conditions.queue_length * conditions.per_packet) return ++overflows, true;
    free_at = std::max(free_at, now_) + (payload.size() != 0 ? conditions.per_packet : 10ns);

    std::vector<std::uint8_t> bytes(wire::header_size(headers.bth.opcode) + payload.size());
    payload.copy_to(wire::encode_headers(headers, bytes.data()));
    const auto arrive = [this, bytes] {
      transport::Packet packet{.route = &route_};
      packet.payload = Bytes{bytes}.subspan(wire::decode_headers(bytes, packet.headers));
      transport::Endpoint& endpoint = sides_.at(packet.headers.bth.dest_qp).endpoint;
      endpoint.receive(packet);
      if (conditions.awaits_replies) return void(endpoint.advance_and_await_reply());
      endpoint.advance();
    };
    const Time due = free_at + conditions.latency;
    const auto late = [&] { return due + random.below(100) * conditions.latency / 20; };
    events_.emplace(random.chance(conditions.reorder) ? late() : due, arrive);
    if (random.chance(conditions.duplicate)) events_.emplace(late(), arrive);
    return true;
  }
  void flush() override {}

  verbs::Route route_;
  Time now_;
  std::array<Time, 2> queue_free_at_{};
  std::multimap<Time, std::function<void()>> events_;
  std::map<Qpn, Time> alarms_;
  std::map<Qpn, Side> sides_;
};

}  // namespace verbena::lossy
