// Runs all the shipped layers without I/O through seeded stories of faults and random calls.

#include <getopt.h>
#include <malloc.h>
#include <sys/time.h>
#include <unistd.h>

#include <charconv>
#include <csignal>
#include <cstdlib>

#include "sim/job_start.h"
#include "sim/world.h"

namespace verbena::sim {
namespace {

constexpr const char* usage = R"(usage: sim_test [--seeds COUNT] [--first SEED] [--verbose]
       sim_test --job HOSTS

  --seeds COUNT  how many seeds to run (default 1)
  --first SEED   the first of them (default 1)
  --verbose      print every packet, call and event
  --job HOSTS    instead, start a job on that many hosts, with and without the path cache
)";

/// A batch in which one of these never happens has stopped testing it.
constexpr std::array must_happen{"alternate paths loaded",
                                 "connections that both ends agree on at rest",
                                 "datagram services found",
                                 "datagrams received",
                                 "disconnections",
                                 "hosts restarted",
                                 "packets for an earlier QP",
                                 "packets lost",
                                 "partitions",
                                 "processes killed",
                                 "receivers not ready",
                                 "refused calls",
                                 "rejections",
                                 "remote access errors",
                                 "retries exceeded",
                                 "routes not found",
                                 "stale connections",
                                 "subnet managers restarted",
                                 "time-waits",
                                 "timeouts",
                                 "work requests checked",
                                 "work requests flushed"};
constexpr std::uint64_t smallest_batch = 2000;

std::int64_t live_allocations = 0;

/// Made ready for each seed, since a signal handler may not format.
std::array<char, 64> last_words{};

void tell_seed(int signal) {
  std::ignore = write(STDOUT_FILENO, last_words.data(), std::strlen(last_words.data()));
  raise(signal);
}

void tell_seed_on_crash() {
  struct sigaction action{};
  action.sa_handler = tell_seed;
  action.sa_flags = SA_RESETHAND;
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGVTALRM}) {
    sigaction(signal, &action, nullptr);
  }
}

bool parse(std::string_view text, std::uint64_t& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end();
}

void play(std::uint64_t seed, bool verbose, Tally& total) {
  fmt::format_to(last_words.data(), "seed {} fails: it crashes or spins\n{}", seed, '\0');
  const itimerval cpu_limit{.it_value = {.tv_sec = 30}};
  setitimer(ITIMER_VIRTUAL, &cpu_limit, nullptr);
  Run run{Random{seed}, verbose, Time{1s}, std::move(total)};
  const auto others = [&] { return live_allocations - std::ssize(run.tally); };
  const std::int64_t before = others();
  World{run}.play();
  require(others() == before, "{} allocations were never freed", others() - before);
  total = std::move(run.tally);
}

int start_job(std::size_t hosts) {
  try {
    simulate_job_start(hosts);
    return 0;
  } catch (const Violation& error) {
    fmt::print("{}\n", error.what());
    return 1;
  }
}

int simulate(int argc, char** argv) {
  std::uint64_t seeds = 1, first = 1, job = 0;
  bool verbose = false;
  constexpr std::array<option, 5> options{{{"seeds", required_argument, nullptr, 's'},
                                           {"first", required_argument, nullptr, 'f'},
                                           {"job", required_argument, nullptr, 'j'},
                                           {"verbose", no_argument, nullptr, 'v'}}};
  bool understood = true;
  for (int key = 0; (key = getopt_long(argc, argv, "", options.data(), nullptr)) != -1;) {
    verbose |= key == 'v';
    understood &= key == 'v' || (key != '?' && parse(optarg, key == 's'   ? seeds
                                                             : key == 'j' ? job
                                                                          : first));
  }
  if (!understood || optind != argc) {
    fmt::print(stderr, "{}", usage);
    return 2;
  }

  if (job != 0) return start_job(job);

  // Each seed makes a key table, whose 8 MiB cost nothing only if they are mapped afresh.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 4 << 20);
  tell_seed_on_crash();
  Tally total;
  for (std::uint64_t seed = first; seed - first < seeds; ++seed) {
    try {
      play(seed, verbose, total);
    } catch (const std::exception& error) {
      fmt::print("seed {} fails: {}\nreplay it with: {} --first {} --verbose\n", seed, error.what(),
                 argv[0], seed);
      return 1;
    }
  }
  for (const auto& [what, count] : total) fmt::print("{:12} {}\n", count, what);
  for (const char* what : must_happen) {
    if (seeds < smallest_batch || total.contains(what)) continue;
    fmt::print("these seeds had no {}\n", what);
    return 1;
  }
  fmt::print("{} seeds from {} pass\n", seeds, first);
  return 0;
}

}  // namespace
}  // namespace verbena::sim

// Counting allocations finds a leak in the seed that caused it.
[[gnu::noinline]] void* operator new(std::size_t size) {
  void* memory = std::malloc(size);
  if (memory == nullptr) throw std::bad_alloc{};
  ++verbena::sim::live_allocations;
  return memory;
}

[[gnu::noinline]] void operator delete(void* memory) noexcept {
  verbena::sim::live_allocations -= memory != nullptr ? 1 : 0;
  std::free(memory);
}

void operator delete(void* memory, std::size_t /*size*/) noexcept { operator delete(memory); }

// NOLINTNEXTLINE(bugprone-exception-escape): only a failure to print is left uncaught
int main(int argc, char** argv) { return verbena::sim::simulate(argc, argv); }
