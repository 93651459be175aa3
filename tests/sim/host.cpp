#include "sim/host.h"

namespace verbena::sim {
namespace {

constexpr std::uint32_t network_device = 2;

/// Small limits, so that a few connections reach them.
cma::Config config_for(std::uint16_t serial, Lid lid, Run& run) {
  return {.cm = {.prefix = serial, .max_half_open = run.one_of<std::size_t>({3, 1000})},
          .lids = {lid},
          .max_overflow = 2};
}

}  // namespace

Process::Process(Host& home, std::uint16_t serial)
    : host(home),
      name(mad::Peer{serial}),
      started(home.run.now),
      agent(*this, home.ports, *this, home.run.random.split(),
            config_for(serial, home.lid, home.run), this) {}

Process::~Process() {
  dead_ = true;
  qps.clear();
  for (cma::EventQueue& queue : queues) agent.close(queue, host.run.now);
}

void Process::transmit(const mad::Address& to, const wire::Mad& mad, Duration /*response_time*/) {
  if (dead_) return;
  const mad::Peer sender = to.is_local() ? name : mad::Peer::wire;
  host.network.send(Packet::carrying(mad, to.seen_from_far_end(sender), to.peer));
}

void Process::tell(mad::Peer to, Packet::Kind kind, Qpn qpn, Qpn about) {
  if (dead_) return;
  host.network.send({kind, {.local_gid = host.gid, .peer = name, .remote_qpn = about}, to, qpn});
}

void Process::receive(const Packet& packet) {
  if (packet.kind == Packet::Kind::mad) {
    return agent.manager().receive(packet.from, packet.bytes, host.run.now);
  }
  if (packet.kind == Packet::Kind::peer_gone) {
    agent.manager().peer_gone(packet.from, host.run.now);
    if (!packet.from.is_local()) return;
    for (auto& [number, qp] : qps) qp.receive(packet);
    return;
  }
  const auto found = qps.find(packet.qpn);
  if (found != qps.end() && found->second.receive(packet)) return;
  if (packet.kind != Packet::Kind::data) return;
  host.network.lose(packet);
  wire::Headers headers;
  decode_headers(packet.bytes, headers);
  if (packet.from.is_local() && !packet.sender->datagram && !headers.has(wire::trait::response)) {
    tell(packet.from.peer, Packet::Kind::bounce, packet.from.remote_qpn, packet.qpn);
  }
}

Time Process::deadline() {
  return routes_->empty() ? std::min(agent.manager().deadline(), timers.deadline()) : Time{};
}

void Process::advance() {
  for (const auto& [ticket, paths] : std::exchange(*routes_, {})) agent.answer(ticket, paths);
  agent.manager().advance(host.run.now);
  while (Qp* qp = timers.pop_due(host.run.now)) qp->on_timer();
}

void Process::write(const cm::Record& record) { records.insert_or_assign(record.local_id, record); }

void Process::erase(cm::CommId local_id) {
  require(records.erase(local_id) == 1 || dead_, "a record was erased that was never written");
}

Result<cma::Attachment> Process::attach(const cma::SocketAddress& local, std::uint32_t /*device*/) {
  if (local.host != host.gid) return fail(EADDRNOTAVAIL);
  return cma::Attachment{host.gid, network_device};
}

cma::Answer<cma::Resolution> Process::resolve_address(cma::Ticket /*ticket*/,
                                                      const cma::SocketAddress& /*source*/,
                                                      const cma::SocketAddress& destination,
                                                      Duration /*timeout*/) {
  return cma::Resolution{host.gid,
                         {host.gid, network_device},
                         {destination.host, destination.host == host.gid, IBV_MTU_256, 64}};
}

cma::Answer<cma::Paths> Process::resolve_route(cma::Ticket ticket, const wire::PathRecord& proposal,
                                               Duration /*timeout*/) {
  if (!host.daemon) return cma::Paths{proposal};
  const auto pass_on = [ticket, routes = std::weak_ptr{routes_}](const Result<sa::Answer>& answer,
                                                                 Time) {
    const auto paths =
        answer.transform([](const sa::Answer& all) { return cma::Paths{all.paths[0]}; });
    if (const auto alive = routes.lock()) alive->emplace_back(ticket, paths);
  };
  host.daemon->resolve(sa::PathKey::of(proposal), host.run.now, pass_on);
  return std::nullopt;
}

Result<> Process::rearm(Qpn qp, const ibv_qp_attr& attributes, int mask) {
  return qps.at(qp).modify(attributes, mask);
}

mad::Peer Process::local_listener(const cma::ListenerQuery& query) {
  return host.listener_for(query.destination.port).name;
}

Host::Host(Run& shared, Network& links, verbs::KeyTable& table, Administrator* subnet,
           std::uint8_t number, std::size_t seats)
    : run(shared),
      network(links),
      keys(table),
      gid(Gid::from_ipv4(htobe32(0xc000'0200 | number))),
      subnet_(subnet),
      next_serial_(number * 200),
      processes_(seats) {
  if (subnet_ != nullptr) join_subnet(run.now);
  for (std::size_t seat = 0; seat < seats; ++seat) start(seat);
  start_watcher();
}

void Host::start(std::size_t seat) {
  processes_[seat].reset();
  processes_[seat] = std::make_unique<Process>(*this, next_serial_++);
}

void Host::start_watcher() {
  watcher_.emplace(static_cast<Link&>(*this), static_cast<Handler&>(*this), run.random.split(),
                   cm::Config{});
}

void Host::join_subnet(Time back) {
  if (lid == Lid{} || run.random.chance(0.7)) lid = subnet_->new_lid();
  subnet_->plug_in(gid, lid, back);
  const PathDaemon::Options options{.queue = {.depth = run.one_of<std::size_t>({1, 64})},
                                    .database = {.capacity = run.one_of<std::size_t>({2, 100})},
                                    .prefetches = run.random.chance(0.3)};
  daemon.emplace(gid, run.random.split(), options, [this](Lid manager, const wire::Mad& mad) {
    network.send(
        Packet::carrying(mad, {.remote_gid = gid, .local_lid = manager}, {}, Packet::Kind::sa));
  });
  daemon->follow(subnet_->lid, run.now);
}

void Host::kill(std::size_t seat) {
  const mad::Peer dead = process(seat).name;
  run.log("process {} is killed", raw(dead));
  for (const auto& [id, record] : process(seat).records) watcher_->close_for(record, run.now);
  start(seat);
  for (const auto& survivor : processes_) {
    network.send({Packet::Kind::peer_gone, {.local_gid = gid, .peer = dead}, survivor->name});
  }
}

void Host::lose_power(Time back, bool answers_with_icmp) {
  run.log("{} loses power", to_string(gid));
  if (subnet_ != nullptr) {
    back += Administrator::shortest_absence;
    join_subnet(back);
  }
  for (std::size_t seat = 0; seat < seats(); ++seat) start(seat);
  start_watcher();
  back_ = back;
  answers_with_icmp_ = answers_with_icmp && subnet_ == nullptr;
  outages.over = std::max(outages.over, back + longest_delay);
}

void Host::receive(const Packet& packet) {
  if (!packet.from.is_local() && packet.kind != Packet::Kind::peer_gone)
    return receive_from_wire(packet);
  for (const auto& process : processes_) {
    if (!packet.from.is_local() || packet.to == process->name) process->receive(packet);
  }
}

void Host::receive_from_wire(const Packet& packet) {
  if (run.now < back_ || (packet.kind != Packet::Kind::sa && packet.from.local_lid != lid)) {
    network.lose(packet);
    if (answers_with_icmp_ && packet.kind == Packet::Kind::mad) {
      network.send({Packet::Kind::peer_gone, packet.from.seen_from_far_end(mad::Peer::wire)});
    }
  } else if (packet.kind == Packet::Kind::sa) {
    daemon->receive(packet.from.remote_lid, packet.bytes, run.now);
  } else if (packet.kind == Packet::Kind::data) {
    owner_of(packet.qpn).receive(packet);
  } else {
    receive_mad_from_wire(packet);
  }
}

void Host::receive_mad_from_wire(const Packet& packet) {
  const wire::Mad mad = packet.mad();
  const auto give = [&](cm::Manager& to) { to.receive(packet.from, mad, run.now); };
  if (const auto wanted = cm::wanted_by(mad)) {
    return give(listener_for(wire::port_of(wanted->service_id)).agent.manager());
  }
  const cm::CommId recipient = cm::recipient_of(mad).value();
  for (const auto& process : processes_) {
    if (cm::prefix_of(recipient) == raw(process->name)) return give(process->agent.manager());
    if (recipient == cm::CommId{}) give(process->agent.manager());
  }
  give(*watcher_);
}

void Host::transmit(const mad::Address& to, const wire::Mad& mad, Duration /*response_time*/) {
  network.send(Packet::carrying(mad, to.seen_from_far_end(mad::Peer::wire)));
}

Time Host::deadline() const {
  Time earliest = watcher_->deadline();
  if (daemon) earliest = std::min(earliest, daemon->deadline());
  for (const auto& each : processes_) earliest = std::min(earliest, each->deadline());
  return earliest;
}

void Host::advance() {
  watcher_->advance(run.now);
  if (daemon) daemon->advance(run.now);
  for (const auto& process : processes_) process->advance();
}

void Host::check_empty() const {
  require(ports.size() == 0, "{} still has ports bound", to_string(gid));
  require(watcher_->is_empty(), "the watcher of {} still holds something", to_string(gid));
  for (const auto& process : processes_) {
    require(process->agent.id_count() == 0 && process->agent.manager().is_empty() &&
                process->records.empty() && process->timers.deadline() == never,
            "process {} still holds something", raw(process->name));
  }
}

}  // namespace verbena::sim
