#pragma once

#include <sys/types.h>

#include <memory>
#include <string_view>

#include "base/fd.h"
#include "node/member.h"

namespace verbena::net {
struct GidIndexes;
}

namespace verbena::node {

class PortTable;

/// This process's membership of a node: the processes of one user, in one network namespace, that
/// use one node name. A process joins a node at most once at a time, and leaves it by destroying
/// this object, by exec or by dying.
///
/// Everything may be called from any thread, except that calls of join_group() and leave_group()
/// must not overlap, nor may those of serve(). Only join() waits for another process.
class Node {
 public:
  /// Joins the node that VERBENA_NODE names, founding it if it has no member.
  static Result<std::unique_ptr<Node>> join();
  static Result<std::unique_ptr<Node>> join(std::string_view name);
  ~Node();

  Member self() const;

  /// Asks the kernel, with one system call. A stopped process is alive.
  bool is_alive(Member member) const;
  /// The member in a slot, or nobody. It makes no system call, so it names a killed member until
  /// someone's is_alive() or dial() has noticed the death.
  Member member_in(unsigned slot) const;
  /// The member whose block holds this QP number, as member_in() would name it.
  Member owner_of(Qpn qpn) const;
  /// Every live member, this one included.
  Members members() const;
  /// The member's process ID in our PID namespace: 0 if it is dead or outside it.
  pid_t process_of(Member member) const;

  /// Claims a block of QP numbers beyond the one numbered self().slot(), until we leave.
  Result<unsigned> claim_block();

  /// Stays mapped, at the same address, for the life of this object.
  Noticeboard& noticeboard(unsigned slot) const;
  net::GidIndexes& gid_indexes() const;

  /// Joins are counted: the process stays in the group until it has left as often.
  Result<> join_group(const Gid& group);
  void leave_group(const Gid& group);
  /// The group's members, as member_in() would name them, this one included. No system call.
  Members members_of(const Gid& group) const;

  PortTable& ports();

  /// A connection to the member, for node/socket.h. Messages can be sent at once, even to a
  /// stopped member. Fails with ECONNREFUSED if it is dead.
  Result<Fd> dial(Member member) const;
  /// Readable while accept() has a connection to give.
  int listening_descriptor() const;
  /// The next connection that a process of this user has dialled, or EAGAIN.
  Result<Fd> accept();

  /// Readable while a process waits to join. It never changes.
  int door_descriptor() const;
  /// Admits every waiting process.
  void serve();

  /// For a forked child, which is no member: closes the descriptors and touches nothing shared.
  /// Async-signal-safe. Afterwards the object may only be destroyed or leaked.
  void abandon();

 private:
  struct State;
  explicit Node(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace verbena::node
