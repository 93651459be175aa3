#pragma once

#include "engine/reactor.h"

namespace verbena::engine {

class Engine;

/// For --keepalive: probes idle RC peers on other hosts, and disconnects those that stay silent.
class Keepalive {
 public:
  /// Null unless the setting asks for it.
  static Result<std::unique_ptr<Keepalive>> create(Engine& engine);
  Keepalive(Engine& engine, Duration limit) : engine_(engine), limit_(limit) {}

 private:
  void run_round(Time time);

  Engine& engine_;
  Duration limit_;
  std::unique_ptr<Alarm> alarm_;
};

}  // namespace verbena::engine
