#pragma once

#include "acm/datagram_qp.h"
#include "acm/name_service.h"
#include "acm/port.h"
#include "sa/path_database.h"

namespace verbena::acm {

/// Puts an endpoint's name service on the subnet: its queue pair, and its multicast groups.
class MulticastNames final : NameService::Owner {
 public:
  static Result<std::unique_ptr<MulticastNames>> open(Services& services, Endpoint& endpoint,
                                                      sa::PathDatabase& database, Time now);
  ~MulticastNames();

  NameService& service() { return *names_; }
  const NameService& service() const { return *names_; }

 private:
  MulticastNames(Services& services, Endpoint& endpoint, sa::PathDatabase& database);
  void join(std::uint8_t rate, std::uint8_t mtu, Time now);

  bool is_local(const wire::AcmAddress& address) const override;
  void respond(const mad::Address& to, const wire::Mad& answer, Time now) override;
  void on_heard(const mad::Address& sender, const wire::McMemberRecord& group, Time now) override;
  void on_forgotten() override;

  Services& services_;
  Endpoint& endpoint_;
  sa::PathDatabase& database_;
  std::unique_ptr<DatagramQp> qp_;
  std::optional<NameService> names_;
  std::vector<sa::Groups::Holder> memberships_;
};

}  // namespace verbena::acm
