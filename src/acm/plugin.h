#pragma once

// Providers in shared libraries.

#include <map>

#include "acm/plugin_abi.h"
#include "acm/provider.h"

namespace verbena::acm {

struct Device;

/// What a plug-in gets for a port. The calls that it makes from its own threads use only this.
struct PluginPort : abi::Port {
  acm::Port& owner;
  std::vector<Gid> gids;
};

/// Loads plug-ins if the options name one. None is ever unloaded, since they start threads.
class Plugins {
 public:
  /// Plug-ins call back through C functions, so a process has one of these.
  explicit Plugins(Services& services);
  Plugins(const Plugins&) = delete;
  Plugins& operator=(const Plugins&) = delete;

  /// The core that those functions reach.
  static Services& services();

  /// Fails if the options assign a provider that does not exist.
  Result<void> load_assigned();

  /// `name` is what the plug-in calls itself.
  Result<std::unique_ptr<Provider>> make_provider(std::string_view name, Port& port);

 private:
  class Adapter;
  struct Loaded {
    const abi::Provider* provider;
    bool uses_verbs;
  };
  struct OpenDevice {
    /// Where there is no verbs device, these stand in for one and give its name.
    ibv_device named_device{};
    ibv_context named_context{.device = &named_device, .cmd_fd = -1, .async_fd = -1};
    abi::Device device{};
    void* context = nullptr;
    unsigned ports = 0;
  };

  static Result<Loaded> load(const char* file);
  Result<Loaded> find(std::string_view name);
  void load_folder();

  std::optional<std::vector<Loaded>> loaded_;
  std::map<std::pair<const abi::Provider*, const Device*>, OpenDevice> devices_;
};

}  // namespace verbena::acm
