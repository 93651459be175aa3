// verbena-acm, the program that `verbena acm` runs. It takes ibacm's own flags.

#include <fcntl.h>
#include <getopt.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "acm/core.h"
#include "acm/log.h"
#include "acm/sockets.h"
#include "base/clock.h"
#include "base/printable.h"

namespace verbena::acm {
namespace {

struct Arguments {
  std::optional<std::string> option_file, address_file;
  paths::Files files = paths::Files::from_environment();
  bool background = true, systemd = false, check = false;
};

Result<Arguments> parse_arguments(int argc, char** argv) {
  const std::array<option, 4> long_options{{{"systemd", no_argument, nullptr, 's'},
                                            {"run-dir", required_argument, nullptr, 'r'},
                                            {"check", no_argument, nullptr, 'c'}}};
  Arguments arguments;
  for (int flag = 0;
       (flag = getopt_long(argc, argv, ":DPA:O:", long_options.data(), nullptr)) != -1;) {
    switch (flag) {
      case 'D': break;
      case 'P': arguments.background = false; break;
      case 'A': arguments.address_file = optarg; break;
      case 'O': arguments.option_file = optarg; break;
      case 's': arguments.systemd = true; break;
      case 'r': arguments.files.folder = optarg; break;
      case 'c': arguments.check = true; break;
      case ':': return fail(EINVAL, "{} needs a value", argv[optind - 1]);
      default: return fail(EINVAL, "unknown option {}; see `verbena acm --help`", argv[optind - 1]);
    }
  }
  if (optind < argc)
    return fail(EINVAL, "unexpected argument '{}'; see `verbena acm --help`", argv[optind]);
  return arguments;
}

void tell_terminal(const std::string& text) {
  std::fprintf(stderr, "verbena acm: %s\n", printable(text).c_str());
}

/// For what the terminal has been told.
void add_to_log(const std::string& problem) {
  if (!log_is_stderr()) log(Level::notice, "{}", problem);
}

/// Returns in the child, with a pipe on which it says that it is ready. The parent exits then, so
/// whoever starts the daemon sees why it failed, and can use it at once if it did not.
Result<Fd> fork_into_background() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("pipe");
  const Fd reader{ends[0]};
  Fd writer{ends[1]};
  const pid_t child = fork();
  if (child < 0) return fail_errno("fork");
  if (child == 0) {
    setsid();
    return writer;
  }
  writer = {};
  char ready = 0;
  _exit(read(reader.get(), &ready, 1) == 1 ? 0 : 1);
}

void leave_terminal(const Fd& parent) {
  const Fd nothing{open("/dev/null", O_RDWR | O_CLOEXEC)};
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(nothing.get(), fd);
  if (write(parent.get(), "", 1) != 1) log(Level::detail, "the starting process has gone");
}

/// The lock is the one that ibacm takes, so the two never run at once.
Result<Fd> take_lock(const Configuration& configuration, const paths::Files& files) {
  const Options& options = configuration.options;
  const bool is_named = !options.lock_file.empty();
  const std::string file = is_named ? options.lock_file : files.lock_file();
  const std::string place =
      is_named ? at_line(configuration.option_file, options.lock_file_line, "lock_file: ") : "";
  Fd fd{open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0640)};
  if (!fd) {
    return fail(errno, "{}{}: {}. Run as root, or {}name a folder of your own with --run-dir",
                place, file, std::strerror(errno), is_named ? "remove this line and " : "");
  }
  // A daemon that was just told to stop takes half a second at most to leave the SA.
  const Time limit = now() + 1s;
  while (lockf(fd.get(), F_TLOCK, 0) != 0) {
    if (now() >= limit) return fail(EBUSY, "{}another verbena acm or ibacm holds {}", place, file);
    std::this_thread::sleep_for(10ms);
  }
  if (ftruncate(fd.get(), 0) != 0 || dprintf(fd.get(), "%d\n", getpid()) < 0)
    return fail_errno(file);
  return fd;
}

/// Called before any thread starts, so that all have the signals blocked.
Result<Fd> catch_termination() {
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals{};
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return Fd::from(signalfd(-1, &signals, SFD_CLOEXEC), "signalfd");
}

void allow_many_clients() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

/// It is never destroyed, since a plug-in's threads may call in until the process ends.
Core& make_core(const Configuration& configuration, const Complain& complain) {
  static EventLoop& loop = *new EventLoop;
  static Core& core = *new Core{loop, configuration, complain};
  return core;
}

Result<void> serve(const Arguments& arguments, const Configuration& configuration,
                   const std::vector<std::string>& problems) {
  const Options& options = configuration.options;
  Fd parent;
  if (arguments.background && !arguments.systemd) parent = TRY(fork_into_background());
  const Fd lock = TRY(take_lock(configuration, arguments.files));
  Sockets sockets;
  if (arguments.systemd) TRY(sockets.inherit());
  if (const auto opened = open_log(options.log_file, options.log_level); !opened) {
    tell_terminal("logging to standard error: " + opened.error().why);
  }
  std::ranges::for_each(problems, add_to_log);
  const Fd signals = TRY(catch_termination());
  allow_many_clients();

  Core& core = make_core(configuration, [](const std::string& problem) {
    tell_terminal(problem);
    add_to_log(problem);
  });
  const Result<void> opened = core.open_ports(arguments.files).and_then([&] {
    return sockets.open(options, arguments.files);
  });
  if (opened) {
    core.serve(std::move(sockets.clients), std::move(sockets.kernel));
    log(Level::notice, "verbena acm {} is ready in {}", VERBENA_VERSION, arguments.files.folder);
    if (arguments.systemd) sd_notify(0, "READY=1");
    if (parent) leave_terminal(parent);

    bool stopping = false;
    const EventLoop::Watch watch{core.loop(), signals.get(),
                                 [&](std::uint32_t) { stopping = true; }};
    while (!stopping) core.run_once();
  }
  core.stop();
  return opened;
}

Result<int> run(int argc, char** argv) {
  const Arguments arguments = TRY(parse_arguments(argc, argv));

  std::vector<std::string> problems;
  const Complain complain = [&](const std::string& problem) {
    tell_terminal(problem);
    problems.push_back(problem);
  };
  static Configuration& configuration = *new Configuration;
  configuration = TRY(Configuration::read(arguments.option_file, arguments.address_file, complain));
  if (arguments.check) {
    TRY(make_core(configuration, complain).check());
    return problems.empty() ? 0 : 1;
  }
  TRY(serve(arguments, configuration, problems));
  return 0;
}

}  // namespace
}  // namespace verbena::acm

int main(int argc, char** argv) try {
  const auto status = verbena::acm::run(argc, argv);
  if (!status) verbena::acm::tell_terminal(status.error().why);
  return status.value_or(1);
} catch (const std::exception& error) {
  std::fprintf(stderr, "verbena acm: %s\n", error.what());
  return 1;
}
