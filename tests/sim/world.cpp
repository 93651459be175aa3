#include "sim/world.h"

namespace verbena::sim {

World::World(Run& run)
    : run_(run),
      network_(run),
      oracle_(run, network_),
      wildness_(run.one_of({0.02, 0.1, 0.4})),
      trouble_(run.one_of({0.0, 0.005, 0.03})),
      promptness_(run.one_of({0.05, 0.3, 0.8})),
      pace_(run.one_of<Duration>({200us, 20ms, 300ms})) {
  network_.faults = {.loss = run.one_of({0.0, 0.0, 0.05, 0.3, 0.6}),
                     .repetition = run.one_of({0.0, 0.1, 0.4}),
                     .local_loss = run.one_of({0.0, 0.0, 0.2}),
                     .delay = run.one_of<Duration>({100us, 20ms, longest_delay})};
  const bool reuses_qps = run.random.chance(0.5);
  for (int number = run.one_of({1, 2, 2, 3, 4}); number > 0; --number) {
    Host& host = hosts_.emplace_back(run, network_, number, run.one_of({1, 2}));
    for (std::size_t seat = 0; seat < host.seats(); ++seat) {
      Program& program = programs_.emplace_back(run, oracle_, host, seat);
      program.reuses_qps = reuses_qps;
      program.listen(false);
    }
  }
}

void World::play() {
  for (int steps = run_.one_of({50, 200, 600}); steps > 0; --steps) {
    take_a_random_step();
    pass(run_.up_to(run_.random.chance(0.005) ? 200s : pace_));
  }
  run_.log("the faults stop");
  network_.heal();
  settle();
  oracle_.check_settled();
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
  switch (run_.random.below(3)) {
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
    default:
      ++run_.tally["partitions"];
      const Gid& other = any_program().host().gid;
      network_.cut(host.gid, other, until);
      if (run_.random.chance(0.5)) network_.cut(other, host.gid, until);
  }
}

Time World::deadline() const {
  Time earliest = network_.deadline();
  for (const Host& host : hosts_) earliest = std::min(earliest, host.deadline());
  return earliest;
}

void World::tick() {
  run_.now = std::max(run_.now, deadline());
  if (network_.deadline() > run_.now) {
    for (Host& host : hosts_) host.advance();
    return;
  }
  const Packet packet = network_.take_next();
  ++run_.tally["packets delivered"];
  if (run_.verbose) run_.log("{}", describe(packet));
  std::ranges::find(hosts_, packet.from.local_gid, &Host::gid)->receive(packet);
}

void World::pass(Duration time) {
  const Time end = run_.now + time;
  while (deadline() <= end) tick();
  run_.now = end;
}

void World::settle() {
  // The longest chain: an MRA's eighteen minutes, and then the memory of a rejection.
  const Time limit = run_.now + 1h;
  for (int ticks = 0;; ++ticks) {
    require(run_.now < limit && ticks < 1'000'000, "it never settles");
    bool acted = false;
    for (Program& program : programs_) acted |= program.tend_all();
    if (acted) continue;
    if (deadline() == never) return;
    tick();
  }
}

void World::check_everyone_can_connect() {
  for (const Host& host : hosts_) run_.now = std::max(run_.now, host.outages.over + 1ms);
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
  }
}

}  // namespace verbena::sim
