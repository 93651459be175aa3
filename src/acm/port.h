#pragma once

#include "acm/provider.h"
#include "acm/simulator.h"
#include "sa/groups.h"
#include "sa/subnet_watch.h"

namespace verbena::acm {

/// An InfiniBand port: its umad device, its one SA queue, and its provider while it is active.
class Port final : sa::SubnetWatch::Listener {
 public:
  class Owner : public Services {
   public:
    virtual Result<std::unique_ptr<Provider>> make_provider(Port& port) = 0;
    virtual std::vector<LocalAddress> addresses_of(const Endpoint& endpoint) const = 0;

   protected:
    ~Owner() = default;
  };

  static Result<std::unique_ptr<Port>> open(Owner& owner, const Device& device,
                                            Device::InfinibandPort identity);
  ~Port();

  const Device& device() const { return device_; }
  unsigned number() const { return identity_.number; }
  /// "mlx5_0 port 1"
  const std::string& name() const { return name_; }
  const PortAttributes& attributes() const { return attributes_; }
  const Gid& gid() const { return attributes_.gids.front(); }
  bool sa_has_qos() const { return sa_has_qos_; }
  /// The attributes have been read once, or could not be.
  bool has_started() const { return started_; }
  /// An earlier provider was closed, since the port changed.
  bool was_served_before() const { return was_served_; }

  sa::Queue& sa() { return queue_; }
  sa::Groups& groups() { return groups_; }
  /// Null on real hardware.
  Simulator* simulator() { return simulator_.get(); }
  /// Null while the port is not active.
  Provider* provider() { return provider_.get(); }
  /// Why the port had no provider when it was last active.
  const std::optional<Error>& refusal() const { return refusal_; }
  /// In the order of the P_Key table. There are some exactly while there is a provider.
  std::list<Endpoint>& endpoints() { return endpoints_; }

  /// Reads the attributes again, and follows what changed.
  void refresh(Time now);
  /// The subnet manager asks its clients to register again.
  void reregister(Time now);
  /// Asks the owner again for each endpoint's addresses.
  void update_addresses();
  /// Leaves groups and subscriptions. The SA has been told once the queue is idle.
  void stop(Time now);

  Time deadline() const;
  void advance(Time now);
  paths::PortFigures figures() const;

 private:
  Port(Owner& owner, const Device& device, Device::InfinibandPort identity,
       std::unique_ptr<UmadPort> umad);

  void receive(const mad::Address& from, Bytes mad);
  void follow(Result<PortAttributes> read, Time now);
  void activate(Time now);
  void deactivate(Time now);

  void on_doubt(Time now) override;
  void on_port_changed(const Gid& port, Time now) override;
  void on_new_manager(bool sa_has_qos, Time now) override;

  Owner& owner_;
  const Device& device_;
  Device::InfinibandPort identity_;
  std::string name_;
  std::unique_ptr<UmadPort> umad_;
  std::unique_ptr<Simulator> simulator_;
  sa::Queue queue_;
  sa::Groups groups_{queue_};

  PortAttributes attributes_;
  std::list<Endpoint> endpoints_;
  std::unique_ptr<Provider> provider_;
  std::optional<Error> refusal_;
  std::optional<sa::SubnetWatch> watch_;

  bool started_ = false, stopped_ = false, reading_ = false, was_served_ = false;
  bool hears_reports_ = false, knows_manager_ = false, sa_has_qos_;
  Time next_refresh_{}, next_join_retry_{};
  std::uint64_t manager_changes_ = 0, reports_ = 0;
};

}  // namespace verbena::acm
