#include "engine/identity.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <fstream>
#include <string>

namespace verbena::engine {

Guid node_guid() {
  std::string boot;
  std::ifstream{"/proc/sys/kernel/random/boot_id"} >> boot;
  struct stat network{};
  stat("/proc/self/ns/net", &network);
  const std::uint64_t hash = std::hash<std::string>{}(fmt::format("{} {}", boot, network.st_ino));
  constexpr std::uint64_t locally_administered = std::uint64_t{0x02} << 56;
  return Guid{locally_administered | hash >> 8};
}

}  // namespace verbena::engine
