#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <set>

#include "base/random.h"
#include "node/names.h"
#include "node/process.h"
#include "node/registry.h"
#include "node/socket.h"
#include "node/watcher_line.h"

namespace verbena::node {
namespace {

using Membership = NodeTest;

Qpn qpn_in(unsigned block) { return Qpn{block * qpns_per_block + 77}; }

Gid group_number(unsigned n) { return Gid::from_ipv4(0xef | n << 8); }

bool mentions(const Error& error, std::string_view words) { return error.why.contains(words); }

TEST_F(Membership, MembersSeeEachOtherUntilTheyDie) {
  const Peer first = peer([](Node& node) { node.noticeboard(node.self().slot()).bytes[5] = 42; });
  const Node& node = join_here();
  EXPECT_EQ(node.members(), (Members{first.member, node.self()}));
  EXPECT_EQ(node.owner_of(qpn_in(first.member.slot())), first.member);
  EXPECT_EQ(node.process_of(first.member), first.process->pid());
  EXPECT_EQ(node.noticeboard(first.member.slot()).bytes[5], 42);
  EXPECT_FALSE(node.owner_of(management_qpn) || node.owner_of(multicast_qpn));

  first.process->stop();
  EXPECT_TRUE(node.is_alive(first.member));
  first.process->kill();
  EXPECT_FALSE(node.is_alive(first.member));
  EXPECT_FALSE(node.member_in(first.member.slot()));
  EXPECT_EQ(node.dial(first.member).error().code, ECONNREFUSED);
  EXPECT_NE(peer().member.slot(), first.member.slot());
}

TEST_F(Membership, NamesSeparateNodes) {
  const Peer other = peer();
  next_node();
  EXPECT_EQ(join_here().members().size(), 1);
  EXPECT_EQ(Node::join("a/b").error().code, EINVAL);
  EXPECT_EQ(Node::join(std::string(57, 'x')).error().code, EINVAL);
}

TEST_F(Membership, NothingOutlivesTheLastMember) {
  const Peer only = peer();
  EXPECT_EQ(Names{name}.registries_in_use().size(), 1);
  only.process->kill();
  EXPECT_TRUE(Names{name}.registries_in_use().empty());
  EXPECT_EQ(connect_to(Names{name}.door()).error().code, ECONNREFUSED);
}

TEST_F(Membership, AFullNodeRefusesAndADeathFreesEveryBlock) {
  Node& node = join_here();
  const Peer greedy = peer([](Node& other) {
    while (other.claim_block()) {
    }
  });
  EXPECT_EQ(node.owner_of(qpn_in(last_slot)), greedy.member);
  EXPECT_FALSE(node.member_in(last_slot));
  EXPECT_TRUE(mentions(node.claim_block().error(), "the node is full"));

  greedy.process->kill();
  std::set<unsigned> blocks{node.self().slot()};
  while (const auto block = node.claim_block()) EXPECT_TRUE(blocks.insert(*block).second);
  EXPECT_EQ(blocks.size(), last_slot);
  EXPECT_EQ(*blocks.begin(), first_slot);
  EXPECT_EQ(*blocks.rbegin(), last_slot);
}

TEST_F(Membership, ASlotsNextHolderInheritsNothing) {
  Node& node = join_here();
  const Peer old = peer([](Node& other) {
    other.noticeboard(other.self().slot()).bytes[0] = 1;
    other.join_group(group_number(1)).value();
  });
  while (node.claim_block()) {
  }
  old.process->kill();
  const Peer next = peer();
  ASSERT_EQ(next.member.slot(), old.member.slot());
  EXPECT_FALSE(node.is_alive(old.member));
  EXPECT_TRUE(node.is_alive(next.member));
  EXPECT_EQ(node.noticeboard(next.member.slot()).bytes[0], 0);
  EXPECT_TRUE(node.members_of(group_number(1)).empty());
}

TEST_F(Membership, AForkedChildNeitherEndsNorProlongsAMembership) {
  const Node& node = join_here();
  const Forked<std::atomic<pid_t>> orphan;
  const Peer parent = peer([&](Node& other) {
    Process{[&] {
      other.abandon();
      return 0;
    }}.wait();
    if (const pid_t child = fork(); child != 0) {
      *orphan = child;
      return;
    }
    std::this_thread::sleep_for(30s);
    _exit(0);
  });
  EXPECT_TRUE(node.is_alive(parent.member));
  parent.process->kill();
  EXPECT_EQ(node.dial(parent.member).error().code, ECONNREFUSED);
  ASSERT_GT(*orphan, 0);
  kill(*orphan, SIGKILL);
}

TEST_F(Membership, ExecEndsAMembership) {
  Node& node = join_here();
  const Forked<std::atomic<Member>> member;
  const auto process = spawn([&](Node& other) {
    *member = other.self();
    execlp("sleep", "sleep", "60", nullptr);
  });
  EXPECT_TRUE(serving_until([&] { return member->load() && !node.is_alive(*member); }));
  EXPECT_EQ(process->kill(), SIGKILL);
}

TEST_F(Membership, ADialledMemberGetsMessagesAndMemorySentWhileItWasStopped) {
  const Forked<std::atomic<Member>> member;
  const auto process = spawn([&](Node& node) {
    *member = node.self();
    is_readable(node.listening_descriptor(), -1);
    const Fd link = std::move(*node.accept());
    std::array<std::uint8_t, 1> byte;
    is_readable(link.get(), -1);
    auto message = receive_message(link.get(), byte);
    SharedMemory::adopt(std::move(message->descriptor), 4096)->as<std::atomic<int>>() = byte[0];
  });
  ASSERT_TRUE(eventually([&] { return static_cast<bool>(member->load()); }));
  process->stop();

  const auto link = join_here().dial(*member);
  const auto memory = SharedMemory::create("test", 4096);
  EXPECT_EQ(peer_process(link->get()), process->pid());
  EXPECT_TRUE(send_message(link->get(), bytes_of('x'), memory->descriptor()));
  process->resume();
  ASSERT_TRUE(is_readable(link->get(), 30'000));
  EXPECT_EQ(memory->as<std::atomic<int>>(), 'x');
  std::array<std::uint8_t, 1> byte;
  EXPECT_EQ(receive_message(link->get(), byte).error().code, EPIPE);
}

TEST(SharedMemoryAdoption, RefusesMemoryThatCouldShrinkOrHasAnotherSize) {
  Fd unsealed{memfd_create("test", MFD_ALLOW_SEALING)};
  ASSERT_EQ(ftruncate(unsealed.get(), 4096), 0);
  EXPECT_EQ(SharedMemory::adopt(std::move(unsealed), 4096).error().code, EPROTO);
  const auto small = SharedMemory::create("test", 4096);
  EXPECT_EQ(SharedMemory::adopt(Fd{dup(small->descriptor())}, 8192).error().code, EPROTO);
}

TEST_F(Membership, OneThatCameInThroughProcTakesOverTheDoor) {
  for (const bool founder_dies : {false, true}) {
    next_node();
    const Peer founder = peer();
    founder.process->stop();
    const Peer second = peer([](Node&) { prctl(PR_SET_DUMPABLE, 0); });
    if (!founder_dies) founder.process->resume();
    if (founder_dies) founder.process->kill();
    EXPECT_TRUE(join_here().is_alive(second.member));

    founder.process->kill();
    here.reset();
    const auto door_answers = [&] {
      const auto door = connect_to(Names{name}.door());
      std::array<std::uint8_t, 1> tag;
      return door && is_readable(door->get(), 1000) && receive_message(door->get(), tag);
    };
    EXPECT_TRUE(eventually(door_answers));
  }
}

TEST_F(Membership, AnotherVersionIsRefusedByName) {
  const Peer other = peer([&](Node&) {
    // Leaked, since closing it would end the membership.
    const int file = open_registry_of_a_member(Names{name}.registries_in_use()).release();
    EXPECT_EQ(pwrite(file, "9.9.9", 6, 0), 6);
  });
  const Error error = Node::join(name).error();
  EXPECT_TRUE(error.ours);
  EXPECT_TRUE(mentions(error, "verbena 9.9.9, and this is " VERBENA_VERSION)) << error.why;
}

TEST(Watchers, OneOfAnotherVersionIsRefused) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()), 0);
  WatcherLine ours{Fd{ends[0]}};
  const WatcherLine theirs{Fd{ends[1]}};
  ASSERT_TRUE(theirs.send({.version = Note::current_version + 1}));
  const Error error = ours.receive().error();
  EXPECT_TRUE(error.ours && mentions(error, "another version of verbena")) << error.why;
}

TEST_F(Membership, AnotherUserGetsNothingAndIsNotTrusted) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as two users";
  const std::string door = Names{name}.door();
  const auto become_nobody = [] { return setresuid(65534, 65534, 65534) == 0; };
  {
    const Peer member = peer();
    Process stranger{[&] {
      sockaddr_un address{.sun_family = AF_UNIX};
      const socklen_t size = 3 + door.copy(address.sun_path + 1, door.size());
      if (!become_nobody()) return 1;
      const Fd socket{::socket(AF_UNIX, SOCK_SEQPACKET, 0)};
      if (connect(socket.get(), reinterpret_cast<sockaddr*>(&address), size) != 0) return 2;
      char byte = 0;
      return read(socket.get(), &byte, 1) == 0 ? 0 : 3;
    }};
    EXPECT_EQ(stranger.wait(), 0);
  }
  const Process squatter{[&] { return become_nobody() && listen_at(door)->release() && pause(); }};
  ASSERT_TRUE(eventually([&] { return connect_to(door).error().code == EACCES; }));
  EXPECT_TRUE(mentions(Node::join(name).error(), "belongs to user 65534"));
}

TEST_F(Membership, AListenerThatGivesUpRootDoesNotAdmitItsNewUser) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as two users";
  Process server{[&] {
    const Fd listener = *listen_at(name);
    if (setresuid(65534, 65534, 65534) != 0) return 1;
    // This end refuses too, but its call is in the queue by then.
    if (connect_to(name).error().code != EACCES) return 2;
    return accept_from(listener.get()) ? 3 : 0;
  }};
  EXPECT_EQ(server.wait(), 0);
}

TEST_F(Membership, GroupsListExactlyTheirMembers) {
  Node& node = join_here();
  const Peer other = peer([](Node& member) { member.join_group(group_number(0)).value(); });
  for (unsigned n = 0; n < Groups::groups_per_member; ++n)
    ASSERT_TRUE(node.join_group(group_number(n)));
  EXPECT_EQ(node.join_group(group_number(5000)).error().code, ENOMEM);
  EXPECT_TRUE(node.join_group(group_number(0)));

  for (unsigned n = 0; n < Groups::groups_per_member; n += 2) node.leave_group(group_number(n));
  EXPECT_EQ(node.members_of(group_number(0)), (Members{node.self(), other.member}));
  for (unsigned n = 1; n < 2 * Groups::groups_per_member; ++n)
    ASSERT_EQ(node.members_of(group_number(n)).size(), n < Groups::groups_per_member && n % 2) << n;
  node.leave_group(group_number(0));
  EXPECT_EQ(node.members_of(group_number(0)), Members{other.member});
}

// Processes found a node together while they are stopped and killed. Those that are left must all
// end up in one registry, and those that run must not wait for those that are stopped.
TEST_F(Membership, FoundersAgreeWhoeverIsStoppedOrKilled) {
  constexpr int founders = 4;
  Random random{1};
  for (int round = 0; round < 100; ++round) {
    SCOPED_TRACE(round);
    next_node();
    const Forked<std::array<std::atomic<Member>, founders>> joined;
    std::vector<std::unique_ptr<Process>> processes;
    std::vector<int> running;
    std::vector<int> stopped;
    for (int i = 0; i < founders; ++i) {
      processes.push_back(spawn([&](Node& node) { (*joined)[i] = node.self(); }));
      const unsigned fate = random.below(4);
      if (fate < 2) std::this_thread::sleep_for(1us * random.below(600));
      if (fate == 0) processes[i]->kill();
      if (fate == 1) processes[i]->stop();
      if (fate > 0) (fate == 1 ? stopped : running).push_back(i);
    }
    const auto have_joined = [&](const std::vector<int>& which) {
      return eventually(
          [&] { return std::ranges::all_of(which, [&](int i) { return !!(*joined)[i].load(); }); });
    };
    ASSERT_TRUE(have_joined(running));
    for (const int i : stopped) processes[i]->resume();
    ASSERT_TRUE(have_joined(stopped));

    const Node& node = join_here();
    running.insert(running.end(), stopped.begin(), stopped.end());
    for (const int i : running) ASSERT_EQ(node.process_of((*joined)[i]), processes[i]->pid());
    ASSERT_EQ(node.members().size(), running.size() + 1);
  }
}

}  // namespace
}  // namespace verbena::node
