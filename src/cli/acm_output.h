#pragma once

// The path daemon's answers, as `verbena acm stats` and `verbena resolve` print them.

#include "paths/client.h"

namespace verbena::cli {

std::string statistics_as_text(const paths::Statistics& statistics);
std::string statistics_as_json(const paths::Statistics& statistics);
std::string statistics_for_prometheus(const paths::Statistics& statistics);

struct Resolved {
  /// As the user wrote it.
  std::string destination;
  Result<sa::Answer> answer;
};

/// The answer must be a success.
std::string resolved_as_text(const Resolved& resolved);
std::string resolved_as_json(const std::vector<Resolved>& all);

}  // namespace verbena::cli
