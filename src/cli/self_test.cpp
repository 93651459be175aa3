#include "cli/self_test.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "base/random.h"
#include "base/settings.h"
#include "cli/libraries.h"

namespace verbena::cli {
namespace {

[[noreturn]] void become_self_test(const Variables& environment, std::vector<std::string> words) {
  for (const Variable& variable : environment)
    setenv(variable.name.c_str(), variable.value.c_str(), 1);
  for (const Setting unwanted : {Setting::network, Setting::fault, Setting::pcap})
    unsetenv(unwanted.name);
  setenv(Setting::node.name, fmt::format("doctor-{:x}", Random::from_system().next()).c_str(), 1);
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  execv(pointers[0], pointers.data());
  dprintf(STDOUT_FILENO, "cannot run %s: %s\n", pointers[0], std::strerror(errno));
  _exit(1);
}

}  // namespace

Result<std::string> run_self_test(const Variables& environment,
                                  const std::vector<net::LocalAddress>& addresses) {
  std::vector<std::string> words{TRY(library_folder()) + "/verbena-self-test"};
  for (const net::LocalAddress& address : addresses)
    if (!address.gid.is_link_local()) words.push_back(to_string(address.gid));

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("pipe");
  const Fd output{ends[0]};
  Fd input{ends[1]};
  // If SIGCHLD came to us ignored, the child's status would be thrown away.
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t child = fork();
  if (child < 0) return fail_errno("fork");
  if (child == 0) {
    dup2(input.get(), STDOUT_FILENO);
    become_self_test(environment, std::move(words));
  }
  input = {};

  int status = 0;
  waitpid(child, &status, 0);
  std::array<char, 512> buffer{};
  const std::string_view said{
      buffer.data(), static_cast<std::size_t>(
                         std::max<ssize_t>(read(output.get(), buffer.data(), buffer.size()), 0))};
  std::string line{said.substr(0, said.find('\n'))};
  if (status == 0) return line;
  if (!line.empty()) return fail(EIO, "{}", line);
  if (!WIFSIGNALED(status)) return fail(EIO, "it ended with status {}", WEXITSTATUS(status));
  return fail(
      EIO, "{}",
      WTERMSIG(status) == SIGALRM ? "it did not finish in time" : strsignal(WTERMSIG(status)));
}

}  // namespace verbena::cli
