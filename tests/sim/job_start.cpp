#include "sim/job_start.h"

#include <deque>

#include "sim/path_daemon.h"
#include "sim/run.h"

namespace verbena::sim {
namespace {

// Every rank of a host needs the paths to the same other hosts, and asks for one at a time.
constexpr std::size_t ranks_per_host = 8, peers_per_host = 32;
// The SA answers in order of arrival, and drops what would have to wait for over a second.
constexpr std::size_t answers_per_second = 50'000, longest_line = answers_per_second;
constexpr Duration answer_time = Duration{1s} / answers_per_second;

class Cluster {
 public:
  struct Figures {
    Duration wait;
    /// Queries count once here, however often they are sent.
    std::uint64_t queries, repeats, timeouts;
  };

  explicit Cluster(std::size_t size) {
    Random random{1};
    for (std::size_t i = 0; i < size; ++i) {
      administrator_.plug_in(gid_of(i), administrator_.new_lid(), now_);
      nodes_.emplace_back(*this, i, random.split());
    }
    administrator_.advance(now_);
    // The daemons have started at different times, so their checks are spread.
    for (Node& node : nodes_) {
      pass(sa::SubnetWatch::period / std::ssize(nodes_));
      node.daemon.follow(administrator_.lid, now_);
      reschedule(node);
    }
    pass(1s);
  }

  void pass(Duration time) {
    const Time end = now_ + time;
    while (deadline() <= end) tick();
    now_ = end;
  }

  /// All ranks start at the same instant.
  Figures start_job(bool uses_cache) {
    const Time start = now_;
    const Figures before = totals();
    uses_cache_ = uses_cache;
    waiting_ = nodes_.size() * ranks_per_host;
    for (Node& node : nodes_) {
      for (std::size_t rank = 0; rank < ranks_per_host; ++rank) look_up(node, rank, 0);
      reschedule(node);
    }
    while (waiting_ != 0) {
      require(now_ < start + 1h, "the job never starts");
      tick();
    }
    const Figures after = totals();
    return {now_ - start, after.queries - before.queries, after.repeats - before.repeats,
            after.timeouts - before.timeouts};
  }

 private:
  struct Node : Timed {
    Node(Cluster& cluster, std::size_t place, Random random)
        : index(place),
          daemon(gid_of(place), random, {},
                 [&cluster, place](Lid, const wire::Mad& mad) { cluster.enqueue(place, mad); }) {}
    std::size_t index;
    PathDaemon daemon;
  };

  static Gid gid_of(std::size_t index) { return wire::make_gid(0xfe80ULL << 48, Guid{index}); }

  /// A rank whose look-up fails asks again.
  void look_up(Node& node, std::size_t rank, std::size_t known) {
    if (known == peers_per_host) {
      --waiting_;
      return;
    }
    const std::size_t peer = (node.index + 1 + (rank + known) % peers_per_host) % nodes_.size();
    const sa::PathKey key{
        .destination = gid_of(peer), .source = gid_of(node.index), .pkey = default_pkey};
    const auto go_on = [=, this, &node](const wire::PathRecord* path) {
      require(path == nullptr || raw(path->dlid) == peer + 1, "a rank got the wrong path");
      timeouts_ += path == nullptr ? 1 : 0;
      look_up(node, rank, path == nullptr ? known : known + 1);
    };
    if (uses_cache_) {
      return node.daemon.resolve(key, now_, [go_on](const Result<sa::Answer>& answer, Time) {
        go_on(answer ? &answer->paths.front() : nullptr);
      });
    }
    sa::get_path(node.daemon.queue(), key.query(), now_, [go_on](const auto& records, Time) {
      go_on(records ? &records->list.front() : nullptr);
    });
  }

  Figures totals() {
    Figures sum{.timeouts = timeouts_};
    for (Node& node : nodes_) {
      sum.queries += node.daemon.queue().counters().path_queries;
      sum.repeats += node.daemon.queue().agent().counters().retries;
    }
    return sum;
  }

  void enqueue(std::size_t from, const wire::Mad& mad) {
    if (line_.empty()) next_answer_ = now_ + answer_time;
    if (line_.size() < longest_line) line_.emplace_back(from, mad);
  }
  void deliver(const Gid& to, Bytes mad) {
    Node& node = nodes_[raw(wire::guid_of(to))];
    node.daemon.receive(administrator_.lid, mad, now_);
    reschedule(node);
  }
  void reschedule(Node& node) {
    timers_.schedule(node, std::min(node.daemon.deadline(), node.daemon.next_check()));
  }
  Time deadline() const {
    return std::min(timers_.deadline(), line_.empty() ? never : next_answer_);
  }
  void tick() {
    now_ = std::max(now_, deadline());
    if (Node* node = timers_.pop_due(now_)) {
      node->daemon.advance(now_);
      return reschedule(*node);
    }
    const auto [from, mad] = line_.front();
    line_.pop_front();
    next_answer_ = now_ + answer_time;
    administrator_.receive(gid_of(from), mad, false);
  }

  Time now_{1s}, next_answer_;
  Administrator administrator_{
      [this](const Gid& to, const std::vector<std::uint8_t>& mad) { deliver(to, mad); }};
  std::deque<std::pair<std::size_t, wire::Mad>> line_;
  TimerQueue<Node> timers_;
  std::deque<Node> nodes_;
  bool uses_cache_ = false;
  std::size_t waiting_ = 0;
  std::uint64_t timeouts_ = 0;
};

}  // namespace

void simulate_job_start(std::size_t hosts) {
  require(hosts > peers_per_host && hosts < 0xc000, "a job has {} to 49,151 hosts",
          peers_per_host + 1);
  fmt::print("simulated: {} hosts, {} ranks on each, {} peer hosts, an SA that answers {}/s\n",
             hosts, ranks_per_host, peers_per_host, answers_per_second);
  constexpr const char* row = "{:12} {:>10} {:>13} {:>10} {:>10}\n";
  fmt::print(row, "", "wait", "path queries", "repeats", "timeouts");
  Cluster cluster{hosts};
  const auto start = [&](const char* name, bool uses_cache, std::size_t needed) {
    const auto [wait, queries, repeats, timeouts] = cluster.start_job(uses_cache);
    fmt::print(row, name, fmt::format("{:.1f} s", wait / 1.0s), queries, repeats, timeouts);
    require(queries >= needed && queries <= needed + timeouts, "{} queries were needed", needed);
    cluster.pass(1min);
  };
  start("no cache", false, hosts * ranks_per_host * peers_per_host);
  start("empty cache", true, hosts * peers_per_host);
  start("warm cache", true, 0);
}

}  // namespace verbena::sim
