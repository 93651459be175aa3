#pragma once

#include <atomic>
#include <thread>

#include "acm/event_loop.h"
#include "mad/agent.h"

namespace verbena::acm {

/// A port's management queue pairs, through libibumad. A thread of its own waits for MADs and hands
/// them to the event loop, since under ibsim the descriptor cannot be polled along with others.
class UmadPort final : public mad::Link {
 public:
  using Receiver = std::function<void(const mad::Address& from, Bytes mad)>;

  /// Registers for the SA's answers, and for its reports if `want_reports` and nobody else has.
  static Result<std::unique_ptr<UmadPort>> open(const std::string& device, unsigned port,
                                                bool want_reports);
  ~UmadPort();

  bool is_registered_for_reports() const { return reports_; }
  Result<void> register_for_smps();
  void set_pkey_index(std::uint16_t index) { pkey_index_ = index; }

  void start(EventLoop& loop, Receiver receiver);
  void transmit(const mad::Address& to, const wire::Mad& mad, Duration response_time) override;

 private:
  struct Arrival {
    mad::Address from;
    std::vector<std::uint8_t> mad;
  };

  explicit UmadPort(int fd) : fd_(fd) {}
  std::vector<Arrival> drain(std::vector<std::uint8_t>& buffer) const;

  /// It stays open until the process ends: ibsim's library crashes on a MAD for a closed port.
  int fd_;
  int sa_agent_ = -1, lid_routed_agent_ = -1, directed_agent_ = -1;
  bool reports_ = false;
  std::uint16_t pkey_index_ = 0;
  Receiver receiver_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace verbena::acm
