// The shared table, and a client whose daemon is absent, stuck or broken.

#include "paths/table.h"

#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <map>
#include <thread>

#include "acm/unit/scratch.h"
#include "base/clock.h"
#include "base/random.h"
#include "paths/client.h"

namespace verbena::paths {
namespace {

Gid port(unsigned number) { return wire::make_gid(0xfe80ULL << 48, Guid{number}); }
sa::PathKey key_of(unsigned number) { return {port(number), port(1), 0, {}, default_pkey}; }
wire::PathRecord path_to(unsigned number, unsigned lid) {
  return {.dgid = port(number),
          .sgid = port(1),
          .dlid = Lid(lid),
          .slid = Lid{1},
          .flow_label = lid,
          .reversible = true,
          .pkey = default_pkey,
          .sl = 3,
          .mtu = 5,
          .rate = 7,
          .preference = std::uint8_t(lid)};
}

struct SharedTable : testing::Test {
  Fd listen_as_daemon() const {
    Fd fd{socket(AF_UNIX, SOCK_STREAM, 0)};
    sockaddr_un address{.sun_family = AF_UNIX};
    files.socket_link().copy(address.sun_path, sizeof address.sun_path - 1);
    EXPECT_EQ(bind(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    listen(fd.get(), 8);
    return fd;
  }
  std::unique_ptr<TableWriter> create(std::size_t paths = 131072) const {
    return *TableWriter::create(files.table(), paths);
  }

  Scratch scratch;
  Files files{scratch.path};
  Client client{files};
};

TEST_F(SharedTable, OnlyItsOwnerMayWriteItWhateverWasThereBefore) {
  namespace fs = std::filesystem;
  const std::string decoy = scratch.write("decoy", "kept");
  fs::create_symlink(decoy, files.table());
  const mode_t mask = umask(0);
  const auto writer = create(256);
  umask(mask);
  EXPECT_EQ(fs::symlink_status(files.table()).permissions(), fs::perms{0644});
  EXPECT_EQ(fs::file_size(decoy), 4);
}

TEST_F(SharedTable, AnotherUserCanReadItAndNothingMore) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as two users";
  chmod(scratch.path.c_str(), 0755);
  const auto writer = create(256);
  const std::string table = files.table();
  const auto as_another_user = [&] {
    const bool kept_out = setresuid(60002, 60002, 60002) == 0 && TableReader::open(table) &&
                          !std::fstream{table} && unlink(table.c_str()) != 0;
    _exit(kept_out ? 0 : 1);
  };
  EXPECT_EXIT(as_another_user(), testing::ExitedWithCode(0), "");
}

TEST_F(SharedTable, OneOfAnotherVersionIsRefused) {
  const auto writer = create(256);
  // The format's number is the low byte of the first word.
  std::fstream{files.table()}.put('\x7f');
  EXPECT_EQ(TableReader::open(files.table()).error().why,
            files.table() + " is not a path table of this version");
}

TEST_F(SharedTable, AgreesWithAMapThroughRandomChanges) {
  const auto writer = create(256);
  const auto reader = *TableReader::open(files.table());
  std::map<unsigned, sa::Paths> model;
  Random random{3};
  for (unsigned step = 0; step < 20000; ++step) {
    const unsigned number = random.below(80);
    sa::Paths& paths = model[number];
    paths.clear();
    for (unsigned count = random.below(4); count > 0; --count)
      paths.push_back(path_to(number, step + count));
    if (paths.empty()) writer->withdraw(key_of(number));
    if (!paths.empty()) writer->publish(key_of(number), paths);
    const unsigned probe = random.below(80);
    ASSERT_EQ(reader->find(key_of(probe)), model[probe]);
  }
}

TEST_F(SharedTable, LeavesOutWholeWhatDoesNotFit) {
  const auto writer = create(16);
  for (unsigned number = 0; number < 6; ++number) {
    writer->publish(key_of(number), {path_to(number, 1), path_to(number, 2), path_to(number, 3)});
  }
  EXPECT_EQ(client.find(key_of(4))->paths.size(), 3U);
  EXPECT_FALSE(client.find(key_of(5)));
}

TEST_F(SharedTable, HoldsSixteenThousandHostsAndTheirAddressesInUnderFourMegabytes) {
  const auto writer = create();
  for (unsigned number = 0; number < 16000; ++number) {
    writer->publish(key_of(number), {path_to(number, number)});
    writer->publish({}, Gid::from_ipv4(number), {{}, port(1), port(number), default_pkey});
  }
  writer->renew_lease(coarse_now());
  EXPECT_LT(writer->resident_bytes(), 4'000'000U);
  const auto route = client.resolve({}, wire::AcmAddress::from_ip(Gid::from_ipv4(15999)), 1s);
  EXPECT_EQ(route->paths, sa::Paths{path_to(15999, 15999)});
}

TEST_F(SharedTable, FillsInTheSourceAndIgnoresServicesUnlessTheSaHasQos) {
  const auto writer = create();
  writer->publish(key_of(2), {path_to(2, 2)});
  const sa::PathKey asked{.destination = port(2), .service_id = 77};
  writer->set_rules({port(1), default_pkey, false});
  wire::PathRecord expected = path_to(2, 2);
  expected.service_id = 77;
  EXPECT_EQ(client.find(asked)->paths, sa::Paths{expected});
  writer->set_rules({port(1), default_pkey, true});
  EXPECT_FALSE(client.find(asked));
}

TEST_F(SharedTable, AHitMakesNoSystemCall) {
  const auto writer = create();
  writer->publish(key_of(2), {path_to(2, 2)});
  ASSERT_TRUE(client.find(key_of(2)));
  const auto look_up_confined = [&](unsigned number) {
    writer->renew_lease(coarse_now());
    std::array<sock_filter, 4> only_exit{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                          BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)}};
    const sock_fprog program{only_exit.size(), only_exit.data()};
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
    syscall(SYS_exit_group, client.resolve(key_of(number), 1s) ? 0 : 1);
  };
  EXPECT_EXIT(look_up_confined(2), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(look_up_confined(3), testing::KilledBySignal(SIGSYS), "");
}

TEST_F(SharedTable, AReaderNeverSeesHalfAChange) {
  const auto writer = create(64);
  const auto reader = *TableReader::open(files.table());
  const std::jthread changer{[&](const std::stop_token& stop) {
    for (unsigned lid = 0; !stop.stop_requested(); lid = (lid + 1) % 60000) {
      writer->publish(key_of(lid % 7), {path_to(lid % 7, lid), path_to(lid % 7, lid + 1)});
    }
  }};
  for (unsigned seen = 0; seen < 5000;) {
    const sa::Paths paths = reader->find(key_of(3));
    if (paths.empty()) continue;
    ++seen;
    const unsigned lid = raw(paths[0].dlid);
    ASSERT_EQ(lid % 7, 3U);
    ASSERT_EQ(paths, (sa::Paths{path_to(3, lid), path_to(3, lid + 1)}));
  }
}

TEST_F(SharedTable, IsIgnoredOnceItsLeaseEndsAndReplacedAfterARestart) {
  auto writer = create();
  writer->publish(key_of(2), {path_to(2, 2)});
  ASSERT_TRUE(client.find(key_of(2)));
  writer->renew_lease(coarse_now() - Table::lease);
  EXPECT_FALSE(client.find(key_of(2)));
  writer.reset();
  writer = create();
  writer->publish(key_of(2), {path_to(2, 20)});
  std::this_thread::sleep_for(1100ms);
  writer->renew_lease(coarse_now());
  EXPECT_EQ(client.find(key_of(2))->paths[0].dlid, Lid{20});
}

TEST_F(SharedTable, AFileThatIsNoTableIsAMiss) {
  scratch.write("verbena-paths.table", std::string(10000, 'x'));
  EXPECT_EQ(client.resolve(key_of(2), 1s).error().code, ENOENT);
}

TEST_F(SharedTable, AStuckDaemonCostsOneWait) {
  const Fd listener = listen_as_daemon();
  EXPECT_EQ(client.resolve(key_of(2), 50ms).error().code, ETIMEDOUT);
  EXPECT_EQ(client.resolve(key_of(2), 1h).error().why,
            "the path daemon did not answer a moment ago");
}

TEST_F(SharedTable, AnAnswerThatMakesNoSenseIsAnError) {
  const Fd listener = listen_as_daemon();
  for (const std::size_t length : {0, 16, 40, 60000}) {
    const std::jthread daemon{[&] {
      const Fd peer{accept(listener.get(), nullptr, nullptr)};
      wire::AcmMessage message;
      recv(peer.get(), &message, sizeof message, 0);
      message.header.set_length(length);
      send(peer.get(), &message, 40, MSG_NOSIGNAL);
    }};
    const int code = client.resolve(key_of(2), 60s).error().code;
    EXPECT_EQ(code, length == 60000 ? ECONNRESET : EPROTO) << length;
  }
}

TEST(Statistics, ThoseOfAnotherVersionAreRefused) {
  const Statistics sent{{.clients = 3}, {{wire::to_name("mlx5_0"), 1, {.manager_changes = 7}}}};
  std::vector<std::uint8_t> body = sent.encode();
  const std::size_t size = body.size();
  EXPECT_EQ(Statistics::decode(body)->ports.at(0).figures.manager_changes, 7U);
  // A counter more, a counter fewer, and nothing.
  for (const std::size_t other : {size + 8, size - 8, std::size_t{0}}) {
    body.resize(other);
    const auto decoded = Statistics::decode(body);
    ASSERT_FALSE(decoded) << other;
    EXPECT_EQ(decoded.error().why, "the path daemon is of another version of verbena");
  }
}

}  // namespace
}  // namespace verbena::paths
