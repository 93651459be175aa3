#include "node/meeting.h"

#include <algorithm>
#include <thread>

#include "base/clock.h"
#include "base/random.h"
#include "base/trace.h"
#include "node/socket.h"

namespace verbena::node {
namespace {

constexpr Duration patience_at_the_door = 50ms;
constexpr auto time_to_join = 10s;

/// Empty if the node has members, but none whose registry we can reach.
Result<std::optional<SharedMemory>> obtain_registry(const Names& names, Door& door) {
  Fd file = TRY(door.knock(patience_at_the_door));
  if (!file) {
    const auto in_use = names.registries_in_use();
    if (in_use.empty()) return TRY(create_registry());
    VERBENA_TRACE(trace::Topic::node, "no member of the node answers; looking in /proc");
    file = open_registry_of_a_member(in_use);
  }
  if (!file) return std::nullopt;
  return TRY(adopt_registry(std::move(file)));
}

Result<Seat> sit_down(const Names& names, SharedMemory memory) {
  const RegistryId registry = id_of(memory);
  Roster roster{memory.as<Registry>().roster, memory.descriptor()};
  TRY(roster.enrol());
  memory.as<Registry>().noticeboards[roster.self().slot()] = {};
  Fd listener = TRY(listen_at(names.member(registry, roster.self())));
  return Seat{std::move(memory), registry, roster, std::move(listener)};
}

bool has_the_only_registry(const Seat& seat, const Names& names) {
  return is_vouched_for(seat.memory.descriptor()) ||
         std::ranges::all_of(names.registries_in_use(),
                             [&](RegistryId other) { return other == seat.registry; });
}

}  // namespace

Result<Seat> meet(const Names& names, Door& door) {
  // Counting what we waited, and not the clock, leaves out the time that we were stopped ourselves.
  for (Duration waited{}; waited < time_to_join;) {
    const Time start = now();
    if (auto memory = TRY(obtain_registry(names, door))) {
      Seat seat = TRY(sit_down(names, std::move(*memory)));
      if (has_the_only_registry(seat, names)) {
        TRY(vouch_for(seat.memory.descriptor()));
        return seat;
      }
    }
    std::this_thread::sleep_for(1ms + 1us * Random::from_system().below(4000));
    waited += std::min<Duration>(now() - start, 1s);
  }
  return fail_setup(ETIMEDOUT,
                    "none of its programs answered in {} s, or could be reached through /proc; "
                    "continue or end those that are stopped, or use `verbena run --node NAME`",
                    time_to_join.count());
}

}  // namespace verbena::node
