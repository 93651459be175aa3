// usage: differential_test [--list] [PREFIX...]
// Runs the scenarios whose names start with a PREFIX, or all of them.
#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <vector>

#include "address.h"
#include "scenario.h"

namespace differential {
namespace {

bool is_local(Address address) {
  const int fd = socket(address.storage.ss_family, SOCK_DGRAM, 0);
  const bool bound = bind(fd, address, sizeof address.storage) == 0;
  close(fd);
  return bound;
}

int run(std::vector<std::string_view> prefixes) {
  const bool list = std::erase(prefixes, "--list") > 0;
  for (const char* address : {host4, second4, host6}) {
    if (list || is_local(at(address))) continue;
    std::fprintf(stderr, "differential: %s is not a local address; use tests/differential/check\n",
                 address);
    return 2;
  }

  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  // Adopting orphans lets a scenario's last process end, and free its ports, before the next
  // starts.
  prctl(PR_SET_CHILD_SUBREAPER, 1);

  int selected = 0;
  for (const auto& scenario : scenarios()) {
    const auto selects = [&](std::string_view prefix) {
      return scenario.first.starts_with(prefix);
    };
    if (!prefixes.empty() && std::none_of(prefixes.begin(), prefixes.end(), selects)) continue;
    ++selected;
    say("== %s", scenario.first.c_str());
    if (list) continue;
    isolated(scenario.second);
    while (wait(nullptr) > 0) {
    }
  }
  if (selected == 0) std::fprintf(stderr, "differential: no such scenario (see --list)\n");
  return selected == 0 ? 2 : 0;
}

}  // namespace
}  // namespace differential

int main(int argc, char** argv) { return differential::run({argv + 1, argv + argc}); }
