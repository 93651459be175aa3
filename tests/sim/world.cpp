#include "sim/world.h"

namespace verbena::sim {

World::World(Run& run)
    : run_(run),
      network_(run),
      keys_(run.random.split(), nullptr),
      oracle_(run, network_),
      wildness_(run.one_of({0.02, 0.1, 0.4})),
      trouble_(run.one_of({0.0, 0.005, 0.03})),
      promptness_(run.one_of({0.05, 0.3, 0.8})),
      traffic_(run.one_of({0.0, 0.05, 0.6})),
      pace_(run.one_of<Duration>({200us, 20ms, 300ms})) {
  network_.faults = {.loss = run.one_of({0.0, 0.0, 0.05, 0.3, 0.6}),
                     .repetition = run.one_of({0.0, 0.1, 0.4}),
                     .local_loss = run.one_of({0.0, 0.0, 0.2}),
                     .full_ring = run.one_of({0.0, 0.2}),
                     .busy_sa = run.one_of({0.0, 0.2}),
                     .delay = run.one_of<Duration>({100us, 20ms, longest_delay})};
  if (run.random.chance(0.4)) {
    subnet_.emplace([this](const Gid& port, std::vector<std::uint8_t> mad) {
      network_.send({.kind = Packet::Kind::sa,
                     .from = {.local_gid = port, .remote_lid = subnet_->lid},
                     .bytes = std::move(mad)});
    });
    subnet_->has_qos = run.random.chance(0.5);
    subnet_->cuts_tables = run.random.chance(0.5);
  }
  const bool reuses_qps = run.random.chance(0.5);
  for (int number = run.one_of({1, 2, 2, 3, 4}); number > 0; --number) {
    Host& host = hosts_.emplace_back(run, network_, keys_, subnet_ ? &*subnet_ : nullptr, number,
                                     run.one_of({1, 2}));
    for (std::size_t seat = 0; seat < host.seats(); ++seat) {
      Program& program = programs_.emplace_back(run, oracle_, host, seat);
      program.reuses_qps = reuses_qps;
      program.listen(false);
    }
  }
}

void World::play() {
  for (int steps = run_.one_of({40, 120, 320}); steps > 0; --steps) {
    take_a_random_step();
    const bool pauses = run_.random.chance(0.005);
    // A sender would otherwise ask a receiver that is not ready ten thousand times.
    if (pauses) std::ranges::for_each(programs_, &Program::post_receives);
    pass(run_.up_to(pauses ? 200s : pace_));
  }
  run_.log("the faults stop");
  network_.heal();
  settle();
  oracle_.check_settled();
  if (subnet_) {
    pass(2 * sa::SubnetWatch::period);
    settle();
    for (const Host& host : hosts_) host.daemon->check_settled(*subnet_);
  }
  check_everyone_can_connect();

  run_.log("the programs end");
  for (Program& program : programs_) program.destroy_all();
  settle();
  for (const Host& host : hosts_) host.check_empty();
}

void World::take_a_random_step() {
  Random& random = run_.random;
  Program& program = any_program();
  if (random.chance(trouble_)) return cause_trouble();
  if (random.chance(traffic_) && program.send_something()) return;
  if (random.chance(wildness_)) return program.call_at_random();
  if (random.chance(0.05)) return program.hang_up();
  if (random.chance(0.1)) return program.listen(random.chance(0.3));
  if (random.chance(0.1)) {
    Program& far = any_program();
    const std::uint16_t port = first_port + (random.chance(0.05) ? 9 : far.seat());
    program.dial(far.host(), port, random.chance(0.15));
  } else if (random.chance(promptness_)) {
    program.tend_all();
  } else if (!program.take_event()) {
    program.tend_one();
  }
}

void World::cause_trouble() {
  Program& victim = any_program();
  Host& host = victim.host();
  const Time until = run_.now + run_.up_to(run_.one_of<Duration>({0s, 1s, 150s}));
  switch (run_.random.below(subnet_ ? 4 : 3)) {
    case 0:
      ++run_.tally["processes killed"];
      victim.forget_all();
      return host.kill(victim.seat());
    case 1:
      ++run_.tally["hosts restarted"];
      for (Program& program : programs_) {
        if (&program.host() == &host) program.forget_all();
      }
      return host.lose_power(until, run_.random.chance(0.5));
    case 3: return restart_administrator(until);
    default:
      ++run_.tally["partitions"];
      const Gid other = subnet_ && run_.random.chance(0.5) ? Gid{} : any_program().host().gid;
      network_.cut(host.gid, other, until);
      if (run_.random.chance(0.5)) network_.cut(other, host.gid, until);
  }
}

void World::restart_administrator(Time back) {
  ++run_.tally["subnet managers restarted"];
  run_.log("the subnet manager restarts");
  subnet_->restart(back + Administrator::shortest_absence);
  if (run_.random.chance(0.5)) return;
  subnet_->lid = Lid(raw(subnet_->lid) + 1);
  for (Host& host : hosts_) host.daemon->follow(subnet_->lid, run_.now);
}

Time World::work_deadline() const {
  Time earliest = std::min(network_.deadline(), subnet_ ? subnet_->deadline() : never);
  for (const Host& host : hosts_) earliest = std::min(earliest, host.deadline());
  return earliest;
}

Time World::deadline() const {
  Time earliest = work_deadline();
  for (const Host& host : hosts_) {
    if (host.daemon) earliest = std::min(earliest, host.daemon->next_check());
  }
  return earliest;
}

void World::tick(Time due) {
  require(++ticks_ < 1'000'000, "it never settles");
  run_.now = std::max(run_.now, due);
  if (network_.deadline() <= due) return deliver(network_.take_next());
  if (subnet_) subnet_->advance(run_.now);
  for (Host& host : hosts_) host.advance();
}

void World::deliver(const Packet& packet) {
  if (run_.verbose) run_.log("{}", describe(packet));
  if (!packet.from.local_gid.is_zero()) {
    std::ranges::find(hosts_, packet.from.local_gid, &Host::gid)->receive(packet);
  } else if (packet.from.local_lid == subnet_->lid) {
    subnet_->receive(packet.from.remote_gid, packet.mad(),
                     run_.random.chance(network_.faults.busy_sa));
  }
}

void World::pass(Duration time) {
  const Time end = run_.now + time;
  for (Time next; (next = deadline()) <= end;) tick(next);
  run_.now = end;
}

void World::settle() {
  // The longest chain: an MRA's eighteen minutes, and then the memory of a rejection.
  const Time limit = run_.now + 1h;
  for (int rounds = 0;; ++rounds) {
    require(run_.now < limit && rounds < 100'000, "it never settles");
    bool acted = false;
    for (Program& program : programs_) acted |= program.tend_all();
    if (acted) continue;
    if (work_deadline() == never) return;
    // Programs take a moment to answer, which lets a burst of packets pass in one go.
    pass(std::max(work_deadline(), run_.now) - run_.now + 5ms);
  }
}

void World::check_everyone_can_connect() {
  for (const Host& host : hosts_) pass(std::max(run_.now, host.outages.over + 1ms) - run_.now);
  std::vector<const End*> clients;
  for (Program& program : programs_) {
    program.reuses_qps = false;
    program.listen(false);
    Program& far = any_program();
    clients.push_back(&program.dial(far.host(), first_port + far.seat(), false));
  }
  settle();
  for (const End* client : clients) {
    require(client->is_up() && client->peer->is_up(), "ID {} cannot connect on a sound network",
            client->number);
    client->transfers->post_send(*client->qp, false);
    client->peer->transfers->post_send(*client->peer->qp, false);
  }
  settle();
  for (const End* client : clients) {
    require(
        client->transfers->has_only_succeeded() && client->peer->transfers->has_only_succeeded(),
        "ID {} cannot move data on a sound network", client->number);
  }
}

}  // namespace verbena::sim
