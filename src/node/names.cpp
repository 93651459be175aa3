#include "node/names.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <memory>

namespace verbena::node {
namespace {

std::string users_prefix() { return fmt::format("verbena/{}/", geteuid()); }

/// What follows the prefix, in each name that has it and is listened on.
std::vector<std::string> listened_on(const std::string& prefix) {
  std::vector<std::string> names;
  const auto close_file = [](FILE* file) { std::fclose(file); };
  const std::unique_ptr<FILE, decltype(close_file)> sockets{
      std::fopen("/proc/thread-self/net/unix", "re")};
  if (!sockets) return names;

  constexpr std::string_view listening_flag = " 00010000 ";
  const std::string marker = " @" + prefix;
  std::array<char, 256> buffer;
  while (std::fgets(buffer.data(), buffer.size(), sockets.get()) != nullptr) {
    const std::string_view line = buffer.data();
    const std::size_t name = line.find(marker);
    if (name == std::string_view::npos || line.find(listening_flag) > name) continue;
    const std::string_view rest = line.substr(name + marker.size());
    names.emplace_back(rest.substr(0, rest.find('\n')));
  }
  return names;
}

}  // namespace

Result<> check_node_name(std::string_view name) {
  constexpr std::size_t longest = 56;
  constexpr std::string_view allowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
  if (name.size() <= longest && name.find_first_not_of(allowed) == std::string_view::npos)
    return {};
  return fail_setup(EINVAL, "a node's name has up to {} letters, digits, '.', '_' and '-'",
                    longest);
}

std::vector<std::string> nodes_in_use() {
  std::vector<std::string> nodes;
  for (const std::string& name : listened_on(users_prefix())) {
    const std::string node = name.substr(0, name.find('/'));
    if (name.starts_with(node + "/control/") && std::ranges::count(nodes, node) == 0)
      nodes.push_back(node);
  }
  return nodes;
}

Names::Names(std::string_view node) : prefix_(fmt::format("{}{}/", users_prefix(), node)) {}

bool Names::has_watcher() const { return !listened_on(watcher()).empty(); }

std::string Names::member(std::uint64_t registry, Member member) const {
  return fmt::format("{}{:x}/{:x}", prefix_, registry, member.handle());
}

std::string Names::control(std::uint64_t tag) const {
  return fmt::format("{}control/{:x}", prefix_, tag);
}

std::vector<std::string> Names::controls_in_use() const {
  std::vector<std::string> controls;
  for (const std::string& name : listened_on(prefix_))
    if (name.starts_with("control/")) controls.push_back(prefix_ + name);
  return controls;
}

std::vector<std::uint64_t> Names::registries_in_use() const {
  std::vector<std::uint64_t> registries;
  for (const std::string& name : listened_on(prefix_)) {
    std::uint64_t registry = 0;
    const auto [rest, error] =
        std::from_chars(name.data(), name.data() + name.size(), registry, 16);
    if (*rest == '/' && std::ranges::count(registries, registry) == 0)
      registries.push_back(registry);
  }
  return registries;
}

}  // namespace verbena::node
