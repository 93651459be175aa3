#include "engine/faults.h"

#include "base/clock.h"
#include "base/settings.h"
#include "base/trace.h"
#include "engine/connection_manager.h"
#include "engine/control.h"
#include "engine/engine.h"
#include "engine/tap.h"

namespace verbena::engine {
namespace {

std::atomic<bool> removed_by_fault{false};
/// librdmacm's.
std::atomic<std::atomic<CallGate>*> shared_gate{nullptr};

Result<> ask_faults(const char* name) {
  const fault::Call* call = fault::call_named(name);
  return call != nullptr ? TRY(Engine::get())->faults().judge_call(*call) : Result<>{};
}

bool is_connected(const transport::Endpoint& endpoint) {
  return endpoint.type() != IBV_QPT_UD && endpoint.state() >= IBV_QPS_RTR &&
         endpoint.state() != IBV_QPS_ERR;
}

}  // namespace

// A forked child starts its faults anew.
Faults::Faults(Engine& engine) : engine_(engine) { removed_by_fault = false; }

Result<> Faults::start() {
  engine_.control().handle("fault", std::bind_front(&Faults::answer, this));
  const auto specs = setting(Setting::fault);
  if (!specs) return {};
  const Result<> installed = install(*specs, setting(Setting::seed).value_or("0"));
  if (!installed) return fail(EINVAL, "{}: {}", Setting::fault.name, installed.error().why);
  return {};
}

// While the engine starts, or on the background thread.
Result<> Faults::install(std::string_view specs, std::string_view seed) {
  auto fresh = TRY(fault::Injector::from_specs(specs, TRY(fault::parse_seed(seed)), now()));
  // `verbena fault all none` must not slow the processes that never had a fault.
  if (fresh.is_empty() && !alarm_) return {};
  if (!alarm_)
    alarm_ = TRY(Alarm::create(engine_.reactor(), std::bind_front(&Faults::advance, this)));
  TRY(engine_.tap().follow_faults(specs));
  if (fresh.has(fault::Action::fail_call)) close_call_gates();
  for (const Qpn qp : connected_qps()) fresh.on_connected(qp, now());
  {
    const std::lock_guard lock{mutex_};
    injector_ = std::move(fresh);
  }
  VERBENA_TRACE(trace::Topic::fault, "faults are now {}, with seed {}", specs, seed);
  advance(now());
  return {};
}

// The request is empty, or has the specs and the seed.
Result<std::string> Faults::answer(std::span<const std::string> arguments) {
  if (arguments.size() == 2) TRY(install(arguments[0], arguments[1]));
  const std::lock_guard lock{mutex_};
  return injector_.tally();
}

fault::Fate Faults::judge(const fault::Traffic& traffic) {
  if (engine_.port().is_held_down()) return {.dropped = true, .causes = "port-down"};
  const std::lock_guard lock{mutex_};
  return injector_.judge(traffic, now());
}

ibv_wc_status Faults::judge_work(Qpn qp) {
  const std::lock_guard lock{mutex_};
  const fault::Rule* rule = injector_.judge_work(now());
  if (rule == nullptr) return IBV_WC_SUCCESS;
  VERBENA_TRACE(trace::Topic::fault, "QP {:#x}: a work request fails, by the fault {}", raw(qp),
                rule->text);
  return static_cast<ibv_wc_status>(rule->code);
}

Result<> Faults::judge_call(const fault::Call& call) {
  if (removed_by_fault && call.error_without_device != 0)
    return fail(call.error_without_device, "the device is gone, by the fault remove-device");
  const std::lock_guard lock{mutex_};
  const fault::Rule* rule = injector_.judge_call(call.name, now());
  if (rule == nullptr) return {};
  return fail(rule->code, "it fails by the fault {}", rule->text);
}

void Faults::on_connected(Qpn qp) {
  const std::lock_guard lock{mutex_};
  injector_.on_connected(qp, now());
  if (const Time deadline = injector_.deadline(); deadline != never) alarm_->ring_by(deadline);
}

void Faults::advance(Time time) {
  std::unique_lock lock{mutex_};
  const fault::Injector::Due due = injector_.advance(time);
  alarm_->ring_by(injector_.deadline());
  lock.unlock();

  if (removed_by_fault) return;
  break_connections(due.breaks_all ? connected_qps() : due.broken);
  set_port_down(due.port_is_down);
  if (due.removes_device) remove_device();
}

std::set<Qpn> Faults::connected_qps() {
  std::set<Qpn> qps;
  engine_.device().for_each_qp([&](transport::Endpoint& endpoint) {
    if (is_connected(endpoint)) qps.insert(endpoint.number());
  });
  return qps;
}

void Faults::break_connections(const std::set<Qpn>& qps) {
  if (qps.empty()) return;
  // Under the connection manager's lock, so that a program that sees its QP fail, and disconnects,
  // does not get ahead of this.
  engine_.connections().with_agent([&](cma::Agent& agent) {
    engine_.device().for_each_qp([&](transport::Endpoint& endpoint) {
      if (!qps.contains(endpoint.number()) || !is_connected(endpoint)) return;
      VERBENA_TRACE(trace::Topic::fault, "QP {:#x}: its connection ends, by the fault break",
                    raw(endpoint.number()));
      endpoint.fail(IBV_EVENT_QP_FATAL);
    });
    agent.break_connections([&](Qpn qp) { return qps.contains(qp); }, now());
  });
}

void Faults::set_port_down(bool down) {
  if (engine_.port().is_held_down() == down) return;
  VERBENA_TRACE(trace::Topic::fault, "the port is {}, by the fault port-down",
                down ? "down" : "up again");
  engine_.port().hold_down(down);
  engine_.device().report_port_event(down ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE);
}

// As in the kernel, the connections are closed while the device can still tell the peers.
void Faults::remove_device() {
  VERBENA_TRACE(trace::Topic::fault, "the device is gone, by the fault remove-device");
  removed_by_fault = true;
  close_call_gates();
  engine_.device().report_port_event(IBV_EVENT_DEVICE_FATAL);
  engine_.connections().with_agent(
      [](cma::Agent& agent) { agent.device_removed(std::nullopt, now()); });
  engine_.port().hold_down(true);
  engine_.device().for_each_qp([](transport::Endpoint& endpoint) { endpoint.fail(std::nullopt); });
}

void Faults::close_call_gates() {
  call_gate = ask_faults;
  if (std::atomic<CallGate>* gate = shared_gate.load()) *gate = ask_faults;
}

void Faults::share_call_gate(std::atomic<CallGate>& gate) {
  shared_gate = &gate;
  if (call_gate.load() != nullptr) gate = ask_faults;
}

bool Faults::device_is_removed() { return removed_by_fault; }

}  // namespace verbena::engine
