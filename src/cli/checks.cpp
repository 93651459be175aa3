#include "cli/checks.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/processors.h"
#include "base/settings.h"
#include "cli/files.h"
#include "cli/launch.h"
#include "cli/listing.h"
#include "cli/self_test.h"
#include "net/udp_socket.h"
#include "node/direct.h"
#include "node/names.h"
#include "paths/client.h"
#include "report/words.h"

namespace verbena::cli {
namespace {

using Grade = Finding::Grade;

/// Errors are worded as "the cause; what to do".
Finding finding_from(std::string subject, Grade grade, const Error& error, std::string other_fix) {
  const std::size_t end = error.why.find("; ");
  return {std::move(subject), grade, error.why.substr(0, end),
          end != std::string::npos ? error.why.substr(end + 2) : std::move(other_fix)};
}

Finding check_back_end(const std::string& device, const Arguments& arguments) {
  const std::string asked =
      arguments.get("device").value_or(std::string{setting(Setting::device).value_or("auto")});
  const bool usable = kernel_has_a_device();
  const bool present = kernel_allows("/sys/class/infiniband_verbs/uverbs0", F_OK);
  const char* to_open =
      "load rdma_ucm and let this user read and write /dev/infiniband/*, or pass that folder to "
      "the container";
  if (device == "kernel" && !usable) {
    return {"back end", Grade::problem,
            present ? "kernel, but this user cannot open its devices"
                    : "kernel, but it has no RDMA device",
            present ? to_open : "use --device soft"};
  }
  const auto chosen = [&](const char* why) { return fmt::format("{}, because {}", device, why); };
  if (asked != "auto")
    return {"back end", Grade::ok,
            chosen(arguments.has("device") ? "--device says so" : "VERBENA_DEVICE says so")};
  if (device == "kernel")
    return {"back end", Grade::ok, chosen("this user can open an RDMA device of the kernel's")};
  if (usable) return {"back end", Grade::ok, chosen("an option needs the software device")};
  if (present)
    return {"back end", Grade::note, chosen("this user cannot open the kernel's RDMA devices"),
            to_open};
  return {"back end", Grade::ok, chosen("the kernel has no RDMA device")};
}

Finding check_locked_memory() {
  constexpr rlim_t comfortable = 64 << 20;
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY) return {"locked memory", Grade::ok, "unlimited"};
  const std::string text = fmt::format("a program without CAP_IPC_LOCK can register {}",
                                       report::as_size(limit.rlim_cur));
  if (limit.rlim_cur >= comfortable) return {"locked memory", Grade::ok, text};
  return {"locked memory", Grade::note, text, "raise `ulimit -l`, or LimitMEMLOCK in a unit"};
}

Finding check_node(const std::string& node) {
  const Result<Listing> listing = list_node(node);
  if (!listing) return finding_from("node", Grade::problem, listing.error(), "raise `ulimit -n`");
  Finding finding{
      "node", Grade::ok,
      fmt::format("{} has {}", node_in_words(node), report::counted(listing->size(), "program"))};
  for (const ListedProcess& process : *listing) {
    if (process.entries) continue;
    finding.grade = Grade::note;
    finding.details.push_back(process.name() + ": " + process.entries.error().why);
    finding.fix = "continue or end those programs, or use another --node";
  }
  if (std::string others = mention_other_nodes(node); !others.empty())
    finding.details.push_back(std::move(others));
  return finding;
}

Finding check_addresses(const net::Interfaces& interfaces, bool as_gids) {
  const std::vector<net::LocalAddress> addresses = interfaces.addresses();
  Finding finding{as_gids ? "GIDs" : "addresses", Grade::ok,
                  fmt::format("{} in this network namespace", addresses.size())};
  for (const net::LocalAddress& each : addresses) {
    finding.details.push_back(fmt::format(
        "{}{} on {}, MTU {}{}{}", as_gids ? fmt::format("{}: ", each.gid_index) : "",
        to_string(each.gid), each.device.name.data(), each.device.mtu,
        each.device.running ? "" : ", down", each.exposed ? ", open to other hosts" : ""));
  }
  const auto leads_out = [](const net::LocalAddress& each) { return !each.device.loopback; };
  if (!interfaces.port_active()) {
    finding = {finding.subject, Grade::problem, "every interface that --network names is down",
               "bring one up with `ip link set NAME up`", finding.details};
  } else if (std::ranges::none_of(addresses, leads_out)) {
    finding = {finding.subject, Grade::note, "only loopback, which libfabric will not connect over",
               "give another interface an address", finding.details};
  }
  return finding;
}

Finding check_udp_port(const net::Interfaces& interfaces, const std::string& node) {
  const bool needed = interfaces.network_enabled();
  std::vector<std::string> free, taken;
  for (const net::LocalAddress& address : interfaces.addresses()) {
    if (needed ? !address.exposed : address.device.loopback) continue;
    const Result<> checked = net::check_port_is_free(address);
    const bool is_ours =
        !checked && checked.error().code == EADDRINUSE && node::Names{node}.has_watcher();
    if (!checked && !is_ours) {
      return finding_from("UDP port", needed ? Grade::problem : Grade::note, checked.error(),
                          "`ss -ulpn sport = :4791` shows who has it. Only --network needs it.");
    }
    (checked ? free : taken).push_back(to_string(address.gid));
  }
  if (!taken.empty())
    return {"UDP port", Grade::ok,
            fmt::format("4791 is open on {}, and this node uses the network", joined(taken, ", "))};
  if (free.empty())
    return {"UDP port", Grade::ok, "not needed, as no interface leads to another host"};
  return {"UDP port", Grade::ok,
          fmt::format("4791 is free for --network on {}", joined(free, ", "))};
}

Finding check_socket_buffers() {
  const std::uint64_t limit =
      std::strtoull(first_line_of("/proc/sys/net/core/rmem_max").c_str(), nullptr, 10);
  if (limit == 0) return {"UDP buffers", Grade::ok, "their limit is not shown in this namespace"};
  const std::string text = "up to " + report::as_size(limit);
  if (limit >= net::wanted_buffer_size) return {"UDP buffers", Grade::ok, text};
  return {"UDP buffers", Grade::note, text + ", so bursts lose packets",
          fmt::format("run `sysctl net.core.rmem_max={0} net.core.wmem_max={0}`",
                      net::wanted_buffer_size)};
}

Result<> try_direct_write() {
  TRY(node::direct_access_allowed());
  const Fd memory = TRY(Fd::from(open("/proc/self/mem", O_RDWR | O_CLOEXEC), "/proc/self/mem"));
  char target = 0;
  if (pwrite(memory.get(), "1", 1, reinterpret_cast<off_t>(&target)) != 1)
    return fail_errno("/proc/self/mem");
  return {};
}

Finding check_direct_writes() {
  const Result<> tried = try_direct_write();
  if (tried) return {"direct writes", Grade::ok, "usable"};
  const bool is_yama = tried.error().why.contains("yama");
  return {"direct writes", Grade::note,
          tried.error().why + ", so writes to a program that spins on its memory are slow",
          is_yama ? "run `sysctl kernel.yama.ptrace_scope=1`, if your policy allows"
                  : "mount /proc, and start programs without changing user or capabilities"};
}

Finding check_processors() {
  const unsigned count = usable_processors();
  if (count >= 2) return {"processors", Grade::ok, fmt::format("{} usable", count)};
  return {"processors", Grade::note, "1 usable, so programs that poll take turns",
          "allow two or more, by affinity and by quota, for low latency"};
}

Finding check_daemon_ports(const paths::Statistics& statistics, const std::string& folder,
                           bool needed) {
  Finding finding{"path daemon"};
  std::vector<std::string> fixes;
  std::size_t served = 0;
  for (const auto& [device, number, figures] : statistics.ports) {
    const std::string port = fmt::format("{} port {}", device.data(), number);
    if (figures.active == 0) {
      finding.details.push_back(port + " is not active, or has no provider");
      fixes.push_back(fmt::format(
          "see the daemon's log, and `ibstat {} {}` for the link and the subnet manager",
          device.data(), number));
    } else if (figures.sa_reachable == 0) {
      finding.details.push_back(port + " gets no answer from the SA, so it has only cached paths");
      fixes.push_back(fmt::format("start the subnet manager, or find it with `sminfo -C {} -P {}`",
                                  device.data(), number));
    } else {
      ++served;
    }
  }
  finding.text = fmt::format("`verbena acm` serves {}{} from {}",
                             fixes.empty() ? "" : fmt::format("{} of ", served),
                             report::counted(statistics.ports.size(), "port"), folder);
  finding.fix = joined(fixes, "; ");
  // A second port is often left without a cable.
  if (!fixes.empty()) finding.grade = needed && served == 0 ? Grade::problem : Grade::note;
  return finding;
}

Finding check_path_daemon(bool needed) {
  const paths::Files files = paths::Files::from_environment();
  const Result<paths::Statistics> answer = paths::Client{files}.statistics();
  if (answer) return check_daemon_ports(*answer, files.folder, needed);
  const Grade grade = needed ? Grade::problem : Grade::ok;
  switch (answer.error().code) {
    case ENOENT:
      return {"path daemon", grade,
              fmt::format("none in {}, and only InfiniBand uses one", files.folder),
              needed ? "start `verbena acm` on the simulated subnet" : ""};
    case EOPNOTSUPP:
      return {"path daemon", grade, "a stock ibacm answers",
              needed ? "run `verbena acm` in its place" : ""};
    default:
      return finding_from("path daemon", needed ? Grade::problem : Grade::note, answer.error(),
                          "restart it, and see its log");
  }
}

Finding check_by_connecting(const Variables& environment, const net::Interfaces& interfaces) {
  const Result<std::string> outcome = run_self_test(environment, interfaces.addresses());
  if (outcome) return {"self-test", Grade::ok, *outcome};
  return {"self-test", Grade::problem, outcome.error().why,
          "fix any problem above, or see each step with `verbena doctor --trace`"};
}

}  // namespace

std::vector<Finding> examine_host(const Arguments& arguments) {
  const Result<Variables> environment = launch_environment(arguments, Destination::here);
  if (!environment)
    return {finding_from("set-up", Grade::problem, environment.error(),
                         "correct that, or install verbena again")};
  const auto value_of = [&](Setting which) {
    const auto found = std::ranges::find(*environment, which.name, &Variable::name);
    return found != environment->end() ? found->value : "";
  };
  const std::string device = value_of(Setting::device), node = value_of(Setting::node);

  std::vector<Finding> findings{check_back_end(device, arguments)};
  if (const std::string faults = value_of(Setting::fault); !faults.empty())
    findings.push_back(
        {"faults", Grade::note, "programs are made to fail: " + faults, "unset VERBENA_FAULT"});
  const auto interfaces = net::Interfaces::open(value_of(Setting::network));
  if (!interfaces) {
    findings.push_back(finding_from("addresses", Grade::problem, interfaces.error(),
                                    "allow this process netlink sockets"));
    return findings;
  }

  if (device != "ib") findings.push_back(check_addresses(**interfaces, device == "soft"));
  if (device == "soft") findings.push_back(check_udp_port(**interfaces, node));
  if ((*interfaces)->network_enabled()) findings.push_back(check_socket_buffers());
  if (device == "kernel") {
    findings.push_back(check_locked_memory());
  } else {
    findings.insert(findings.end(), {check_node(node), check_direct_writes(), check_processors()});
  }
  findings.push_back(check_path_daemon(device == "ib"));
  findings.push_back(check_by_connecting(*environment, **interfaces));
  return findings;
}

}  // namespace verbena::cli
