#include "acm/plugin.h"

#include <dlfcn.h>
#include <glob.h>

#include "acm/log.h"
#include "acm/port.h"

namespace verbena::acm {
namespace {

Services* plugin_services = nullptr;

}  // namespace

Result<Plugins::Loaded> Plugins::load(const char* file) {
  void* library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return fail(ENOEXEC, "{}", dlerror());
  using Query = int (*)(abi::Provider**, std::uint32_t*);
  const auto query = reinterpret_cast<Query>(dlsym(library, "provider_query"));
  abi::Provider* provider = nullptr;
  std::uint32_t version = 0;
  if (query == nullptr || query(&provider, &version) != 0 || provider == nullptr) {
    return fail(ENOEXEC, "{} offers no provider", file);
  }
  if (version != abi::version || provider->size != sizeof *provider) {
    return fail(ENOEXEC, "{} has version {} of the interface, not {}", file, version, abi::version);
  }
  return Loaded{provider, dlsym(library, "ibv_open_device") != nullptr};
}

/// Presents one port of a plug-in as a Provider.
class Plugins::Adapter final : public Provider {
 public:
  Adapter(const abi::Provider& plugin, OpenDevice& device, Port& port)
      : plugin_(plugin),
        device_(device),
        port_{{&device.device, static_cast<std::uint8_t>(port.number())},
              port,
              port.attributes().gids} {}

  Result<void> open() {
    if (device_.ports == 0 && plugin_.open_device(&device_.device, &device_.context) != 0) {
      return fail(EIO, "the provider {} cannot open the device", name());
    }
    ++device_.ports;
    holds_device_ = true;
    if (plugin_.open_port(&port_, device_.context, &port_context_) != 0) {
      return fail(EIO, "the provider {} cannot open the port", name());
    }
    holds_port_ = true;
    return {};
  }

  ~Adapter() override {
    for (auto& [local, address] : addresses_) plugin_.remove_address(address.context);
    for (auto& [core, endpoint] : endpoints_) plugin_.close_endpoint(endpoint.context);
    if (holds_port_) plugin_.close_port(port_context_);
    if (holds_device_ && --device_.ports == 0) plugin_.close_device(device_.context);
  }

  std::string_view name() const override { return plugin_.name; }

  void add_address(Endpoint& endpoint, const LocalAddress& local) override {
    // As in the stock core, a partition is opened with its first address.
    const auto [place, is_new] =
        endpoints_.try_emplace(&endpoint, abi::Endpoint{&port_, raw(endpoint.pkey)});
    auto& opened = place->second;
    if (is_new && plugin_.open_endpoint(&opened.shown, port_context_, &opened.context) != 0) {
      endpoints_.erase(place);
      return log(Level::notice, "the provider {} cannot open partition {:#06x}", name(),
                 raw(endpoint.pkey));
    }
    auto& address = addresses_[&local];
    address.shown = {&opened.shown, local.address.bytes, const_cast<char*>(local.text.c_str()),
                     local.address.type};
    if (plugin_.add_address(&address.shown, opened.context, &address.context) != 0) {
      addresses_.erase(&local);
      log(Level::notice, "the provider {} refuses the address {}", name(), local.text);
    }
  }

  void remove_address(Endpoint& /*endpoint*/, const LocalAddress& local) override {
    if (const auto node = addresses_.extract(&local)) plugin_.remove_address(node.mapped().context);
  }

  void resolve(const Request& request) override { pass(request, plugin_.resolve); }
  void query(const Request& request) override { pass(request, plugin_.query); }

  Counters counters(const Endpoint& endpoint) override {
    Counters counters;
    const auto found = endpoints_.find(&endpoint);
    if (found == endpoints_.end()) return counters;
    std::array<std::uint64_t, 256> values{};
    std::uint8_t count = 0;
    plugin_.query_perf(found->second.context, values.data(), &count);
    for (std::size_t i = 0; i < counters.values.size(); ++i)
      counters.values[i] = be64toh(values[i]);
    return counters;
  }

  void on_new_manager(bool is_first, Time /*now*/) override {
    if (!is_first) plugin_.handle_event(port_context_, IBV_EVENT_CLIENT_REREGISTER);
  }

 private:
  template <class T>
  struct Opened {
    T shown;
    void* context = nullptr;
  };

  void pass(const Request& request, decltype(abi::Provider::resolve) call) {
    wire::AcmMessage& message = request.message;
    const auto found = addresses_.find(request.source);
    if (found == addresses_.end()) {
      return services().answer(request.client, message.header.answer(wire::AcmStatus::bad_source),
                               {});
    }
    call(found->second.context, &message, raw(request.client));
  }

  const abi::Provider& plugin_;
  OpenDevice& device_;
  PluginPort port_;
  void* port_context_ = nullptr;
  bool holds_device_ = false, holds_port_ = false;
  std::map<const Endpoint*, Opened<abi::Endpoint>> endpoints_;
  std::map<const LocalAddress*, Opened<abi::Address>> addresses_;
};

Plugins::Plugins(Services& services) { plugin_services = &services; }

Services& Plugins::services() { return *plugin_services; }

void Plugins::load_folder() {
  loaded_.emplace();
  glob_t files{};
  if (glob((services().options().provider_lib_path + "/*.so").c_str(), 0, nullptr, &files) != 0)
    return;
  for (const char* file : std::span{files.gl_pathv, files.gl_pathc}) {
    const auto provider = load(file);
    if (provider) loaded_->push_back(*provider);
    log(Level::notice, "{}", provider ? fmt::format("loaded {}", file) : provider.error().why);
  }
  globfree(&files);
}

Result<Plugins::Loaded> Plugins::find(std::string_view name) {
  if (!loaded_) load_folder();
  for (const Loaded& plugin : *loaded_) {
    if (same_word(plugin.provider->name, name)) return plugin;
  }
  return fail(ENOENT, "no plug-in in {} is the provider '{}'",
              services().options().provider_lib_path, name);
}

Result<void> Plugins::load_assigned() {
  const Options& options = services().options();
  for (const auto& [name, line] : options.provider_lines) {
    const auto is_its = [&wanted = name](const auto& subnet) { return subnet.second == wanted; };
    const bool is_used =
        name == options.default_provider || std::ranges::any_of(options.providers, is_its);
    if (!is_used || same_word(name, builtin_provider_name)) continue;
    if (const auto found = find(name); !found) {
      return fail(ENOENT, "{}",
                  at_line(services().configuration().option_file, line, found.error().why));
    }
  }
  return {};
}

Result<std::unique_ptr<Provider>> Plugins::make_provider(std::string_view name, Port& port) {
  const auto [plugin, uses_verbs] = TRY(find(name));
  const Device& device = port.device();
  if (uses_verbs && !device.verbs) {
    return fail(ENODEV, "the provider {} needs a verbs device, and libibverbs knows no {}", name,
                device.name);
  }
  OpenDevice& opened = devices_[{plugin, &device}];
  device.name.copy(opened.named_device.name, sizeof opened.named_device.name - 1);
  opened.device = {device.verbs ? device.verbs.get() : &opened.named_context,
                   htobe64(raw(device.guid))};
  auto adapter = std::make_unique<Adapter>(*plugin, opened, port);
  TRY(adapter->open());
  return adapter;
}

}  // namespace verbena::acm
