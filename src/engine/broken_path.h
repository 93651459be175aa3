#pragma once

#include "transport/path.h"

namespace verbena::engine {

/// A route to a local process that has the wrong address: it loses what is sent. What the peer
/// sends still arrives, and packets keep their size, so a QP can migrate from it in mid-message.
class BrokenPath final : public transport::Path {
 public:
  explicit BrokenPath(std::shared_ptr<Path> intended)
      : Path({.segment_size = intended->traits().segment_size, .peer = intended->traits().peer}),
        intended_(std::move(intended)) {}

  bool send(const verbs::Route& /*route*/, Qpn source, const wire::Headers& headers,
            const verbs::Payload& /*payload*/) override {
    // A requester whose own path is sound runs no timer until it is told.
    if (headers.has(wire::trait::response)) bounce(headers.bth.dest_qp, source);
    return true;
  }
  void flush() override {}
  void bounce(Qpn requester, Qpn responder) override { intended_->bounce(requester, responder); }

 private:
  std::shared_ptr<Path> intended_;
};

}  // namespace verbena::engine
