#pragma once

#include <infiniband/verbs.h>

#include "base/abi.h"
#include "engine/reactor.h"
#include "fault/calls.h"
#include "fault/injector.h"

namespace verbena::engine {

class Engine;

/// The faults that --fault or `verbena fault` has asked for: an injector with a lock and a clock.
/// It acts on calls, connections, the port and the device; the Tap acts on packets. Safe from any
/// thread, and the calls that judge may be made with any lock held.
class Faults {
 public:
  explicit Faults(Engine& engine);
  /// Once the engine has all its parts.
  Result<> start();

  fault::Fate judge(const fault::Traffic& traffic);
  ibv_wc_status judge_work(Qpn qp);
  Result<> judge_call(const fault::Call& call);
  void on_connected(Qpn qp);

  /// Makes the C entry points ask `judge_call`, which starts the engine.
  static void close_call_gates();
  static void share_call_gate(std::atomic<CallGate>& gate);
  static bool device_is_removed();

 private:
  Result<> install(std::string_view specs, std::string_view seed);
  Result<std::string> answer(std::span<const std::string> arguments);
  void advance(Time time);
  void break_connections(const std::set<Qpn>& qps);
  void set_port_down(bool down);
  void remove_device();
  std::set<Qpn> connected_qps();

  Engine& engine_;
  std::unique_ptr<Alarm> alarm_;
  Mutex mutex_;
  fault::Injector injector_;
};

}  // namespace verbena::engine
