#include "base/processors.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <string>

#include "base/fd.h"

namespace verbena {
namespace {

// Not iostreams, which would add their locales to every program's start.
std::string text_of(const std::string& path) {
  const Fd file{open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  std::string text(4096, '\0');
  text.resize(std::max<ssize_t>(read(file.get(), text.data(), text.size()), 0));
  return text;
}

// The tightest quota of the process's control group and its ancestors, in whole processors.
unsigned processors_in_quota() {
  const std::string groups = '\n' + text_of("/proc/self/cgroup");
  std::string group;
  if (const std::size_t line = groups.find("\n0::"); line != std::string::npos)
    group = groups.substr(line + 4, groups.find('\n', line + 1) - line - 4);
  unsigned long tightest = UINT_MAX;
  for (;; group.erase(group.rfind('/'))) {
    const std::string limit = text_of("/sys/fs/cgroup" + group + "/cpu.max");
    char* rest = nullptr;
    const unsigned long quota = std::strtoul(limit.c_str(), &rest, 10);
    const unsigned long period = std::strtoul(rest, nullptr, 10);
    if (period != 0) tightest = std::min(tightest, quota / period);
    if (!group.starts_with('/')) return tightest;
  }
}

}  // namespace

unsigned usable_processors() {
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  return std::min<unsigned>(known ? CPU_COUNT(&allowed) : CPU_SETSIZE, processors_in_quota());
}

}  // namespace verbena
