#include "report/summary.h"

#include <fmt/core.h>

#include "report/words.h"

namespace verbena::report {
namespace {

Duration to_three_figures(Duration time) {
  const std::int64_t exact = std::max<std::int64_t>(time.count(), 0);
  std::int64_t unit = 1;
  while (exact / unit >= 1000) unit *= 10;
  return Duration{(exact + unit / 2) / unit * unit};
}

}  // namespace

void Summary::add(const Verdict& verdict) {
  ++connections_;
  ++by_outcome_[raw(verdict.outcome)];
  ++by_health_[raw(verdict.health)];
  if (!verdict.setup_time) return;
  ++set_up_;
  ++setup_times_[to_three_figures(*verdict.setup_time)];
}

std::string Summary::outcomes() const {
  std::string text = counted(connections_, "connection");
  const char* separator = ": ";
  for (std::size_t i = 0; i < outcome_count; ++i) {
    if (by_outcome_[i] == 0) continue;
    text += fmt::format("{}{} {}", std::exchange(separator, ", "), grouped(by_outcome_[i]),
                        name(static_cast<Outcome>(i)));
  }
  return text;
}

Duration Summary::percentile(unsigned percent) const {
  std::uint64_t seen = 0;
  for (const auto& [time, count] : setup_times_) {
    seen += count;
    if (seen * 100 >= set_up_ * percent) return time;
  }
  return {};
}

std::string Summary::setup_time() const {
  if (set_up_ <= 1) return set_up_ == 0 ? "" : in_words(percentile(100));
  return fmt::format("fastest {}, median {}, 99th percentile {}, slowest {}",
                     in_words(percentile(0)), in_words(percentile(50)), in_words(percentile(99)),
                     in_words(percentile(100)));
}

std::string in_words(const Census& census) {
  return fmt::format("{}, {} of them RoCEv2, over {}", counted(census.frames, "frame"),
                     grouped(census.roce_packets), in_words(census.length));
}

std::vector<std::string> caveats(const Census& census, bool ends_abruptly,
                                 std::string_view read_error) {
  std::vector<std::string> notes;
  const bool was_read = read_error.empty() && !(ends_abruptly && census.frames == 0);
  if (census.roce_packets == 0 && was_read)
    notes.emplace_back(
        "nothing here is for UDP port 4791. An adapter's RDMA traffic bypasses its network "
        "interface: capture on the RDMA device, as in `tcpdump -i mlx5_0`, or on a mirror port");
  if (census.cut_packets > 0)
    notes.push_back(
        fmt::format("the capture cut {} too short to read; capture with `-s 400` or more",
                    counted(census.cut_packets, "packet")));
  if (census.cut_messages > 0)
    notes.push_back(fmt::format(
        "the capture cut the end off {}, so ports, QPs and private data may be missing; capture "
        "with `-s 400` or more",
        counted(census.cut_messages, "CM message")));
  if (census.congestion_notices > 0)
    notes.push_back(
        fmt::format("the network was congested: {}",
                    counted(census.congestion_notices, "congestion notification packet")));
  if (census.crowded_out > 0)
    notes.push_back(fmt::format(
        "too many connections were open at once, so {} had to be reported before they ended",
        grouped(census.crowded_out)));
  if (ends_abruptly) notes.emplace_back("the file ends in the middle of a frame");
  if (!read_error.empty())
    notes.push_back(fmt::format("reading stopped after frame {}: {}", census.frames, read_error));
  return notes;
}

}  // namespace verbena::report
