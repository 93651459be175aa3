#include "engine/engine.h"

#include <pthread.h>

#include <cstdlib>

#include "base/clock.h"
#include "base/settings.h"
#include "base/threads.h"
#include "engine/census.h"
#include "engine/connection_manager.h"
#include "engine/control.h"
#include "engine/faults.h"
#include "engine/keepalive.h"
#include "engine/last_thread.h"
#include "engine/tap.h"
#include "engine/udp_link.h"
#include "node/census.h"

namespace verbena::engine {
namespace {

Mutex starting;
std::atomic<Engine*> running{nullptr};

// Not with atexit: the program's own handlers and destructors may still use its connections.
[[gnu::destructor]] void leave_network() {
  Engine* engine = running.load();
  if (engine != nullptr && engine->udp_link() != nullptr) engine->udp_link()->leave_network();
}

}  // namespace

Engine::~Engine() = default;

Result<Engine*> Engine::get() {
  if (Engine* engine = running.load(std::memory_order_acquire)) return engine;
  // Start-up makes calls that are cancellation points, which the calls that trigger it are not.
  const Uncancellable uncancellable;
  static std::once_flag hooked;
  std::call_once(hooked, install_process_hooks);

  const std::lock_guard lock{starting};
  if (running.load() == nullptr) {
    auto engine = std::make_unique<Engine>();
    if (Result<> started = engine->start(); !started) {
      return fail_setup(started.error().code, "{}", started.error().why);
    }
    running = engine.release();
    end_with_the_programs_threads();
  }
  return running.load();
}

Result<> Engine::start() {
  const Identity identity = TRY(Identity::of_process());
  node_ = TRY(node::Node::join(identity.node));
  interfaces_ =
      TRY(net::Interfaces::open(setting(Setting::network).value_or(""), &node_->gid_indexes()));
  port_ = identity.host != nullptr ? open_infiniband_port(*this, *identity.host)
                                   : open_roce_port(*this);
  reactor_ = TRY(Reactor::create());
  control_ = TRY(Control::create(*reactor_));
  progress_ = TRY(
      Progress::create(*reactor_, node::Doorbell::on(node_->noticeboard(node_->self().slot()))));
  device_ = TRY(Device::create(*this, identity.guid));
  local_links_ = std::make_unique<LocalLinks>(*node_, *reactor_, *progress_, *device_);
  if (interfaces_->network_enabled()) {
    udp_link_ = TRY(UdpLink::create(*this));
    progress_->add(*udp_link_);
    keepalive_ = TRY(Keepalive::create(*this));
  }
  connections_ = TRY(ConnectionManager::create(*this));
  control_->handle(node::census_request, [this](auto /*arguments*/) { return take_census(*this); });
  tap_ = std::make_unique<Tap>(*this);
  faults_ = std::make_unique<Faults>(*this);
  TRY(tap_->start());
  TRY(faults_->start());

  TRY(local_links_->start(
      [this](node::Member from, Bytes message) { connections_->on_message(from, message); },
      [this](node::Member member) {
        connections_->on_member_gone(member);
        device_->on_member_gone(member);
      }));
  TRY(reactor_->watch(node_->door_descriptor(), [this] { node_->serve(); }));
  if (port_->follows_interfaces()) {
    TRY(reactor_->watch(interfaces_->change_descriptor(), [this] { on_interfaces_changed(); }));
  }
  return reactor_->start();
}

void Engine::on_interfaces_changed() {
  const Result<net::Changes> changes = interfaces_->refresh();
  if (!changes) return;
  if (udp_link_) udp_link_->on_interfaces_changed(*changes);
  if (!changes->added.empty() || !changes->removed.empty()) {
    device_->report_port_event(IBV_EVENT_GID_CHANGE);
  }
  if (changes->port_active) {
    device_->report_port_event(*changes->port_active ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
  }
  connections_->on_interfaces_changed(*changes);
}

// A program may exit as soon as it sees a completion, while the thread that delivered it has yet to
// send the acknowledgement. That thread may also be waiting for a lock of ours, if a signal handler
// exits.
void Engine::finish_sending() {
  wait_for_readers(Guarded::objects, now() + 250ms);
  local_links_->finish_sending();
}

void Engine::before_fork() {
  local_links_->before_fork();
  if (udp_link_) udp_link_->before_fork();
}

void Engine::after_fork(bool in_child) {
  if (udp_link_) udp_link_->after_fork(in_child);
  local_links_->after_fork(in_child);
}

void Engine::abandon() {
  progress_->abandon();
  reactor_->abandon();
  control_->abandon();
  node_->abandon();
  forget_other_readers();
}

void Engine::install_process_hooks() {
  pthread_atfork(
      [] {
        starting.lock();
        if (Engine* engine = running.load()) engine->before_fork();
      },
      [] {
        if (Engine* engine = running.load()) engine->after_fork(false);
        starting.unlock();
      },
      [] {
        if (Engine* engine = running.exchange(nullptr)) {
          engine->after_fork(true);
          engine->abandon();
        }
        starting.unlock();
      });
  std::atexit([] {
    if (Engine* engine = running.load()) engine->finish_sending();
  });
}

}  // namespace verbena::engine
