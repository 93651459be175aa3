#include "node/node.h"

#include <pthread.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/trace.h"
#include "node/meeting.h"
#include "node/socket.h"

namespace verbena::node {

struct Node::State {
  State(Names node_names, Door node_door, Seat our_seat)
      : names(std::move(node_names)), door(std::move(node_door)), seat(std::move(our_seat)) {}

  static Result<std::unique_ptr<State>> join(std::string_view name) {
    TRY(check_users_are_distinct());
    Names names{name};
    Door door = TRY(Door::approach(names.door()));
    Seat seat = TRY(meet(names, door));
    return std::make_unique<State>(std::move(names), std::move(door), std::move(seat));
  }

  Names names;
  Door door;
  Seat seat;
  Registry& registry = seat.memory.as<Registry>();
  Groups groups{registry.groups, seat.roster};
  PortTable ports{registry.ports, seat.roster};
  pid_t process = getpid();
};

namespace {

/// Joining waits, and our caller holds locks meanwhile.
class CancellationDeferred {
 public:
  CancellationDeferred() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous_); }
  ~CancellationDeferred() { pthread_setcancelstate(previous_, nullptr); }

 private:
  int previous_ = 0;
};

}  // namespace

Result<std::unique_ptr<Node>> Node::join() { return join(setting(Setting::node).value_or("")); }

Result<std::unique_ptr<Node>> Node::join(std::string_view name) {
  TRY(check_node_name(name));
  const CancellationDeferred deferred;
  const std::string which = name.empty() ? "the node" : fmt::format("the node \"{}\"", name);
  auto state = State::join(name);
  if (!state) return fail_setup(state.error().code, "cannot join {}: {}", which, state.error().why);
  std::unique_ptr<Node> node{new Node{std::move(*state)}};
  VERBENA_TRACE(trace::Topic::node, "joined {} in slot {}", which, node->self().slot());
  return node;
}

Node::Node(std::unique_ptr<State> state) : state_(std::move(state)) {}

Node::~Node() {
  if (state_->process == getpid()) state_->seat.roster.resign();
}

Member Node::self() const { return state_->seat.roster.self(); }
bool Node::is_alive(Member member) const { return state_->seat.roster.is_alive(member); }
Member Node::member_in(unsigned slot) const { return state_->seat.roster.member_in(slot); }
Member Node::owner_of(Qpn qpn) const { return state_->seat.roster.owner_of_block(block_of(qpn)); }
Members Node::members() const { return state_->seat.roster.live_members(); }
Result<unsigned> Node::claim_block() { return state_->seat.roster.claim_block(); }

pid_t Node::process_of(Member member) const {
  return state_->seat.roster.process_of(member).value_or(0);
}

Noticeboard& Node::noticeboard(unsigned slot) const {
  return state_->registry.noticeboards[slot % slot_count];
}

net::GidIndexes& Node::gid_indexes() const { return state_->registry.gid_indexes; }

Result<> Node::join_group(const Gid& group) { return state_->groups.join(group); }
void Node::leave_group(const Gid& group) { state_->groups.leave(group); }
Members Node::members_of(const Gid& group) const { return state_->groups.members_of(group); }

PortTable& Node::ports() { return state_->ports; }

Result<Fd> Node::dial(Member member) const {
  // Its socket proves nothing: a child that it forked may still hold that.
  if (!is_alive(member))
    return fail(ECONNREFUSED, "the process in slot {} of the node has ended", member.slot());
  auto connection = connect_to(state_->names.member(state_->seat.registry, member));
  if (!connection) is_alive(member);
  return connection;
}

int Node::listening_descriptor() const { return state_->seat.listener.get(); }
Result<Fd> Node::accept() { return accept_from(listening_descriptor()); }

int Node::door_descriptor() const { return state_->door.descriptor(); }
void Node::serve() { state_->door.serve(state_->seat.memory.descriptor()); }

void Node::abandon() {
  state_->door.abandon();
  state_->seat.listener = {};
  state_->seat.memory.close_descriptor();
}

}  // namespace verbena::node
