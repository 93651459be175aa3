#include "ibverbs/sysfs/view.h"

#include <endian.h>
#include <infiniband/verbs.h>
#include <net/if.h>
#include <sys/eventfd.h>

#include <array>
#include <cstring>
#include <functional>
#include <map>
#include <memory>

#include "base/fd.h"
#include "base/settings.h"
#include "engine/identity.h"
#include "net/interfaces.h"

namespace verbena::ibverbs::sysfs {
namespace {

constexpr int first_spare_descriptor = 32;

struct Node {
  Kind kind = Kind::folder;
  /// A file without it cannot be read, like the attributes of a free GID entry.
  std::optional<std::string> text;
};
using Tree = std::map<std::string, Node, std::less<>>;

bool may_be_in_view(const char* path) {
  return path != nullptr && path[0] == '/' &&
         (std::string_view{path}.starts_with("/sys/class/infiniband") ||
          std::string_view{path}.starts_with("/dev/infiniband"));
}

std::string normalised(std::string_view path) {
  std::string clean;
  for (std::size_t start = 0, end = 0; start < path.size(); start = end + 1) {
    end = std::min(path.find('/', start), path.size());
    const std::string_view part = path.substr(start, end - start);
    if (part == "..") {
      clean.erase(std::min(clean.rfind('/'), clean.size()));
    } else if (!part.empty() && part != ".") {
      clean.append("/").append(part);
    }
  }
  return clean;
}

std::string hex_groups(const void* bytes, std::size_t size) {
  std::string text;
  for (std::size_t i = 0; i < size; ++i) {
    text += fmt::format("{}{:02x}", i != 0 && i % 2 == 0 ? ":" : "",
                        static_cast<const std::uint8_t*>(bytes)[i]);
  }
  return text;
}

void add(Tree& tree, std::string path, Node node) {
  tree[path] = std::move(node);
  while (!path.ends_with("/infiniband") && !path.ends_with("/infiniband_verbs")) {
    path.erase(path.rfind('/'));
    if (!tree.emplace(path, Node{}).second) break;
  }
}

void add_files(Tree& tree, const std::string& folder,
               std::initializer_list<std::pair<std::string, std::optional<std::string>>> files) {
  for (const auto& [name, text] : files)
    add(tree, fmt::format("{}/{}", folder, name), {Kind::file, text});
}

/// Without a context, only the names are right.
void add_port(Tree& tree, const std::string& device, ibv_context* context) {
  const std::string folder = device + "/ports/1";
  ibv_port_attr port{.gid_tbl_len = net::gid_table_size};
  if (context != nullptr) ibv_query_port(context, 1, &port);
  add(tree, device + "/device/net", {});
  bool has_net = false;
  const bool active = port.state == IBV_PORT_ACTIVE;
  add_files(tree, folder,
            {{"state", active ? "4: ACTIVE" : "1: DOWN"},
             {"phys_state", active ? "5: LinkUp" : "3: Disabled"},
             {"link_layer", "Ethernet"},
             {"rate", "100 Gb/sec (4X EDR)"},
             {"cap_mask", fmt::format("{:#010x}", port.port_cap_flags)},
             {"lid", "0x0"},
             {"lid_mask_count", "0"},
             {"sm_lid", "0x0"},
             {"sm_sl", "0"},
             {"pkeys/0", "0xffff"}});
  for (int index = 0; index < port.gid_tbl_len; ++index) {
    ibv_gid_entry entry{};
    std::array<char, IF_NAMESIZE> name{};
    const bool used = context != nullptr && ibv_query_gid_ex(context, 1, index, &entry, 0) == 0 &&
                      if_indextoname(entry.ndev_ifindex, name.data()) != nullptr;
    const auto if_used = [used](const char* text) {
      return used ? std::optional<std::string>{text} : std::nullopt;
    };
    add_files(tree, folder,
              {{fmt::format("gids/{}", index), hex_groups(&entry.gid, sizeof entry.gid)},
               {fmt::format("gid_attrs/types/{}", index), if_used("RoCE v2")},
               {fmt::format("gid_attrs/ndevs/{}", index), if_used(name.data())}});
    // An adapter has one network device. Ours is that of the first GID.
    if (used && !std::exchange(has_net, true)) {
      add(tree, fmt::format("{}/device/net/{}", device, name.data()), {});
    }
  }
}

using OpenDevice = std::unique_ptr<ibv_context, decltype(&ibv_close_device)>;

// The engine keeps its descriptors, and a shell that only reads a file would reuse 3 to 9.
OpenDevice open_out_of_the_way(ibv_device* device) {
  std::vector<Fd> placeholders;
  for (Fd next; (next = Fd{eventfd(0, EFD_CLOEXEC)}) && next.get() < first_spare_descriptor;)
    placeholders.push_back(std::move(next));
  return {ibv_open_device(device), ibv_close_device};
}

/// Values take a running engine, which a program that only looks for a device can do without.
enum class Depth { names, values };

Depth depth_to_list(std::string_view path) {
  return path.contains("/device/net") ? Depth::values : Depth::names;
}

// Made anew from the public verbs each time, so it is never stale and never disagrees with them.
Tree make_tree(Depth depth) {
  Tree tree;
  const std::unique_ptr<ibv_device*, decltype(&ibv_free_device_list)> devices{
      ibv_get_device_list(nullptr), ibv_free_device_list};
  if (devices == nullptr || *devices == nullptr) return tree;
  OpenDevice context{nullptr, ibv_close_device};
  ibv_device_attr attributes{};
  if (depth == Depth::values) {
    context = open_out_of_the_way(*devices);
    if (context == nullptr || ibv_query_device(context.get(), &attributes) != 0) return tree;
  }

  const ibv_device& device = **devices;
  add_files(
      tree, device.ibdev_path,
      {{"node_type", "1: CA"},
       {"node_desc", "Verbena software RDMA"},
       {"node_guid", hex_groups(&attributes.node_guid, sizeof attributes.node_guid)},
       {"sys_image_guid", hex_groups(&attributes.sys_image_guid, sizeof attributes.node_guid)},
       {"fw_ver", attributes.fw_ver},
       {"device/numa_node", "-1"}});
  add_files(tree, device.dev_path, {{"ibdev", device.name}, {"abi_version", "1"}});
  add_files(tree, "/sys/class/infiniband_verbs", {{"abi_version", "6"}});
  add(tree, fmt::format("/dev/infiniband/{}", device.dev_name), {Kind::device});
  add(tree, "/dev/infiniband/rdma_cm", {Kind::device});
  add_port(tree, device.ibdev_path, context.get());
  return tree;
}

std::optional<Node> node_at(const char* path, Depth depth) {
  const int saved = errno;
  const Tree tree = make_tree(depth);
  errno = saved;
  const auto found = tree.find(normalised(path));
  return found != tree.end() ? std::optional{found->second} : std::nullopt;
}

}  // namespace

std::optional<Kind> kind_of(const char* path) {
  if (!may_be_in_view(path)) return std::nullopt;
  const std::string clean = normalised(path);
  // A simulated subnet brings a view of its own, which lacks only the verbs device.
  if (setting(Setting::device) == "ib") {
    if (clean != fmt::format("/dev/infiniband/{}", engine::device_name())) return std::nullopt;
    return Kind::device;
  }
  // What belongs to other devices is not worth a tree.
  const bool ours = clean.contains("/verbena") || clean.ends_with("infiniband") ||
                    clean.ends_with("infiniband_verbs") || clean.ends_with("_verbs/abi_version") ||
                    clean == "/dev/infiniband/rdma_cm";
  const std::optional<Node> node = ours ? node_at(path, depth_to_list(clean)) : std::nullopt;
  return node ? std::optional{node->kind} : std::nullopt;
}

Result<std::string> read(const char* file) {
  const std::optional<Node> node = node_at(file, Depth::values);
  if (!node || !node->text) return fail(EINVAL);
  return *node->text + "\n";
}

std::vector<Entry> list(const char* folder) {
  std::vector<Entry> entries{{".", Kind::folder}, {"..", Kind::folder}};
  const std::string prefix = normalised(folder) + "/";
  for (const auto& [path, node] : make_tree(depth_to_list(prefix))) {
    if (path.starts_with(prefix) && path.find('/', prefix.size()) == std::string::npos) {
      entries.push_back({path.substr(prefix.size()), node.kind});
    }
  }
  return entries;
}

}  // namespace verbena::ibverbs::sysfs
