#include "cli/launch.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/duration.h"
#include "base/settings.h"
#include "capture/file.h"
#include "cli/fault_options.h"
#include "cli/files.h"
#include "cli/libraries.h"
#include "fault/spec.h"
#include "net/interfaces.h"
#include "node/names.h"

namespace verbena::cli {
namespace {

/// An option that reaches the libraries as a setting. Repeated values are joined by commas.
struct LaunchSetting {
  Option option;
  Setting setting;
  /// Refuses a bad value before the program starts.
  Result<> (*check)(std::string_view) = nullptr;
  /// It means nothing to the kernel's devices, so it makes `--device auto` choose the software one.
  bool needs_software_device = false;
};

template <auto Parse>
Result<> check_with(std::string_view text) {
  return Parse(text).transform([](const auto&) {});
}
constexpr auto check_duration = check_with<parse_duration>;

Result<> check_trace_format(std::string_view name) {
  for (const char* known : {"text", "json", "off", "1", "0"})
    if (name == known) return {};
  return fail(EINVAL, "the formats are text, json and off");
}

std::vector<LaunchSetting> launch_settings() {
  return {
      {.option = {.name = "network",
                  .value = "IFACE|ADDR",
                  .help = "Also reach other hosts, by RoCEv2 on UDP port 4791, through this "
                          "interface or address. Anyone who can reach that port can connect to "
                          "the program's listeners. May be repeated.",
                  .completes = Completes::interface,
                  .repeatable = true},
       .setting = Setting::network,
       .check = net::check_exposed,
       .needs_software_device = true},
      {.option = {.name = "connect-timeout",
                  .value = "TIME",
                  .help = "Give up on a silent host after this long, such as 2s. The default is "
                          "about 70s, like the kernel's."},
       .setting = Setting::connect_timeout,
       .check = check_duration,
       .needs_software_device = true},
      {.option = {.name = "keepalive",
                  .value = "TIME",
                  .help = "Disconnect from a peer on another host once it has been silent for "
                          "this long, such as 10s. Idle peers are probed."},
       .setting = Setting::keepalive,
       .check = check_duration,
       .needs_software_device = true},
      {.option = {.name = "node",
                  .value = "NAME",
                  .help = "Keep to a separate node. Programs see only the ports and queue pairs "
                          "of others with the same name, so parallel test runs do not collide."},
       .setting = Setting::node,
       .check = node::check_node_name},
      {.option = {.name = "trace",
                  .value = "FORMAT",
                  .help = "Print each connection step, and the cause of each failure, on standard "
                          "error. FORMAT is text (the default), json for JSON lines, or off.",
                  .choices = {"text", "json", "off"},
                  .implied = "text"},
       .setting = Setting::trace,
       .check = check_trace_format},
      {.option = {.name = "trace-file",
                  .value = "FILE",
                  .help = "Append the trace to this file, away from the program's own output. "
                          "Implies --trace.",
                  .completes = Completes::file},
       .setting = Setting::trace_file,
       .check = [](std::string_view path) { return check_writable(std::string{path}); }},
      {.option = {.name = "pcap",
                  .value = "FILE",
                  .help = "Capture the packets of the program and its children, for Wireshark or "
                          "`verbena report`. Runs that overlap may share a file.",
                  .completes = Completes::file},
       .setting = Setting::pcap,
       .needs_software_device = true},
      {.option = {.name = "snaplen",
                  .value = "BYTES",
                  .help = "Capture only this much of each data packet, such as 128."},
       .setting = capture::snap_length_setting,
       .check = check_with<capture::parse_snap_length>},
      {.option = {.name = "fault",
                  .value = "SPEC",
                  .help = "Make something fail, as in drop:REP:first, drop:data:1%, break:2s or "
                          "fail:ibv_reg_mr:3. `verbena fault --help` lists the specs. May be "
                          "repeated.",
                  .repeatable = true},
       .setting = Setting::fault,
       .check = check_with<fault::parse_plan>,
       .needs_software_device = true},
      {.option = seed_option(), .setting = Setting::seed, .check = check_with<fault::parse_seed>},
  };
}

Option device_option() {
  return {
      .name = "device",
      .value = "KIND",
      .help =
          "soft: the software device, verbena0. kernel: verbena's librdmacm over the "
          "kernel's devices. ib: the software device as the port of the host that SIM_HOST names, "
          "on a simulated InfiniBand subnet. auto (the default): kernel if there is a usable one.",
      .choices = {"auto", "soft", "kernel", "ib"}};
}

/// Names the folder that an outer `verbena run` added, so that an inner one can take it out.
constexpr Setting outer_libraries{"VERBENA_LIBRARIES"};

std::string value_of(const Arguments& arguments, const Option& option, Setting inherited) {
  if (arguments.has(option.name)) return joined(arguments.all(option.name), ",");
  return std::string{setting(inherited).value_or("")};
}

Result<std::string> choose_device(const Arguments& arguments, const std::string& needs_software) {
  const Option option = device_option();
  std::string device = value_of(arguments, option, Setting::device);
  if (device.empty() || device == "auto")
    return needs_software.empty() && kernel_has_a_device() ? "kernel" : "soft";
  if (std::ranges::count(option.choices, device) == 0)
    return fail(EINVAL, "{} is \"{}\", which is not one of: {}", Setting::device.name, device,
                joined(option.choices, ", "));
  if (device == "kernel" && !needs_software.empty())
    return fail(EINVAL, "--{} needs the software device, not --device kernel", needs_software);
  return device;
}

/// The entries of a list in our environment, less those that an outer run put there.
std::vector<std::string> users_entries(const char* name, const char* separators) {
  const std::string outer{setting(outer_libraries).value_or("")};
  std::vector<std::string> entries;
  const auto list = setting({name});
  for (std::size_t start = 0; list && start <= list->size();) {
    const std::size_t end = std::min(list->find_first_of(separators, start), list->size());
    const std::string_view entry = list->substr(start, end - start);
    if (outer.empty() || (entry != outer && !entry.starts_with(outer + "/")))
      entries.emplace_back(entry);
    start = end + 1;
  }
  return entries;
}

Result<Variables> loader_variables(bool kernel_device, Destination destination) {
  const std::string folder = TRY(library_folder()) + (kernel_device ? "/kernel" : "");
  std::vector<std::string> preload;
  std::vector<std::string> search;
  std::string sanitizer;
  if (destination == Destination::here) {
    preload = users_entries("LD_PRELOAD", ": ");
    search = users_entries("LD_LIBRARY_PATH", ":;");
    sanitizer = setting({"ASAN_OPTIONS"}).value_or("");
  }

#ifdef VERBENA_SANITIZER_RUNTIME
  // Our libraries are instrumented in this build, and the program may not be.
  std::erase(preload, VERBENA_SANITIZER_RUNTIME);
  preload.insert(preload.begin(), VERBENA_SANITIZER_RUNTIME);
#endif
  // Ours go last, so that a preloaded sanitizer stays first and the user's wrappers still wrap.
  for (const std::string_view library : {"librdmacm.so.1", "libibverbs.so.1"}) {
    if (kernel_device && library == "libibverbs.so.1") continue;
    preload.push_back(fmt::format("{}/{}", folder, library));
    if (faccessat(AT_FDCWD, preload.back().c_str(), R_OK, AT_EACCESS) != 0)
      return fail_errno("cannot load " + preload.back());
  }
  // Preloading alone misses dlopen("libibverbs.so"), and the path alone loses to an RPATH.
  search.insert(search.begin(), folder);
  // AddressSanitizer otherwise refuses to start behind any preloaded library.
  const std::string any_order = "verify_asan_link_order=0";
  if (!sanitizer.contains(any_order))
    sanitizer = sanitizer.empty() ? any_order : any_order + ":" + sanitizer;

  return Variables{{"LD_PRELOAD", joined(preload, ":")},
                   {"LD_LIBRARY_PATH", joined(search, ":")},
                   {"ASAN_OPTIONS", sanitizer},
                   {outer_libraries.name, folder}};
}

}  // namespace

bool kernel_has_a_device() {
  const auto can_open = [](const std::string& name) {
    return kernel_allows("/dev/infiniband/" + name, R_OK | W_OK);
  };
  if (!can_open("rdma_cm")) return false;
  constexpr int most_devices = 256;
  for (int i = 0; i < most_devices; ++i)
    if (can_open(fmt::format("uverbs{}", i))) return true;
  return false;
}

std::vector<Option> launch_options() {
  std::vector<Option> options{device_option()};
  for (const LaunchSetting& each : launch_settings()) options.push_back(each.option);
  return options;
}

Result<Variables> launch_environment(const Arguments& arguments, Destination destination) {
  Variables settings;
  std::string needs_software;
  for (const LaunchSetting& each : launch_settings()) {
    std::string value = value_of(arguments, each.option, each.setting);
    const bool given = arguments.has(each.option.name);
    if (value.empty() && !given) continue;
    if (const auto checked = each.check && !value.empty() ? each.check(value) : Result<>{};
        !checked)
      return fail(EINVAL, "{} \"{}\": {}", given ? "--" + each.option.name : each.setting.name,
                  value, checked.error().why);
    if (each.needs_software_device && !value.empty()) needs_software = each.option.name;
    // The program may change its folder.
    if (each.option.completes == Completes::file && !value.empty())
      value = std::filesystem::absolute(value);
    settings.push_back({each.setting.name, value});
  }

  const std::string device = TRY(choose_device(arguments, needs_software));
  const auto is_network = [](const auto& each) {
    return each.name == Setting::network.name && !each.value.empty();
  };
  if (device == "ib" && std::ranges::any_of(settings, is_network))
    return fail(EINVAL,
                "--network is for RoCE, and a simulated InfiniBand port reaches no network");
  Variables variables = TRY(loader_variables(device == "kernel", destination));
  variables.push_back({Setting::device.name, device});
  variables.insert(variables.end(), settings.begin(), settings.end());
  if (value_of(arguments, seed_option(), Setting::seed).empty()) {
    if (const auto seed = choose_seed(value_of(arguments, {.name = "fault"}, Setting::fault)))
      variables.push_back({Setting::seed.name, *seed});
  }
  return variables;
}

}  // namespace verbena::cli
