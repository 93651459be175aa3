#include "sim/host.h"

namespace verbena::sim {
namespace {

constexpr std::uint32_t network_device = 2;

/// Small limits, so that a few connections reach them.
cma::Config config_for(std::uint16_t serial, Run& run) {
  return {.cm = {.prefix = serial, .max_half_open = run.one_of<std::size_t>({3, 1000})},
          .max_overflow = 2};
}

}  // namespace

Process::Process(Host& home, std::uint16_t serial)
    : host(home),
      name(mad::Peer{serial}),
      started(home.run.now),
      agent(*this, home.ports, *this, home.run.random.split(), config_for(serial, home.run), this) {
}

Process::~Process() {
  dead_ = true;
  for (cma::EventQueue& queue : queues) agent.close(queue, host.run.now);
}

void Process::transmit(const mad::Address& to, const wire::Mad& mad, Duration /*response_time*/) {
  if (dead_) return;
  const mad::Peer sender = to.is_local() ? name : mad::Peer::wire;
  host.network.send({Packet::Kind::mad, to.seen_from_far_end(sender), to.peer, mad});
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
                         {destination.host, destination.host == host.gid, IBV_MTU_1024, 64}};
}

mad::Peer Process::local_listener(const cma::ListenerQuery& query) {
  return host.listener_for(query.destination.port).name;
}

Host::Host(Run& shared, Network& links, std::uint8_t number, std::size_t seats)
    : run(shared),
      network(links),
      gid(Gid::from_ipv4(htobe32(0xc000'0200 | number))),
      next_serial_(number * 200),
      processes_(seats) {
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
  for (std::size_t seat = 0; seat < seats(); ++seat) start(seat);
  start_watcher();
  back_ = back;
  answers_with_icmp_ = answers_with_icmp;
  outages.over = std::max(outages.over, back + longest_delay);
}

void Host::receive(const Packet& packet) {
  if (!packet.from.is_local() && packet.kind == Packet::Kind::mad) return receive_from_wire(packet);
  for (const auto& process : processes_) {
    if (packet.from.is_local() && packet.to != process->name) continue;
    if (packet.kind == Packet::Kind::mad) {
      process->agent.manager().receive(packet.from, packet.mad, run.now);
    } else {
      process->agent.manager().peer_gone(packet.from, run.now);
    }
  }
}

void Host::receive_from_wire(const Packet& packet) {
  if (run.now < back_) {
    if (answers_with_icmp_) {
      network.send({Packet::Kind::peer_gone, packet.from.seen_from_far_end(mad::Peer::wire)});
    }
    return;
  }
  const auto give = [&](cm::Manager& to) { to.receive(packet.from, packet.mad, run.now); };
  if (const auto wanted = cm::wanted_by(packet.mad)) {
    return give(listener_for(wire::port_of(wanted->service_id)).agent.manager());
  }
  const cm::CommId recipient = cm::recipient_of(packet.mad).value();
  for (const auto& process : processes_) {
    if (cm::prefix_of(recipient) == raw(process->name)) return give(process->agent.manager());
    if (recipient == cm::CommId{}) give(process->agent.manager());
  }
  give(*watcher_);
}

void Host::transmit(const mad::Address& to, const wire::Mad& mad, Duration /*response_time*/) {
  network.send({Packet::Kind::mad, to.seen_from_far_end(mad::Peer::wire), mad::Peer::wire, mad});
}

Time Host::deadline() const {
  Time earliest = watcher_->deadline();
  for (const auto& each : processes_)
    earliest = std::min(earliest, each->agent.manager().deadline());
  return earliest;
}

void Host::advance() {
  watcher_->advance(run.now);
  for (const auto& process : processes_) process->agent.manager().advance(run.now);
}

void Host::check_empty() const {
  require(ports.size() == 0, "{} still has ports bound", to_string(gid));
  require(watcher_->is_empty(), "the watcher of {} still holds something", to_string(gid));
  for (const auto& process : processes_) {
    require(process->agent.id_count() == 0 && process->agent.manager().is_empty() &&
                process->records.empty(),
            "process {} still holds something", raw(process->name));
  }
}

}  // namespace verbena::sim
