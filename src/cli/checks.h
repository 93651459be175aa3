#pragma once

// What `verbena doctor` looks at.

#include "cli/command.h"

namespace verbena::cli {

struct Finding {
  /// A note limits something that these options do not need.
  enum class Grade { ok, note, problem };

  std::string subject;
  Grade grade = Grade::ok;
  std::string text;
  /// Empty if there is nothing to do.
  std::string fix;
  std::vector<std::string> details;
};

/// For a `verbena run` with these options.
std::vector<Finding> examine_host(const Arguments& arguments);

}  // namespace verbena::cli
