#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/time.h"
#include "fault/traffic.h"

namespace verbena::fault {

enum class Action {
  drop,
  delay,
  duplicate,
  reorder,
  reject,
  fail_call,
  fail_work,
  /// Each connection, once it is `time` old.
  break_aged,
  /// Once, all connections that exist.
  break_all,
  port_down,
  remove_device,
};

/// Which of the things that match a rule it acts on. They are counted from 1.
struct Selection {
  std::uint64_t first = 1, last = UINT64_MAX, every = 1;
  std::optional<double> probability;
};

/// One fault, as one spec describes it.
struct Rule {
  std::string text;
  Action action{};
  Kinds kinds = 0;
  /// Both, if empty.
  std::optional<Direction> direction;
  Selection selection;
  /// It is in force from `after` the plan's start, and for `length`.
  Duration after{};
  std::optional<Duration> length;
  Duration time{};
  /// A reject reason, an error number or a completion status.
  int code = 0;
  std::string_view call;
};

}  // namespace verbena::fault
