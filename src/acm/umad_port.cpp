#include "acm/umad_port.h"

#include <infiniband/umad.h>

#include "acm/log.h"
#include "wire/sa.h"
#include "wire/smp.h"

namespace verbena::acm {
namespace {

constexpr std::chrono::milliseconds stop_check_period{250};

/// Asks for the unsolicited MADs of one method, or for none.
int register_agent(int fd, wire::MadClass mad_class, int version,
                   std::optional<wire::Method> method) {
  std::array<long, 16 / sizeof(long)> methods{method ? 1L << raw(*method) : 0};
  const int rmpp_version = mad_class == wire::MadClass::sa ? 1 : 0;
  return umad_register(fd, raw(mad_class), version, rmpp_version,
                       method ? methods.data() : nullptr);
}

}  // namespace

Result<std::unique_ptr<UmadPort>> UmadPort::open(const std::string& device, unsigned port,
                                                 bool want_reports) {
  const int fd = umad_open_port(device.c_str(), port);
  if (fd < 0) {
    return fail(
        -fd, "cannot open the umad device of {} port {} ({}): is ib_umad loaded, and is this root?",
        device, port, std::strerror(-fd));
  }
  std::unique_ptr<UmadPort> self{new UmadPort{fd}};
  if (want_reports) {
    self->sa_agent_ =
        register_agent(fd, wire::MadClass::sa, wire::sa_class_version, wire::Method::report);
    self->reports_ = self->sa_agent_ >= 0;
  }
  if (!self->reports_)
    self->sa_agent_ = register_agent(fd, wire::MadClass::sa, wire::sa_class_version, {});
  if (self->sa_agent_ < 0)
    return fail(EPERM, "cannot register for SA MADs on {} port {}", device, port);
  return self;
}

UmadPort::~UmadPort() {
  stopping_ = true;
  if (thread_.joinable()) thread_.join();
}

Result<void> UmadPort::register_for_smps() {
  lid_routed_agent_ =
      register_agent(fd_, wire::lid_routed_class, wire::smp_class_version, wire::Method::get);
  directed_agent_ =
      register_agent(fd_, wire::directed_route_class, wire::smp_class_version, wire::Method::get);
  if (lid_routed_agent_ < 0 || directed_agent_ < 0) return fail(EPERM, "cannot register for SMPs");
  return {};
}

void UmadPort::start(EventLoop& loop, Receiver receiver) {
  receiver_ = std::move(receiver);
  thread_ = std::thread{[this, &loop] {
    std::vector<std::uint8_t> buffer(sizeof(ib_user_mad) + wire::mad_size);
    while (!stopping_) {
      const int waited = umad_poll(fd_, stop_check_period.count());
      if (waited == -ETIMEDOUT) continue;
      errno = 0;
      std::vector<Arrival> arrivals = drain(buffer);
      if (!arrivals.empty()) {
        loop.post([this, arrivals = std::move(arrivals)] {
          for (const Arrival& arrival : arrivals) receiver_(arrival.from, arrival.mad);
        });
      } else if (errno != EAGAIN) {
        // A device that was removed stays readable.
        std::this_thread::sleep_for(stop_check_period);
      }
    }
  }};
}

std::vector<UmadPort::Arrival> UmadPort::drain(std::vector<std::uint8_t>& buffer) const {
  std::vector<Arrival> arrivals;
  while (true) {
    int length = buffer.size() - umad_size();
    const int result = umad_recv(fd_, buffer.data(), &length, 0);
    if (result == -ENOSPC) {
      buffer.resize(sizeof(ib_user_mad) + length);
      continue;
    }
    if (result < 0) return arrivals;
    // A send that timed out comes back with a status. The agent keeps its own timers.
    if (umad_status(buffer.data()) != 0) continue;
    const ib_mad_addr* from = umad_get_mad_addr(buffer.data());
    const auto* mad = static_cast<const std::uint8_t*>(umad_get_mad(buffer.data()));
    arrivals.push_back({{.remote_qpn = Qpn{be32toh(from->qpn)},
                         .remote_lid = Lid{be16toh(from->lid)},
                         .sl = from->sl},
                        {mad, mad + length}});
  }
}

void UmadPort::transmit(const mad::Address& to, const wire::Mad& mad, Duration response_time) {
  const wire::MadClass mad_class = wire::header_of(mad).mad_class;
  const int agent = mad_class == wire::MadClass::sa       ? sa_agent_
                    : mad_class == wire::lid_routed_class ? lid_routed_agent_
                                                          : directed_agent_;
  alignas(std::uint64_t) std::array<std::uint8_t, sizeof(ib_user_mad) + wire::mad_size> buffer{};
  std::memcpy(umad_get_mad(buffer.data()), mad.data(), mad.size());
  const bool to_sa = agent == sa_agent_;
  umad_set_addr(buffer.data(), raw(to.remote_lid), to_sa ? raw(to.remote_qpn) : 0, to.sl,
                to_sa ? management_qkey : 0);
  umad_set_pkey(buffer.data(), pkey_index_);
  // The kernel drops a response for which no send is waiting.
  const int timeout = std::chrono::ceil<std::chrono::milliseconds>(response_time).count();
  if (const int result = umad_send(fd_, agent, buffer.data(), mad.size(), timeout, 0); result < 0) {
    log(Level::detail, "cannot send a MAD to LID {}: {}", raw(to.remote_lid),
        std::strerror(-result));
  }
}

}  // namespace verbena::acm
