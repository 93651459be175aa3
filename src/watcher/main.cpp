// verbena-watcher. The process that is started returns once the watcher listens; the watcher itself
// is its detached child.

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "base/trace.h"
#include "node/socket.h"
#include "watcher/watcher.h"

namespace verbena::watcher {
namespace {

/// Keeps nothing of the program that started us: a pipe held here would never see its end.
Result<> detach() {
  if (setsid() < 0 || chdir("/") < 0) return fail_errno("detaching");
  const int nowhere = open("/dev/null", O_RDWR);
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere, standard);
  if (nowhere > STDERR_FILENO) close(nowhere);
  // A service manager signals all its processes at once, and we must outlive the others.
  for (const int request_to_end : {SIGHUP, SIGINT, SIGTERM}) std::signal(request_to_end, SIG_IGN);
  // Each member takes a descriptor for every address.
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  return {};
}

Result<> run() {
  closefrom(STDERR_FILENO + 1);
  // The program may have closed a standard descriptor, and `detach` would replace what took it.
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    if (fcntl(standard, F_GETFD) < 0) open("/dev/null", O_RDWR);
  Result<Fd> listener = node::listen_at(node::watcher_socket_name());
  if (!listener && listener.error().code == EADDRINUSE) return {};
  Fd line = TRY(listener);
  const pid_t child = fork();
  if (child != 0) return child > 0 ? Result<>{} : fail_errno("fork");

  TRY(detach());
  const auto node = TRY(node::Node::join());
  const auto reactor = TRY(engine::Reactor::create());
  Watcher watcher{std::move(line), *node, *reactor};
  TRY(watcher.start());
  TRY(reactor->start());
  for (;;) pause();
}

}  // namespace
}  // namespace verbena::watcher

int main() try {
  const verbena::Result<> result = verbena::watcher::run();
  if (!result) verbena::trace::tell_user(result.error().why);
  return result ? 0 : 1;
} catch (const std::exception&) {
  return 1;
}
