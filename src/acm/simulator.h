#pragma once

#include <list>

#include "acm/device.h"
#include "acm/umad_port.h"
#include "sa/prefetch.h"

namespace verbena::acm {

/// What a port of ibsim needs that a real one does not. Its sysfs files are a snapshot, so the
/// attributes are read with subnet management packets, and the SA's reports reach only a process
/// that claims to be a subnet manager.
class Simulator final : mad::Requester {
 public:
  /// Gets the port's information and P_Keys, but no GIDs.
  using Done = std::function<void(Result<PortAttributes>, Time)>;

  Simulator(UmadPort& umad, Guid port_guid);

  /// Reads any port of the subnet, or this one for the permissive LID.
  void read_port(Lid lid, Time now, Done done);

  /// Asks the port that has the LID for its GUID.
  void find_port(Lid lid, Time now, sa::PortFound found);
  /// Ends every `find_port` with ECANCELED.
  void cancel_finds(Time now);

  /// Makes reports arrive, by posing as a subnet manager that is not active.
  bool claim_reports(const std::string& device, unsigned port);

  void receive(const mad::Address& from, Bytes mad, Time now);
  Time deadline() const { return agent_.deadline(); }
  void advance(Time now) { agent_.advance(now); }

 private:
  /// Gets the attribute's bytes.
  using Handler = std::function<void(const Result<const std::uint8_t*>&, Time)>;
  struct Query {
    wire::SmpAttribute attribute;
    Handler handler;
    mad::SendPtr send;
    std::list<Query>::iterator place;
  };

  void ask(Lid lid, wire::SmpAttribute attribute, mad::Patience patience, Time now,
           Handler handler);
  void finish(Query& query, const Result<const std::uint8_t*>& result, Time now);

  void on_response(mad::Send& send, const mad::Address& from, Bytes response, Time now) override;
  void on_timeout(mad::Send& send, Time now) override;

  Guid port_guid_;
  mad::Agent agent_;
  std::list<Query> queries_;
};

}  // namespace verbena::acm
