#pragma once

// What `verbena acm` and `verbena resolve` share.

#include "cli/command.h"
#include "paths/files.h"

namespace verbena::cli {

inline Option run_dir_option() {
  return {.name = "run-dir",
          .value = "DIR",
          .help =
              "The folder of the daemon's socket and shared table. The default is "
              "$VERBENA_ACM_DIR, or /run.",
          .completes = Completes::folder};
}

inline paths::Files daemon_files(const Arguments& arguments) {
  return {.folder = arguments.get("run-dir").value_or(paths::Files::from_environment().folder),
          .for_tool = true};
}

}  // namespace verbena::cli
