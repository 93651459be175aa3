#pragma once

// Two connection managers and the link between them, stepped one packet at a time in virtual time.

#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <set>

#include "cm/manager.h"

namespace verbena::cm {

using namespace wire;

struct Packet {
  mad::Address to;
  Mad mad;
};

inline Bytes text(std::string_view words) {
  return {reinterpret_cast<const std::uint8_t*>(words.data()), words.size()};
}

/// A manager, with an owner that only takes notes.
class Host final : Handler, mad::Link, Ledger {
 public:
  explicit Host(std::uint8_t number)
      : gid(Gid::from_ipv4(htobe32(0xc000'0200 | number))), name(mad::Peer{number}) {
    restart({.prefix = number, .ca_guid = Guid{number}});
  }

  void restart(const Config& config) {
    owned.clear();
    ledger.clear();
    manager.emplace(static_cast<Link&>(*this), static_cast<Handler&>(*this), seeds_.split(), config,
                    static_cast<Ledger*>(this));
  }

  /// What the handler was told since the last call.
  std::string heard() { return std::exchange(heard_, {}); }

  Connection& own(Connection* connection) {
    owned.insert(connection);
    return *(latest = connection);
  }
  void release(Connection& connection, Time now) {
    owned.erase(&connection);
    connection.release(now);
  }
  void ignore(Connection& connection) {
    owned.erase(&connection);
    connection.ignore();
  }

  const Gid gid;
  const mad::Peer name;
  std::optional<Manager> manager;
  std::deque<Packet> outbox;
  std::map<CommId, Record> ledger;
  std::set<Connection*> owned;
  Connection* latest = nullptr;
  /// From the latest message that had them.
  Request request;
  Offer offer;
  LookupAnswer answer;
  std::string private_text;
  std::optional<AprStatus> alternate_verdict;
  /// Runs at the end of every handler call.
  std::function<void(Connection&)> react;

 private:
  void note(Connection& connection, const std::string& event, Bytes private_data = {}) {
    heard_ += (heard_.empty() ? "" : ", ") + event;
    private_text.assign(private_data.begin(), std::ranges::find(private_data, 0));
    if (react) react(connection);
  }
  void transmit(const mad::Address& to, const Mad& mad, Duration /*response_time*/) override {
    outbox.push_back({to, mad});
  }
  void write(const Record& record) override { ledger.insert_or_assign(record.local_id, record); }
  void erase(CommId id) override { EXPECT_EQ(ledger.erase(id), 1); }

  void on_request(Connection& c, const Request& asked, Time /*now*/) override {
    request = asked;
    note(own(&c), "request", asked.offer.private_data);
  }
  void on_reply(Connection& c, const Offer& terms, Time /*now*/) override {
    offer = terms;
    note(c, "reply", terms.private_data);
  }
  void on_established(Connection& c, Bytes data, Time /*now*/) override {
    note(c, "established", data);
  }
  void on_rejected(Connection& c, const Rej& rej, Time /*now*/) override {
    note(c, "rejected " + std::to_string(raw(rej.reason)), rej.private_data);
  }
  void on_unanswered(Connection& c, CmAttribute message, Silence why, Time /*now*/) override {
    note(c, std::string{wire::name(message)} +
                (why == Silence::timed_out ? " timed out" : " unreachable"));
  }
  void on_disconnected(Connection& c, Bytes data, Time /*now*/) override {
    note(c, "disconnected", data);
  }
  void on_time_wait_exit(Connection& c, Time /*now*/) override { note(c, "time-wait over"); }
  void on_lookup(Connection& c, const Lookup& lookup, Time /*now*/) override {
    note(own(&c), "lookup", lookup.private_data);
  }
  void on_lookup_answer(Connection& c, const LookupAnswer& given, Time /*now*/) override {
    answer = given;
    note(c, "answer " + std::to_string(raw(given.status)), given.private_data);
  }
  std::optional<AprStatus> on_alternate_proposed(Connection& c, const PathRecord& /*path*/,
                                                 Bytes data, Time /*now*/) override {
    note(c, "alternate", data);
    return alternate_verdict;
  }
  void on_alternate_answer(Connection& c, const Apr& apr, Time /*now*/) override {
    note(c, "alternate answer " + std::to_string(raw(apr.status)), apr.private_data);
  }

  Random seeds_{raw(name)};
  std::string heard_;
};

class Exchange : public ::testing::Test {
 protected:
  Host& other(const Host& host) { return &host == &client ? server : client; }

  /// Takes the next packet that `from` sent off the link. It must be a `Message`.
  template <class Message>
  Packet take(Host& from) {
    const std::string wanted{name(Message::attribute)};
    if (from.outbox.empty()) throw std::runtime_error("no " + wanted + " was sent");
    const Packet packet = from.outbox.front();
    from.outbox.pop_front();
    const std::string found{name(CmAttribute{header_of(packet.mad).attribute})};
    if (found != wanted) throw std::runtime_error(found + " was sent, and not " + wanted);
    return packet;
  }

  void hand_over(Host& from, const Packet& packet) {
    const mad::Peer sender = packet.to.is_local() ? from.name : mad::Peer::wire;
    other(from).manager->receive(packet.to.seen_from_far_end(sender), packet.mad, now);
  }

  template <class Message>
  Message drop(Host& from) {
    return body_of<Message>(take<Message>(from).mad);
  }

  template <class Message>
  Message deliver(Host& from) {
    last = take<Message>(from);
    hand_over(from, last);
    return body_of<Message>(last.mad);
  }

  /// Moves the time to `host`'s next deadline, and returns how far that was.
  Duration wake(Host& host) {
    const Time before = now;
    if (host.manager->deadline() == never) throw std::runtime_error("there is no deadline");
    host.manager->advance(now = std::max(now, host.manager->deadline()));
    return now - before;
  }

  /// Lets `host` run for this long, and loses all that it sends.
  void isolate(Host& host, Duration time) {
    const Time end = now + time;
    while (host.manager->deadline() <= end) wake(host);
    now = end;
    host.outbox.clear();
  }

  bool quiet() const { return client.outbox.empty() && server.outbox.empty(); }

  mad::Address to_server() const {
    return mad::Address::along(path, 2, local ? server.name : mad::Peer::wire);
  }

  Connection& connect() {
    const Request request{0x0106'1c06, path, alternate, transport, client_offer};
    return client.own(client.manager->connect(to_server(), request, now).value());
  }

  Connection& look_up() {
    const Lookup lookup{0x0111'1c06, default_pkey, text("where")};
    return client.own(client.manager->look_up(to_server(), lookup, now).value());
  }

  /// Runs a fresh connection until one of its ends is in `state`, and returns that end's host.
  Host& reach(State state) {
    const auto steps = {
        std::function<void()>{[&] { active = &connect(); }},
        {[&] { deliver<Req>(client), passive = server.latest; }},
        {[&] { mra_if(state, State::mra_req_sent, State::mra_req_received, server, *passive); }},
        {[&] { must(passive->accept(server_offer, now)); }},
        {[&] { deliver<Rep>(server); }},
        {[&] { mra_if(state, State::mra_rep_sent, State::mra_rep_received, client, *active); }},
        {[&] { must(active->confirm()), deliver<Rtu>(client); }},
        {[&] { must(active->disconnect(now)); }},
        {[&] { deliver<Dreq>(client); }},
        {[&] { must(passive->disconnect(now)), deliver<Drep>(server); }}};
    active = passive = nullptr;
    for (const auto& step : steps) {
      step();
      client.heard(), server.heard();
      if (active->state() == state) return client;
      if (passive && passive->state() == state) return server;
    }
    throw std::runtime_error("the state is not on the way");
  }

  Connection& end_of(const Host& host) { return &host == &client ? *active : *passive; }

  void flush() {
    while (!quiet()) {
      Host& from = client.outbox.empty() ? server : client;
      const Packet packet = from.outbox.front();
      from.outbox.pop_front();
      hand_over(from, packet);
    }
  }

  /// Whatever a test leaves behind must go away once it is released.
  void TearDown() override {
    for (Host* host : {&client, &server}) {
      host->react = nullptr;
      while (!host->owned.empty()) host->release(**host->owned.begin(), now);
      isolate(*host, 1h);
      EXPECT_TRUE(host->manager->is_empty());
      EXPECT_TRUE(host->ledger.empty());
    }
  }

  Time now;
  Host server{1}, client{2};
  bool local = false;
  PathRecord path{.dgid = server.gid,
                  .sgid = client.gid,
                  .hop_limit = 64,
                  .pkey = default_pkey,
                  .mtu = 3,
                  .packet_lifetime = 16};
  std::optional<PathRecord> alternate;
  CmTransport transport = CmTransport::rc;
  Offer client_offer{Qpn{0x11}, Psn{1000}, 1, 2, 5, 6};
  Offer server_offer{Qpn{0x22}, Psn{2000}, 2, 1, 0, 4};
  Connection* active = nullptr;
  Connection* passive = nullptr;
  /// The packet that was delivered last.
  Packet last;

 private:
  static void must(const Result<>& result) {
    if (!result) throw std::runtime_error(result.error().why);
  }
  void mra_if(State wanted, State sent, State received, Host& host, Connection& connection) {
    if (wanted != sent && wanted != received) return;
    must(connection.ask_for_time(24));
    deliver<Mra>(host);
  }
};

/// What Linux waits for an answer in all, on the path above.
inline constexpr Duration stated_wait = (ib_timeout(20) + 2 * ib_timeout(16)) * 16;

}  // namespace verbena::cm
