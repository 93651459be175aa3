#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <list>
#include <utility>

#include "crash/board.h"
#include "support/checked_traffic.h"

namespace crash {
namespace {

using namespace checked_traffic;
using Clock = std::chrono::steady_clock;

constexpr std::uint32_t endless = UINT32_MAX;
constexpr int resolve_timeout_ms = 30'000;

struct Identity {
  std::uint32_t index, life;
};
struct Request {
  Identity from;
  Plan plan;
  std::uint32_t disturbance;
};
struct Reply {
  Identity from;
  Target target;
};

struct Call : Connection {
  Identity peer{};
  bool lasting = false, established = false, hung_up = false;
  std::uint32_t question = 0, disturbance = 0, failed_requests = 0;
};

class Worker {
 public:
  Worker(Board& board, const std::vector<Place>& places, unsigned self)
      : board_(board), places_(places), self_{self, board.workers[self].life} {}

  [[noreturn]] void run() {
    listen();
    for (;;) {
      if (!spins()) sleep();
      take_question();
      take_completions();
      take_events();
      for (unsigned peer = 0; peer < places_.size(); ++peer)
        if (is_expected(peer)) keep_in_touch(peer);
      if (is_well()) board_.workers[self_.index].answered = question_.number;
    }
  }

 private:
  struct Contact {
    Call *lasting = nullptr, *brief = nullptr;
    /// Since the question was asked.
    bool moved_data = false, connected = false;
    Clock::time_point next_attempt;
  };

  void insist(bool holds, std::string_view what) const {
    if (!holds) require(false, fmt::format("worker {}: {} (errno {})", self_.index, what, errno));
  }

  sockaddr_in address_of(unsigned index) const {
    return {AF_INET, htons(7000 + index), {inet_addr(places_[index].address.c_str())}};
  }

  void listen() {
    rdma_cm_id* id = nullptr;
    sockaddr_in address = address_of(self_.index);
    insist(events_ && rdma_create_id(events_, &id, nullptr, RDMA_PS_TCP) == 0, "cannot start");
    insist(
        rdma_bind_addr(id, reinterpret_cast<sockaddr*>(&address)) == 0 && rdma_listen(id, 0) == 0,
        "its port has not come back");
    fcntl(events_->fd, F_SETFL, O_NONBLOCK);
    domain_ = ibv_alloc_pd(id->verbs);
    cq_ = ibv_create_cq(id->verbs, 4096, nullptr, ibv_create_comp_channel(id->verbs), 0);
    insist(domain_ && cq_ && ibv_req_notify_cq(cq_, 0) == 0, "cannot make a CQ");
    board_.workers[self_.index].listening_life = self_.life;
  }

  /// Packets reach a program that polls in another way than one that sleeps.
  bool spins() const { return question_.keep_busy && (question_.number + self_.life) % 3 == 0; }

  void sleep() {
    std::array inputs{pollfd{events_->fd, POLLIN, 0}, pollfd{cq_->channel->fd, POLLIN, 0}};
    poll(inputs.data(), inputs.size(), 2);
    if (inputs[1].revents == 0) return;
    void* context = nullptr;
    insist(ibv_get_cq_event(cq_->channel, &cq_, &context) == 0, "ibv_get_cq_event");
    ibv_ack_cq_events(cq_, 1);
    ibv_req_notify_cq(cq_, 0);
  }

  bool is_stopped(unsigned index) const { return (question_.stopped >> index & 1) != 0; }
  bool is_expected(unsigned index) const { return index != self_.index && !is_stopped(index); }
  bool is_dead(Identity peer) const { return board_.workers[peer.index].life != peer.life; }

  void take_question() {
    const Question question = board_.question;
    if (question.number == question_.number) return;
    question_ = question;
    if (question.explain) explain();
    for (Contact& contact : contacts_) contact.moved_data = contact.connected = false;
    // Destroying an ID sends its DREQ only once, so neither end counts on the other's.
    const bool was_stopped = board_.workers[self_.index].was_stopped.exchange(false);
    for (auto next = calls_.begin(); next != calls_.end();) {
      Call& call = *next++;
      if (!call.lasting && (was_stopped || is_stopped(call.peer.index))) destroy(call);
    }
  }

  bool is_well() const {
    for (unsigned peer = 0; peer < places_.size(); ++peer) {
      const Contact& contact = contacts_[peer];
      if (is_expected(peer) && !(contact.moved_data && (contact.connected || !question_.connect)))
        return false;
    }
    // A request that was meant for a dead worker may be waiting at its stopped successor.
    return std::ranges::none_of(calls_, [&](const Call& call) {
      return is_dead(call.peer) && (call.established || !is_stopped(call.peer.index));
    });
  }

  void keep_in_touch(unsigned peer) {
    Contact& contact = contacts_[peer];
    if (Call* call = contact.lasting; call && call->established && !call->hung_up) {
      call->plan.steps = question_.keep_busy || !contact.moved_data ? endless : call->started;
      call->start_steps();
    }
    const Identity callee{peer, board_.workers[peer].listening_life};
    if (is_dead(callee) || Clock::now() < contact.next_attempt) return;
    if (!contact.lasting) contact.lasting = dial(callee, {endless, 40'000});
    if (!contact.brief && (question_.keep_busy || !contact.connected))
      contact.brief = dial(callee, {static_cast<std::uint32_t>(3 + mix(++dialled_) % 20), 2000});
  }

  Call& add_call(Identity peer, Plan plan) {
    Call& call = calls_.emplace_back();
    call.peer = peer;
    call.plan = plan;
    call.lasting = plan.steps == endless;
    call.question = question_.number;
    call.disturbance = board_.disturbance;
    return call;
  }

  Call* dial(Identity callee, Plan plan) {
    plan.seed = mix(std::uint64_t{self_.life} << 32 | ++dialled_) + self_.index;
    Call& call = add_call(callee, plan);
    call.active = true;
    sockaddr_in address = address_of(callee.index);
    insist(rdma_create_id(events_, &call.id, &call, RDMA_PS_TCP) == 0 &&
               rdma_resolve_addr(call.id, nullptr, reinterpret_cast<sockaddr*>(&address),
                                 resolve_timeout_ms) == 0,
           "rdma_resolve_addr");
    return &call;
  }

  void connect(Call& call) {
    // Over UDP, a peer that is stopped for longer than this counts as dead.
    std::uint8_t ack_timeout = 22;
    rdma_set_option(call.id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &ack_timeout, 1);
    insist(call.prepare(domain_, cq_), "rdma_create_qp");
    const Request request{self_, call.plan, call.disturbance};
    rdma_conn_param parameters = terms(request);
    insist(rdma_connect(call.id, &parameters) == 0, "rdma_connect");
  }

  void accept(rdma_cm_id* id, const Request& request) {
    Call& call = add_call(request.from, request.plan);
    call.id = id;
    id->context = &call;
    // The request may have waited through a disturbance.
    call.disturbance = request.disturbance;
    // As in the kernel, this fails if the request has been withdrawn.
    if (!call.prepare(domain_, cq_)) return fail(call, "rdma_create_qp");
    const Reply reply{self_, call.offer()};
    rdma_conn_param parameters = terms(reply);
    if (rdma_accept(id, &parameters) != 0) return fail(call, "rdma_accept");
    call.shorten_rnr_timer();
  }

  void take_events() {
    for (rdma_cm_event* fetched = nullptr; rdma_get_cm_event(events_, &fetched) == 0;) {
      const rdma_cm_event event = *fetched;
      std::array<std::uint8_t, sizeof(Request) + sizeof(Reply)> data{};
      const std::size_t size =
          std::min<std::size_t>(data.size(), event.param.conn.private_data_len);
      std::copy_n(static_cast<const std::uint8_t*>(event.param.conn.private_data), size,
                  data.data());
      rdma_ack_cm_event(fetched);
      handle(event, data.data());
    }
  }

  template <class Message>
  static Message read(const std::uint8_t* data) {
    Message message{};
    std::memcpy(&message, data, sizeof message);
    return message;
  }

  void handle(const rdma_cm_event& event, const std::uint8_t* data) {
    if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) return accept(event.id, read<Request>(data));
    Call& call = *static_cast<Call*>(event.id->context);
    switch (event.event) {
      case RDMA_CM_EVENT_ADDR_RESOLVED:
        return insist(rdma_resolve_route(call.id, resolve_timeout_ms) == 0, "rdma_resolve_route");
      case RDMA_CM_EVENT_ROUTE_RESOLVED: return connect(call);
      case RDMA_CM_EVENT_ESTABLISHED:
        call.established = true;
        if (!call.active) return;
        ++board_.connections;
        call.peer = read<Reply>(data).from;
        call.target = read<Reply>(data).target;
        return call.start_steps();
      case RDMA_CM_EVENT_DISCONNECTED: return disconnected(call);
      default: fail(call, fmt::format("{}, status {}", rdma_event_str(event.event), event.status));
    }
  }

  void disconnected(Call& call) {
    hang_up(call);
    const auto give_up = Clock::now() + std::chrono::seconds{30};
    const auto posted = [&] { return call.active ? call.started : call.finished + depth; };
    for (take_completions(); call.finished + call.failed_requests != posted(); take_completions())
      insist(Clock::now() < give_up, "a work request did not complete exactly once");
    const std::uint32_t due = call.active ? call.plan.steps : (call.plan.steps + 2) / 3;
    if (call.lasting || call.finished != due) return fail(call, "an early disconnect");
    destroy(call);
  }

  void check_excuse(const Call& call, std::string_view what) const {
    const bool disturbed = call.disturbance % 2 != 0 || call.disturbance != board_.disturbance;
    if (is_dead(call.peer) || (disturbed && !(call.lasting && call.established))) return;
    insist(false, fmt::format("{} with no cause, on {}", what, describe(call)));
  }

  void fail(Call& call, std::string_view what) {
    check_excuse(call, what);
    ++board_.cut_connections;
    contacts_[call.peer.index].next_attempt = Clock::now() + std::chrono::milliseconds{2};
    destroy(call);
  }

  static void hang_up(Call& call) {
    if (call.lasting) call.plan.steps = call.started;
    if (!std::exchange(call.hung_up, true)) rdma_disconnect(call.id);
  }

  void destroy(Call& call) {
    if (call.region) {
      rdma_destroy_qp(call.id);
      insist(ibv_dereg_mr(call.region) == 0, "ibv_dereg_mr");
      quarantine(std::move(call.memory));
      take_completions(&call);
    }
    insist(rdma_destroy_id(call.id) == 0, "rdma_destroy_id");
    Contact& contact = contacts_[call.peer.index];
    if (contact.lasting == &call) contact.lasting = nullptr;
    if (contact.brief == &call) contact.brief = nullptr;
    calls_.remove_if([&](const Call& other) { return &other == &call; });
  }

  /// A peer that was stopped in the middle of a write must not finish it later.
  void quarantine(std::vector<std::uint64_t> memory) {
    std::ranges::fill(memory, 0);
    quarantined_.push_back(std::move(memory));
    if (quarantined_.size() < 32) return;
    const std::vector<std::uint64_t>& oldest = quarantined_.front();
    insist(std::memcmp(oldest.data(), oldest.data() + 1, (oldest.size() - 1) * 8) == 0,
           "memory was written after ibv_dereg_mr");
    quarantined_.pop_front();
  }

  /// With `destroyed`, it empties the CQ of that call's completions.
  void take_completions(const Call* destroyed = nullptr) {
    std::array<ibv_wc, 4096> batch;
    const int count = ibv_poll_cq(cq_, batch.size(), batch.data());
    insist(count >= 0, "ibv_poll_cq");
    for (const ibv_wc& done : std::span{batch}.first(count)) {
      auto* call = static_cast<Call*>(reinterpret_cast<Connection*>(done.wr_id));
      if (call && call != destroyed) complete(*call, done);
    }
  }

  void complete(Call& call, const ibv_wc& done) {
    if (done.status != IBV_WC_SUCCESS) {
      // `disconnected` judges a flush, and the event must follow any other error too.
      if (done.status != IBV_WC_WR_FLUSH_ERR) check_excuse(call, ibv_wc_status_str(done.status));
      ++call.failed_requests;
      return;
    }
    insist(call.failed_requests == 0, "a work request succeeded after an earlier one had failed");
    if (!call.active) return call.finish_receive(done.byte_len);
    call.finish_step();
    ++board_.steps;
    Contact& contact = contacts_[call.peer.index];
    if (call.lasting) {
      contact.moved_data |= !is_dead(call.peer);
    } else if (call.finished == call.plan.steps) {
      contact.connected |= call.question == question_.number;
      hang_up(call);
    }
  }

  std::string describe(const Call& call) const {
    return fmt::format("a {} connection {} worker {}{}: {}, {} finished, {} failed{}",
                       call.lasting ? "lasting" : "brief", call.active ? "to" : "from",
                       call.peer.index, is_dead(call.peer) ? " (dead)" : "",
                       call.established ? "established" : "not established", call.finished,
                       call.failed_requests, call.hung_up ? ", hung up" : "");
  }

  void explain() const {
    for (const Call& call : calls_) say("worker {} has {}", self_.index, describe(call));
  }

  Board& board_;
  const std::vector<Place>& places_;
  Identity self_;
  rdma_event_channel* events_ = rdma_create_event_channel();
  ibv_pd* domain_ = nullptr;
  ibv_cq* cq_ = nullptr;
  Question question_;
  std::list<Call> calls_;
  std::array<Contact, most_workers> contacts_;
  std::deque<std::vector<std::uint64_t>> quarantined_;
  std::uint32_t dialled_ = 0;
};

}  // namespace

void work(Board& board, const std::vector<Place>& places, unsigned self) {
  const Place& place = places[self];
  if (!place.network.empty()) {
    const int network = open(place.network.c_str(), O_RDONLY | O_CLOEXEC);
    require(setns(network, CLONE_NEWNET) == 0, "setns");
    close(network);
    setenv("VERBENA_NETWORK", "eth0", 1);
  }
  if (!place.simulated_host.empty()) setenv("SIM_HOST", place.simulated_host.c_str(), 1);
  Worker{board, places, self}.run();
}

}  // namespace crash
