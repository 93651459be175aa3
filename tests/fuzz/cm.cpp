// CM messages between two rdma_cm agents, which the fuzzer damages, repeats and loses on their way.

#include "cm/routing.h"
#include "cma/agent.h"
#include "cma/memory_ports.h"
#include "fuzz/targets.h"

namespace verbena::fuzz {
namespace {

struct Letter {
  mad::Address from;
  Buffer bytes;
};

class CmHost final : mad::Link, cma::Resolver {
 public:
  CmHost(std::uint8_t number, bool infiniband, std::deque<Letter>& out)
      : gid(Gid::from_ipv4(htobe32(0xc000'0200 | number))),
        agent(*this, ports_, *this, Random{number},
              {.cm = {.prefix = number}, .lids = {Lid(infiniband ? number : 0)}}),
        infiniband_(infiniband),
        out_(out) {
    for (const rdma_port_space space : {RDMA_PS_TCP, RDMA_PS_UDP}) {
      cma::Id& id = create(space);
      require(agent.bind(id, address_of(gid)));
      require(agent.listen(id, 2));
    }
  }
  ~CmHost() { close({}); }

  void dial(const CmHost& far, rdma_port_space space, Time now) {
    cma::Id& id = create(space);
    require(agent.resolve_address(id, nullptr, address_of(far.gid), 1s));
    require(agent.resolve_route(id, 1s));
    require(agent.connect(id, terms(), {}, now));
  }

  /// Answers as a program does, but for some delay.
  void take_events(bool answers, Time now) {
    for (cma::Event event{}; agent.take_event(queue_, event, now);) {
      cma::Id& id = *agent.find(queue_, event.id).value();
      if (event.type == cma::EventType::connect_request) ids_.push_back(&id);
      if (answers) go_on(id, now);
    }
  }

  void call(Input& input, Time now) {
    if (ids_.empty()) return;
    cma::Id& id = *ids_[ids_.size() - 1 - input.below(ids_.size())];
    switch (input.below(5)) {
      case 0: return go_on(id, now);
      case 1: std::ignore = agent.disconnect(id, now); break;
      case 2: std::ignore = agent.reject(id, 0, {}, now); break;
      case 3:
        if (id.connection == nullptr) return;
        std::ignore = id.connection->propose_alternate(id.connection->path(), {}, now);
        break;
      default: std::erase(ids_, &id); agent.destroy(id, now);
    }
  }

  void close(Time now) { agent.close(queue_, now); }
  bool is_empty() { return agent.id_count() + ports_.size() == 0 && agent.manager().is_empty(); }

  const Gid gid;
  cma::Agent agent;

 private:
  static sockaddr address_of(const Gid& host) {
    sockaddr ipv4{};
    cma::SocketAddress{cma::Address::ip(host, 7000)}.store(ipv4);
    return ipv4;
  }
  rdma_conn_param terms() { return {nullptr, 0, 1, 1, 0, 7, 7, 0, ++last_qpn_}; }
  cma::Id& create(rdma_port_space space) {
    return *ids_.emplace_back(agent.create_id(queue_, this, space, {}).value());
  }
  void go_on(cma::Id& id, Time now) {
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
      ibv_qp_attr attributes{.qp_state = state};
      std::ignore = agent.init_qp_attr(id, attributes);
    }
    if (!agent.accept(id, this, terms(), {}, now)) std::ignore = agent.establish(id, now);
  }

  void transmit(const mad::Address& to, const wire::Mad& mad, Duration /*response_time*/) override {
    out_.push_back({to.seen_from_far_end(mad::Peer::wire), {mad.begin(), mad.end()}});
  }
  Result<cma::Attachment> attach(const cma::SocketAddress& local, std::uint32_t) override {
    if (local.host != gid) return fail(EADDRNOTAVAIL);
    return cma::Attachment{gid, 1};
  }
  cma::Answer<cma::Resolution> resolve_address(cma::Ticket, const cma::SocketAddress&,
                                               const cma::SocketAddress& far, Duration) override {
    return cma::Resolution{gid, {gid, 1}, {far.host, false, IBV_MTU_256, 64}};
  }
  cma::Answer<cma::Paths> resolve_route(cma::Ticket, const wire::PathRecord& proposal,
                                        Duration) override {
    wire::PathRecord path = proposal;
    if (infiniband_) {
      path.slid = Lid{path.sgid.bytes.back()};
      path.dlid = Lid{path.dgid.bytes.back()};
      path.mtu = IBV_MTU_256;
      path.hop_limit = 2;
    }
    return cma::Paths{path};
  }
  mad::Peer local_listener(const cma::ListenerQuery&) override { return mad::Peer{1}; }
  Result<> rearm(Qpn, const ibv_qp_attr&, int) override { return {}; }

  cma::MemoryPorts ports_;
  cma::EventQueue queue_;
  const bool infiniband_;
  std::deque<Letter>& out_;
  std::vector<cma::Id*> ids_;
  std::uint32_t last_qpn_ = 1;
};

/// What the router and the watcher ask about a message before any agent sees it.
void route(const Buffer& bytes) {
  if (bytes.size() != wire::mad_size) return;
  wire::Mad mad;
  std::ranges::copy(bytes, mad.begin());
  require(!cm::wanted_by(mad) || !cm::recipient_of(mad), "a message has two destinations");
  if (const auto answer = cm::answer_for_nobody(mad)) {
    require(!cm::answer_for_nobody(*answer), "two empty hosts would answer each other for ever");
  }
}

}  // namespace

void fuzz_cm(Input& input) {
  std::deque<Letter> letters;
  const bool infiniband = input.flag();
  CmHost client{1, infiniband, letters}, server{2, infiniband, letters};
  Time now{1s};
  const auto pass = [&](Duration time) {
    now += time;
    for (CmHost* host : {&client, &server}) host->agent.manager().advance(now);
  };
  while (!input.empty()) {
    const unsigned choice = input.below(12);
    if (choice == 0) {
      client.dial(server, input.one_of({RDMA_PS_TCP, RDMA_PS_UDP}), now);
    } else if (choice == 1) {
      pass(input.pause());
    } else if (choice < 4) {
      (choice == 2 ? client : server).call(input, now);
    } else if (!letters.empty()) {
      Letter letter = letters.front();
      letters.pop_front();
      if (choice == 4) continue;
      if (choice == 5) letters.push_back(letter);
      if (choice < 9) input.damage(letter.bytes);
      route(letter.bytes);
      CmHost& host = letter.from.local_gid == client.gid ? client : server;
      host.agent.manager().receive(letter.from, letter.bytes, now);
      host.take_events(input.below(4) != 3, now);
    }
  }
  for (CmHost* host : {&client, &server}) host->close(now);
  // A peer may state timeouts of hours.
  for (int round = 0; round < 3; ++round) pass(24h * 7);
  require(client.is_empty() && server.is_empty(), "an agent holds something for ever");
}

}  // namespace verbena::fuzz
