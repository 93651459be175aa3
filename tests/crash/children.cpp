#include "crash/children.h"

#include <dirent.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "support/checked_traffic.h"

namespace crash::children {
namespace {

using checked_traffic::require;

std::vector<std::string> names_in(const std::string& folder) {
  std::vector<std::string> names;
  DIR* listing = opendir(folder.c_str());
  require(listing != nullptr, "cannot list " + folder);
  while (const dirent* entry = readdir(listing))
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  closedir(listing);
  return names;
}

ino_t inode_of(const std::string& file) {
  struct stat status{};
  return stat(file.c_str(), &status) == 0 ? status.st_ino : 0;
}

void judge(pid_t child, int status) {
  require(status == 0, fmt::format("process {} ended with wait status {:#x}", child, status));
}

int send_and_wait(pid_t child, int signal, int options) {
  int status = 0;
  require(child > 0 && ::kill(child, signal) == 0 && waitpid(child, &status, options) == child,
          "a process has gone");
  return status;
}

}  // namespace

pid_t start(const std::function<void()>& body) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t parent = getpid(), child = fork();
  require(child >= 0, "fork");
  if (child != 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() == parent) body();
  _exit(1);
}

void kill(pid_t child) {
  if (const int status = send_and_wait(child, SIGKILL, 0); status != SIGKILL) judge(child, status);
}

void stop(pid_t child) {
  require(WIFSTOPPED(send_and_wait(child, SIGSTOP, WUNTRACED)), "a process ended by itself");
}

void resume(pid_t child) { ::kill(child, SIGCONT); }

bool check() {
  int status = 0;
  pid_t child = 0;
  while ((child = waitpid(-1, &status, WNOHANG)) > 0) judge(child, status);
  return child == 0;
}

pid_t watcher_in(const std::string& network) {
  for (const std::string& entry : names_in("/proc")) {
    pid_t id = 0, parent = 0, group = 0, session = 0;
    std::string name, state;
    std::ifstream{"/proc/" + entry + "/stat"} >> id >> name >> state >> parent >> group >> session;
    // The process that starts a watcher has the same name, but leads no session.
    if (name == "(verbena-watcher)" && parent == getpid() && session == id &&
        inode_of("/proc/" + entry + "/ns/net") == inode_of(network))
      return id;
  }
  return 0;
}

std::size_t descriptors_of(pid_t child) {
  return names_in(fmt::format("/proc/{}/fd", child)).size();
}

std::vector<std::string> shared_mappings_of(pid_t child) {
  std::ifstream maps{fmt::format("/proc/{}/maps", child)};
  std::vector<std::string> shared;
  for (std::string line; std::getline(maps, line);)
    if (line[line.find(' ') + 4] == 's') shared.push_back(line);
  return shared;
}

}  // namespace crash::children
