// crash_test FAULTS SEED host ADDRESS
//            FAULTS SEED network ADDRESS NAMESPACE ADDRESS NAMESPACE
//            FAULTS SEED subnet RESET-COMMAND DAEMON...
//
// Kills and stops workers, their watchers or their path daemon at random moments, under traffic.
// The seed chooses the faults; the scheduler still chooses what each one interrupts.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <map>
#include <random>

#include "crash/board.h"
#include "crash/children.h"
#include "support/checked_traffic.h"

namespace crash {
namespace {

using checked_traffic::require;
using checked_traffic::say;
using namespace std::chrono_literals;

struct Setup {
  std::vector<Place> places;
  /// The daemon's command, and one that tells the simulator of its death.
  char** daemon = nullptr;
  const char* reset = nullptr;
};

struct Victim {
  enum Kind { worker, watcher, daemon } kind;
  /// Of the worker, or of one that the watcher serves.
  unsigned index = 0;
};

class Conductor {
 public:
  Conductor(Setup setup, unsigned seed) : setup_(std::move(setup)), random_(seed) {}

  unsigned faults() const { return faults_; }

  /// One life of the node, from nothing to nothing. Worker 0 is killed only at the end, so that
  /// whatever the others' deaths leak builds up in it.
  void run_until(unsigned faults) {
    disturb();
    if (setup_.daemon) start_daemon();
    if (setup_.daemon) await("the daemon is ready", daemon_is_ready);
    for (unsigned index = 0; index < setup_.places.size(); ++index) start_worker(index);
    settle();
    const std::size_t descriptors = children::descriptors_of(workers_[0]);
    const std::size_t mappings = children::shared_mappings_of(workers_[0]).size();
    while (faults_ < faults) round();

    // Some things are made at first need, and kept: two descriptors for direct access to each peer,
    // both ends of a link to itself, and a mapping of the path table.
    await("worker 0 has only the descriptors that it began with", [&] {
      return children::descriptors_of(workers_[0]) <= descriptors + 2 * setup_.places.size();
    });
    await("worker 0 has only the shared memory that it began with",
          [&] { return children::shared_mappings_of(workers_[0]).size() <= mappings + 3; });
    stir();
    for (Board::Worker& worker : board_.workers) ++worker.life;
    for (unsigned index = 0; index < setup_.places.size(); ++index) children::kill(workers_[index]);
    if (setup_.daemon) ::kill(daemon_, SIGTERM);
    await("no process is left", [] { return !children::check(); });
  }

  void report() const {
    for (const auto& [fault, count] : tally_) say("{:8} times {}", count, fault);
    say("{:8} connections, of which the faults cut {} ends", board_.connections.load(),
        board_.cut_connections.load());
    say("{:8} checked operations", board_.steps.load());
    say("{:8} ms was the longest wait, until {}", longest_wait_ / 1ms, slowest_);
  }

 private:
  unsigned below(unsigned limit) { return random_() % limit; }
  bool one_in(unsigned count) { return below(count) == 0; }

  Victim choose(unsigned first_worker) {
    const unsigned index = first_worker + below(setup_.places.size() - first_worker);
    if (setup_.daemon && !one_in(3)) return {Victim::daemon};
    if (!setup_.places[0].network.empty() && one_in(2)) return {Victim::watcher, index};
    return {Victim::worker, index};
  }

  void round() {
    stir();
    if (one_in(2)) {
      kill_and_replace(choose(1));
    } else {
      const Victim stopped = choose(0), killed = choose(1);
      while_stopped(stopped, [&] {
        if (!one_in(3) || process_of(killed) == process_of(stopped)) return;
        stir();
        kill_and_replace(killed);
        if (killed.kind == Victim::worker && stopped.kind == Victim::worker) ask();
      });
    }
    settle();
  }

  void kill_and_replace(Victim victim) {
    for (bool again = true; again;) {
      note("killed", victim);
      if (victim.kind != Victim::worker) disturb();
      if (victim.kind == Victim::worker) ++board_.workers[victim.index].life;
      children::kill(process_of(victim));
      if (victim.kind == Victim::worker) start_worker(victim.index);
      if (victim.kind == Victim::daemon) start_daemon();
      // Some faults strike during start-up. A stopped worker keeps a new watcher from settling.
      again = one_in(5) && (victim.kind != Victim::watcher || !anything_stopped_);
      if (again) usleep(below(victim.kind == Victim::daemon ? 20'000 : 3000));
    }
    if (victim.kind == Victim::worker && !anything_stopped_ && one_in(5)) {
      usleep(below(3000));
      while_stopped(victim, [] {});
    }
  }

  void while_stopped(Victim victim, const std::function<void()>& meanwhile) {
    note("stopped", victim);
    const pid_t process = process_of(victim);
    children::stop(process);
    anything_stopped_ = true;
    if (victim.kind == Victim::worker) {
      disturb();
      question_.stopped = 1U << victim.index;
      board_.workers[victim.index].was_stopped = true;
    } else {
      question_.connect = false;
    }
    ask();
    meanwhile();
    question_ = {question_.number};
    anything_stopped_ = false;
    children::resume(process);
  }

  pid_t process_of(Victim victim) {
    if (victim.kind == Victim::worker) return workers_[victim.index];
    if (victim.kind == Victim::daemon) return daemon_;
    pid_t watcher = 0;
    await("there is a watcher",
          [&] { return (watcher = children::watcher_in(setup_.places[victim.index].network)); });
    return watcher;
  }

  void start_worker(unsigned index) {
    workers_[index] = children::start([&] { work(board_, setup_.places, index); });
  }

  // NOLINTBEGIN(bugprone-command-processor)
  static bool daemon_is_ready() { return std::system("verbena resolve h3 >/dev/null 2>&1") == 0; }

  void start_daemon() {
    if (daemon_ != 0) require(std::system(setup_.reset) == 0, setup_.reset);
    daemon_ = children::start([&] { execvp(setup_.daemon[0], setup_.daemon); });
  }
  // NOLINTEND(bugprone-command-processor)

  void pose(bool keep_busy) {
    ++question_.number;
    question_.keep_busy = keep_busy;
    board_.question = question_;
  }

  /// Returns at a random moment of full traffic.
  void stir() {
    pose(true);
    const std::uint64_t enough = board_.steps + 1 + below(200);
    await("traffic flows", [&] { return board_.steps >= enough; });
  }

  void ask() {
    pose(false);
    await("every worker is well", [&] {
      for (unsigned index = 0; index < setup_.places.size(); ++index) {
        const bool stopped = (question_.stopped >> index & 1) != 0;
        if (!stopped && board_.workers[index].answered != question_.number) return false;
      }
      return true;
    });
  }

  void disturb() { board_.disturbance |= 1; }

  void settle() {
    ask();
    board_.disturbance += board_.disturbance % 2;
    recent_.clear();
  }

  void await(const char* what, const std::function<bool()>& holds) {
    const auto start = std::chrono::steady_clock::now();
    for (auto waited = 0ns; !holds(); waited = std::chrono::steady_clock::now() - start) {
      children::check();
      if (waited > longest_wait_) {
        longest_wait_ = waited;
        slowest_ = fmt::format("{}{}", what, recent_);
      }
      if (waited > 30s) give_up(what);
      usleep(waited < 5ms ? 100 : 1000);
    }
  }

  void give_up(const char* what) {
    for (const std::string& line : children::shared_mappings_of(workers_[0])) say("{}", line);
    question_.explain = true;
    pose(false);
    sleep(1);
    require(false, fmt::format("waited 30 s until {}{}, at fault {}", what, recent_, faults_));
  }

  void note(const char* action, Victim victim) {
    const std::string name = std::array{"a worker", "a watcher", "the daemon"}[victim.kind];
    ++faults_;
    ++tally_[name + " was " + action];
    recent_ += fmt::format("; {} {} ({})", action, name, victim.index);
  }

  Setup setup_;
  std::mt19937 random_;
  Board& board_ =
      *new (mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
          Board{};
  std::array<pid_t, most_workers> workers_{};
  pid_t daemon_ = 0;
  Question question_;
  bool anything_stopped_ = false;
  unsigned faults_ = 0;
  std::map<std::string, unsigned> tally_;
  std::string recent_, slowest_;
  std::chrono::nanoseconds longest_wait_{};
};

Setup read_setup(std::span<char*> words) {
  const std::string_view kind = words[0];
  if (kind == "host" && words.size() == 2) return {{3, {words[1]}}};
  if (kind == "network" && words.size() == 5) {
    const Place a{words[1], words[2]}, b{words[3], words[4]};
    return {{a, b, a, b}};
  }
  require(kind == "subnet" && words.size() > 2, "usage");
  return {{{"192.0.2.3", "", "h3"}, {"192.0.2.4", "", "h4"}, {"192.0.2.5", "", "h5"}},
          &words[2],
          words[1]};
}

}  // namespace
}  // namespace crash

int main(int argc, char** argv) {
  checked_traffic::require(argc > 3, "usage");
  const unsigned faults = std::strtoul(argv[1], nullptr, 10);
  crash::Conductor conductor{crash::read_setup({argv + 3, argv + argc}),
                             static_cast<unsigned>(std::strtoul(argv[2], nullptr, 10))};
  constexpr unsigned faults_in_one_life = 500;
  while (conductor.faults() < faults)
    conductor.run_until(std::min(faults, conductor.faults() + faults_in_one_life));
  conductor.report();
}
