#pragma once

#include "cm/manager.h"

namespace verbena::watcher {

/// Closes the connections of processes that have gone. They have no owner left to be told anything.
class Undertaker final : cm::Handler {
 public:
  explicit Undertaker(mad::Link& link) : manager_(link, *this, Random::from_system(), {}) {}

  cm::Manager& manager() { return manager_; }

 private:
  void on_request(cm::Connection&, const cm::Request&, Time) override {}
  void on_reply(cm::Connection&, const cm::Offer&, Time) override {}
  void on_established(cm::Connection&, Bytes, Time) override {}
  void on_rejected(cm::Connection&, const wire::Rej&, Time) override {}
  void on_unanswered(cm::Connection&, wire::CmAttribute, cm::Silence, Time) override {}
  void on_disconnected(cm::Connection&, Bytes, Time) override {}
  void on_time_wait_exit(cm::Connection&, Time) override {}
  void on_lookup(cm::Connection&, const cm::Lookup&, Time) override {}
  void on_lookup_answer(cm::Connection&, const cm::LookupAnswer&, Time) override {}

  cm::Manager manager_;
};

}  // namespace verbena::watcher
