#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "base/settings.h"
#include "capture/file.h"
#include "cli/commands.h"
#include "cli/launch.h"
#include "cli/libraries.h"
#include "cli/program_file.h"
#include "cli/terminal.h"
#include "node/watcher_line.h"

namespace verbena::cli {
namespace {

constexpr int status_cannot_execute = 126;
constexpr int status_not_found = 127;

int explain_failed_exec(const std::string& path, int error) {
  const auto interpreter = error == ENOENT ? interpreter_of(path) : std::nullopt;
  std::string why = std::strerror(error);
  if (interpreter && interpreter->ends_with('\r')) {
    why = "its first line ends in a carriage return; save it with Unix line endings";
  } else if (interpreter) {
    why = fmt::format("its interpreter, {}, is missing", *interpreter);
  }
  print_error(fmt::format("cannot run {}: {}", path, why));
  return error == ENOENT ? status_not_found : status_cannot_execute;
}

/// Opens the UDP port now and for as long as this process lives, whatever program it becomes. A
/// port that is taken is then reported first, and early peers get an answer.
Result<> hold_network_port(std::string_view exposed) {
  const auto interfaces = TRY(net::Interfaces::open(exposed));
  const Fd self{static_cast<int>(syscall(SYS_pidfd_open, getpid(), 0))};
  TRY(node::WatcherLine::attach(TRY(library_folder()),
                                {{.kind = node::Note::Kind::lease}, self.get()}, *interfaces));
  return {};
}

Result<int> run_program(const Arguments& arguments) {
  const Variables environment = TRY(launch_environment(arguments, Destination::here));
  const std::string& name = arguments.program[0];
  const auto path = find_program(name);
  if (!path) {
    print_error(fmt::format("cannot run \"{}\": {}", name,
                            name.contains('/') ? "no such file" : "no such program on the PATH"));
    return status_not_found;
  }
  if (const auto obstacle = obstacle_to_preloading(*path))
    print_warning(
        fmt::format("{} {}, so verbena's libraries cannot be loaded into it", *path, *obstacle));

  for (const Variable& variable : environment)
    if (setenv(variable.name.c_str(), variable.value.c_str(), 1) != 0) return fail_errno("setenv");
  if (const auto exposed = setting(Setting::network)) TRY(hold_network_port(*exposed));
  if (const auto capture = setting(Setting::pcap)) {
    // An inner run adds to the capture of the outer one.
    using Earlier = capture::File::Earlier;
    TRY(capture::File::open(std::string{*capture},
                            arguments.has("pcap") ? Earlier::replaced : Earlier::kept));
  }
  std::vector<char*> words(arguments.program.size() + 1);
  for (std::size_t i = 0; i < arguments.program.size(); ++i)
    words[i] = const_cast<char*>(arguments.program[i].c_str());
  execvp(path->c_str(), words.data());
  return explain_failed_exec(*path, errno);
}

}  // namespace

Command run_command() {
  return {
      .name = "run",
      .summary = "Run a program with verbena's RDMA stack",
      .description = {"Starts PROGRAM with verbena's librdmacm and libibverbs in place of the "
                      "system's. Its child processes get them too. Programs of one user reach each "
                      "other through shared memory, at any of this host's addresses.",
                      "PROGRAM takes the place of this command, so signals reach it directly and "
                      "the exit status is its own. Otherwise the status is 125 if verbena failed, "
                      "126 if PROGRAM cannot be run, and 127 if it was not found."},
      .options = launch_options(),
      .takes_program = true,
      .examples = {{"Look at the software device", "verbena run -- ibv_devinfo"},
                   {"Serve other hosts too", "verbena run --network eth0 -- rping -s"},
                   {"See why a connection fails", "verbena run --trace -- rping -c -a 127.0.0.1"},
                   {"Capture its packets", "verbena run --pcap rping.pcap -- rping -s"},
                   {"Lose one packet in a hundred", "verbena run --fault drop:data:1% -- rping -s"},
                   {"Run a test suite on a node of its own", "verbena run --node ci-7 -- ctest"}},
      .run = run_program,
  };
}

}  // namespace verbena::cli
