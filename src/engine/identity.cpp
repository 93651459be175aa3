#include "engine/identity.h"

#include <sys/stat.h>

#include <fstream>

#include "base/settings.h"
#include "base/threads.h"
#include "paths/client.h"

namespace verbena::engine {
namespace {

/// ibsim's own variables.
constexpr Setting simulated_host_name{"SIM_HOST"}, simulator_name{"IBSIM_SOCKNAME"};

bool is_simulated() { return setting(Setting::device) == "ib"; }

Guid guid_of_namespace() {
  std::string boot;
  std::ifstream{"/proc/sys/kernel/random/boot_id"} >> boot;
  struct stat network{};
  stat("/proc/self/ns/net", &network);
  const std::uint64_t hash = std::hash<std::string>{}(fmt::format("{} {}", boot, network.st_ino));
  constexpr std::uint64_t locally_administered = std::uint64_t{0x02} << 56;
  return Guid{locally_administered | hash >> 8};
}

Result<const paths::Host*> simulated_host() {
  static std::atomic<const paths::Host*> known{nullptr};
  if (const paths::Host* host = known.load()) return host;
  const std::string_view name = setting(simulated_host_name).value_or("");
  Result<paths::Host> host = paths::Client::system().host(name);
  if (!host) {
    const bool is_absent = host.error().code == ENOENT;
    return fail_setup(ENODEV, "--device ib has no port: {}{}", host.error().why,
                      is_absent ? " on the simulated subnet" : "");
  }
  if (host->port.state != wire::port_state_active || host->pkeys.empty())
    return fail_setup(ENETDOWN, "--device ib has no port: that of '{}' is not active", name);
  return known = new paths::Host{std::move(*host)};
}

}  // namespace

// Programs open the umad device that has their verbs device's name, and this is ibsim's.
const char* device_name() { return is_simulated() ? "ibsim0" : "verbena0"; }

Result<Identity> Identity::of_process() {
  const Uncancellable uncancellable;
  const std::string node{setting(Setting::node).value_or("")};
  if (!is_simulated()) return Identity{guid_of_namespace(), node};
  const paths::Host* host = TRY(simulated_host());
  const std::string subnet = fmt::format("{}/{}", node, setting(simulator_name).value_or(""));
  return Identity{host->node.node_guid, fmt::format("ib.{:x}", std::hash<std::string>{}(subnet)),
                  host};
}

}  // namespace verbena::engine
