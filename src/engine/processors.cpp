#include "engine/processors.h"

#include <sched.h>

#include <algorithm>
#include <climits>
#include <fstream>
#include <string>

namespace verbena::engine {
namespace {

// The tightest quota of the process's control group and its ancestors, in whole processors.
unsigned processors_in_quota() {
  std::string group;
  std::ifstream groups{"/proc/self/cgroup"};
  for (std::string line; std::getline(groups, line);) {
    if (line.starts_with("0::")) group = line.substr(3);
  }
  unsigned tightest = UINT_MAX;
  for (;; group.erase(group.rfind('/'))) {
    std::ifstream limit{"/sys/fs/cgroup" + group + "/cpu.max"};
    unsigned quota = 0, period = 0;
    if (limit >> quota >> period && period != 0) tightest = std::min(tightest, quota / period);
    if (!group.starts_with('/')) return tightest;
  }
}

}  // namespace

unsigned usable_processors() {
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  return std::min<unsigned>(known ? CPU_COUNT(&allowed) : CPU_SETSIZE, processors_in_quota());
}

}  // namespace verbena::engine
