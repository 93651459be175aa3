#include <unistd.h>

#include <climits>

#include "cli/acm_output.h"
#include "cli/commands.h"
#include "cli/daemon_client.h"
#include "cli/terminal.h"

namespace verbena::cli {
namespace {

Result<int> start_daemon(const Arguments& arguments) {
  if (arguments.has("format")) return fail(EINVAL, "--format goes with `verbena acm stats`");
  std::string program(PATH_MAX, 0);
  if (readlink("/proc/self/exe", program.data(), program.size()) < 0)
    return fail_errno("/proc/self/exe");
  program = program.substr(0, program.rfind('/')) + "/verbena-acm";

  std::vector<std::string> words{program, "--run-dir", daemon_files(arguments).folder};
  for (const auto& [name, flag] :
       {std::pair{"foreground", "-P"}, {"systemd", "--systemd"}, {"check", "--check"}}) {
    if (arguments.has(name)) words.emplace_back(flag);
  }
  for (const auto& [name, flag] : {std::pair{"options", "-O"}, {"addresses", "-A"}}) {
    if (const auto file = arguments.get(name)) words.insert(words.end(), {flag, *file});
  }
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  execv(program.c_str(), pointers.data());
  return fail_errno(program);
}

Result<int> run_acm(const Arguments& arguments) {
  if (!arguments.has("ACTION")) return start_daemon(arguments);
  const paths::Statistics statistics = TRY(paths::Client{daemon_files(arguments)}.statistics());
  const std::string format = arguments.get("format").value_or("text");
  TRY(print(format == "json"         ? statistics_as_json(statistics)
            : format == "prometheus" ? statistics_for_prometheus(statistics)
                                     : statistics_as_text(statistics)));
  return 0;
}

}  // namespace

Command acm_command() {
  return {
      .name = "acm",
      .summary = "Answer InfiniBand path look-ups on this host, in place of ibacm",
      .description = {"The daemon keeps the subnet administrator's answers, drops those that a "
                      "change makes stale, and "
                      "serves them to librdmacm, the kernel and ib_acme. It reads ibacm's files "
                      "and loads its plug-ins."},
      .options =
          {{.name = "daemon",
            .help = "Run in the background, which is the default.",
            .letter = 'D'},
           {.name = "foreground", .help = "Run in the foreground.", .letter = 'P'},
           {.name = "options",
            .value = "FILE",
            .help = "The option file. The default is /etc/rdma/ibacm_opts.cfg.",
            .letter = 'O',
            .completes = Completes::file},
           {.name = "addresses",
            .value = "FILE",
            .help = "The address file. The default is /etc/rdma/ibacm_addr.cfg.",
            .letter = 'A',
            .completes = Completes::file},
           {.name = "systemd",
            .help = "Run in the foreground, on the sockets that systemd passes."},
           {.name = "check",
            .help = "Only read the files and find the providers, and fail if anything is wrong."},
           run_dir_option(),
           {.name = "format",
            .value = "FORMAT",
            .help = "For stats: text (the default), json or prometheus.",
            .choices = {"text", "json", "prometheus"}}},
      .operands = {{.name = "ACTION",
                    .help = "stats prints the running daemon's hits, misses and load on the SA.",
                    .choices = {"stats"},
                    .required = false}},
      .examples = {{"Start the daemon", "sudo verbena acm"},
                   {"See how well it does", "verbena acm stats"},
                   {"Feed node_exporter's text file collector",
                    "verbena acm stats --format prometheus > verbena.prom"}},
      .run = run_acm,
  };
}

}  // namespace verbena::cli
