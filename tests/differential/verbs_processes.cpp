// Work between two processes, while the target is blocked outside the libraries.
#include <sys/mman.h>

#include "verbs_fixture.h"

namespace differential {
namespace {

// What the two ends tell each other, as programs do over a socket.
struct Introductions {
  std::uint32_t a;
  std::uint32_t b;
  Remote target;
};

// End `a` here, and end `b` in a peer that runs one of `turns` each time that it is given a turn.
class Processes {
 public:
  using Turn = std::function<void(End& b)>;

  explicit Processes(const std::vector<Turn>& turns, EndOptions options = {})
      : peer([&](const Body& end_turn) { run_b(turns, options, end_turn); }), a("a", options) {
    told->a = a.qp->qp_num;
    peer.take_turn();
    a.attr.dest_qp_num = told->b;
    a.attr.timeout = 14;
    // rxe takes 7 to mean for ever.
    a.attr.retry_cnt = 6;
    a.ready();
  }

  void complete(Request request) const {
    MUST(a.post(std::move(request)));
    show_completion(a.sent);
  }

  Introductions* told = static_cast<Introductions*>(mmap(
      nullptr, sizeof(Introductions), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  Peer peer;
  End a;

 private:
  void run_b(const std::vector<Turn>& turns, EndOptions options, const Body& end_turn) const {
    End b{"b", options};
    b.attr.dest_qp_num = told->a;
    b.ready();
    told->b = b.qp->qp_num;
    told->target = b.at_offset();
    set_qp_name(told->a, "a");
    end_turn();
    for (const Turn& turn : turns) {
      turn(b);
      end_turn();
    }
  }
};

void show_target(End& b) { b.show_memory(memory_size); }

void show_failed_target(End& b) {
  show_state_after_error(b.qp);
  show_target(b);
}

SCENARIO(processes_write) {
  const Processes p{{show_target, show_target, show_target}};
  for (const std::uint32_t size : {8, 5000, 200'001}) {
    p.complete(p.a.write(1, p.told->target, size));
    p.peer.take_turn();
  }
}

SCENARIO(processes_read) {
  const Processes p{{}};
  for (const std::uint32_t size : {8, 5000, 200'001}) {
    p.complete(p.a.read(1, p.told->target, size));
    p.a.show_memory(memory_size);
  }
}

SCENARIO(processes_atomics) {
  const Processes p{{show_target}};
  p.complete(p.a.compare_swap(1, p.told->target, 0x6262'6262'6262'6262, 0x6363'6363'6363'6363));
  p.a.show_memory();
  p.complete(p.a.fetch_add(2, p.told->target, 0x0101'0101'0101'0101));
  p.a.show_memory();
  p.peer.take_turn();
}

SCENARIO(processes_send_waits_for_receive) {
  const Processes p{{show_target, [](End& b) { MUST(b.receive(1, memory_size)); },
                     [](End& b) { show_completion(b.received); }, show_target}};
  const Remote beyond{p.told->target.address + 200'000, p.told->target.key};
  p.a.post_chain({p.a.send(2, 100'000).with_immediate(77), p.a.write(3, beyond)});
  show_idle(p.a.sent);
  p.peer.take_turn();
  p.peer.take_turn();
  show_completions(p.a.sent, 2);
  p.peer.take_turn();
  p.peer.take_turn();
}

SCENARIO(processes_notification) {
  const auto arm = [](End& b) {
    MUST(b.receive(1));
    MUST(ibv_req_notify_cq(b.received, 1));
  };
  const Processes p{{arm, [](End& b) { SHOW(readable(b.channel->fd)); }},
                    {.completion_channel = true}};
  p.peer.take_turn();
  p.complete(p.a.send(2).with_flags(IBV_SEND_SIGNALED | IBV_SEND_SOLICITED));
  p.peer.take_turn();
}

SCENARIO(processes_datagram) {
  const auto show_sender = [](End& b) {
    say("from %s", qp_name(show_completion(b.received).src_qp).c_str());
  };
  Processes p{{[](End& b) { MUST(b.receive(1)); }, show_sender}, {.type = IBV_QPT_UD}};
  p.peer.take_turn();
  Request request = p.a.send(2);
  request.wr.wr.ud = {MUST(ibv_create_ah(p.a.pd, &p.a.attr.ah_attr)), p.told->b, qkey};
  p.complete(request);
  p.peer.take_turn();
}

SCENARIO(processes_write_past_end) {
  const Processes p{{show_failed_target}};
  p.complete(p.a.write(1, {p.told->target.address + memory_size - 7, p.told->target.key}));
  p.peer.take_turn();
}

// A first write lets a device cache whatever it likes; then the target withdraws its consent.
void show_withdrawal(const Processes::Turn& withdraw) {
  const Processes p{{withdraw, show_target}};
  p.complete(p.a.write(1, p.told->target, 4));
  p.peer.take_turn();
  p.complete(p.a.write(2, p.told->target, 16));
  p.peer.take_turn();
}

SCENARIO(processes_write_after_deregistration) {
  show_withdrawal([](End& b) { MUST(ibv_dereg_mr(b.mr)); });
}

SCENARIO(processes_write_after_access_is_removed) {
  show_withdrawal([](End& b) {
    b.attr.qp_access_flags = 0;
    MUST(b.modify(IBV_QPS_RTS, IBV_QP_STATE | IBV_QP_ACCESS_FLAGS));
  });
}

SCENARIO(processes_write_after_error_state) {
  show_withdrawal([](End& b) { MUST(move_to(b.qp, IBV_QPS_ERR)); });
}

SCENARIO(processes_write_after_reset) {
  show_withdrawal([](End& b) { MUST(move_to(b.qp, IBV_QPS_RESET)); });
}

SCENARIO(processes_write_after_kill) {
  Processes p{{}};
  p.complete(p.a.write(1, p.told->target));
  p.peer.kill();
  show_state(p.a.qp);
  p.complete(p.a.write(2, p.told->target));
  show_state(p.a.qp);
}

SCENARIO(processes_kill_while_send_waits) {
  Processes p{{}};
  p.a.post_chain({p.a.send(1), p.a.send(2)});
  show_idle(p.a.sent);
  p.peer.kill();
  show_completions(p.a.sent, 2);
}

}  // namespace
}  // namespace differential
