// Moves one connection between its paths, and prints what each end's QP then has.
//
//   migration                           listens, and answers each message with its QP's paths
//   migration GID PKEY STEP...          connects, and takes the steps:
//     ping        exchanges a message
//     migrate     asks the QP to take its alternate path
//     break       gives the primary path a LID that nobody has
//     SLID:DLID   loads that alternate path

#include <arpa/inet.h>
#include <fcntl.h>
#include <infiniband/ib.h>
#include <rdma/rdma_verbs.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace {

constexpr std::uint16_t port = 7471;
using Text = std::array<char, 64>;

void check(bool succeeded, const char* what) {
  if (succeeded) return;
  std::perror(what);
  std::exit(1);
}

sockaddr_ib address_of(const char* gid, std::uint16_t pkey) {
  sockaddr_ib address{.sib_family = AF_IB,
                      .sib_pkey = htobe16(pkey),
                      .sib_sid = htobe64(RDMA_IB_PS_IB | port),
                      .sib_sid_mask = ~0ULL};
  check(inet_pton(AF_INET6, gid, &address.sib_addr) == 1, gid);
  return address;
}

rdma_cm_id* new_id() {
  rdma_cm_id* id = nullptr;
  check(rdma_create_id(nullptr, &id, nullptr, RDMA_PS_IB) == 0, "rdma_create_id");
  return id;
}

class End {
 public:
  explicit End(rdma_cm_id* id) : id_(id) {
    ibv_qp_init_attr shape{
        .cap = {2, 2, 1, 1, sizeof(Text)}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
    std::uint8_t four_milliseconds = 10;
    rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &four_milliseconds, 1);
    check(rdma_create_qp(id, nullptr, &shape) == 0, "rdma_create_qp");
    fcntl(id->verbs->async_fd, F_SETFL, O_NONBLOCK);
    region_ = rdma_reg_msgs(id, &received_, sizeof received_);
    expect_message();
  }

  /// Tells the CM of each migration, as the manual asks.
  Text paths() {
    for (ibv_async_event event{}; ibv_get_async_event(id_->verbs, &event) == 0;) {
      ibv_ack_async_event(&event);
      if (event.event_type != IBV_EVENT_PATH_MIG) continue;
      check(rdma_notify(id_, event.event_type) == 0, "rdma_notify");
      ++migrations_;
    }
    const ibv_qp_attr now = attributes();
    constexpr std::array states{"migrated", "rearm", "armed"};
    Text text{};
    std::snprintf(text.data(), text.size(), "+%d to %d, %s, %d moves", now.ah_attr.src_path_bits,
                  now.ah_attr.dlid, states.at(now.path_mig_state), migrations_);
    return text;
  }

  void send(Text text) {
    ibv_wc done{};
    check(rdma_post_send(id_, nullptr, &text, sizeof text, nullptr, IBV_SEND_INLINE) == 0, "send");
    check(rdma_get_send_comp(id_, &done) == 1 && done.status == IBV_WC_SUCCESS, "send's status");
  }

  Text receive() {
    ibv_wc done{};
    check(rdma_get_recv_comp(id_, &done) == 1 && done.status == IBV_WC_SUCCESS, "receive");
    const Text text = received_;
    expect_message();
    return text;
  }

  void migrate() { modify({.path_mig_state = IBV_MIG_MIGRATED}, IBV_QP_PATH_MIG_STATE); }

  void break_primary() {
    modify({.qp_state = IBV_QPS_SQD}, IBV_QP_STATE);
    ibv_qp_attr astray = attributes();
    astray.ah_attr.dlid = 0x999;
    modify(astray, IBV_QP_STATE | IBV_QP_AV);
    modify({.qp_state = IBV_QPS_RTS}, IBV_QP_STATE);
  }

  /// The answer comes as an event, which a synchronous ID's program reads from its channel.
  void load(std::uint16_t source, std::uint16_t destination) {
    const ibv_sa_path_rec& known = id_->route.path_rec[0];
    ibv_path_data data{.flags = IBV_PATH_FLAG_ALTERNATE | IBV_PATH_FLAG_BIDIRECTIONAL,
                       .path = {.dgid = known.dgid,
                                .sgid = known.sgid,
                                .dlid = htobe16(destination),
                                .slid = htobe16(source),
                                .pkey = known.pkey,
                                .mtu = known.mtu,
                                .rate = known.rate,
                                .packetlifetime = 9}};
    rdma_cm_event* event = nullptr;
    if (rdma_set_option(id_, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &data, sizeof data) != 0 ||
        rdma_get_cm_event(id_->channel, &event) != 0) {
      std::printf("load: %s\n", std::strerror(errno));
      return;
    }
    std::printf("load: %s %d\n", rdma_event_str(event->event), event->status);
    rdma_ack_cm_event(event);
  }

 private:
  void expect_message() {
    check(rdma_post_recv(id_, nullptr, &received_, sizeof received_, region_) == 0, "post");
  }
  ibv_qp_attr attributes() const {
    ibv_qp_attr now{};
    ibv_qp_init_attr shape{};
    ibv_query_qp(id_->qp, &now, IBV_QP_AV | IBV_QP_PATH_MIG_STATE, &shape);
    return now;
  }
  void modify(ibv_qp_attr wanted, int mask) {
    errno = ibv_modify_qp(id_->qp, &wanted, mask);
    check(errno == 0, "ibv_modify_qp");
  }

  rdma_cm_id* id_;
  Text received_{};
  ibv_mr* region_ = nullptr;
  int migrations_ = 0;
};

void serve() {
  rdma_cm_id *listener = new_id(), *id = nullptr;
  sockaddr_ib any = address_of("::", 0xffff);
  check(rdma_bind_addr(listener, reinterpret_cast<sockaddr*>(&any)) == 0, "rdma_bind_addr");
  check(rdma_listen(listener, 1) == 0 && rdma_get_request(listener, &id) == 0, "listen");
  std::printf("P_Key %#x\n", be16toh(id->route.addr.addr.ibaddr.pkey));
  End end{id};
  check(rdma_accept(id, nullptr) == 0, "rdma_accept");
  while (end.receive().front() != 0) end.send(end.paths());
}

void connect_and_step(char** words) {
  rdma_cm_id* id = new_id();
  sockaddr_ib to = address_of(words[0], std::strtoul(words[1], nullptr, 16));
  check(rdma_resolve_addr(id, nullptr, reinterpret_cast<sockaddr*>(&to), 30'000) == 0, "address");
  check(rdma_resolve_route(id, 30'000) == 0, "route");
  End end{id};
  check(rdma_connect(id, nullptr) == 0, "rdma_connect");
  for (words += 2; *words != nullptr; ++words) {
    const std::string_view step = *words;
    if (step == "ping") {
      end.send({'?'});
      const Text theirs = end.receive();
      std::printf("ours %s; theirs %s\n", end.paths().data(), theirs.data());
    } else if (step == "migrate") {
      end.migrate();
    } else if (step == "break") {
      end.break_primary();
    } else {
      char* colon = nullptr;
      const auto source = std::strtoul(*words, &colon, 10);
      end.load(source, std::strtoul(colon + 1, nullptr, 10));
    }
  }
  end.send({});
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) {
    serve();
  } else {
    connect_and_step(argv + 1);
  }
}
