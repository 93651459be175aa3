#pragma once

// MAD transactions: the one place that builds sends, repeats them, matches their responses and
// gives up on them. It owns no socket or clock.
//
//   send_ = agent.allocate(to, mad, {.timeout = 1s, .retries = 3}, *this, context);
//   agent.post(*send_, now);  // ends in on_response or on_timeout, unless send_ is destroyed first

#include <boost/intrusive/list.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <memory>

#include "base/random.h"
#include "base/timer_queue.h"
#include "mad/address.h"
#include "wire/mad.h"

namespace verbena::mad {

class Agent;
class Send;

/// Carries MADs, and may lose them. It must not call back into the agent or the agent's owner.
class Link {
 public:
  /// `response_time` is how long a response stays welcome, which umad needs to know. It is zero
  /// for a MAD whose method has no response.
  virtual void transmit(const Address& to, const wire::Mad& mad, Duration response_time) = 0;
  /// If so, the receiver may take as long as it likes: news of its death ends the wait.
  virtual bool is_lossless(const Address& to) const { return to.is_local(); }

 protected:
  ~Link() = default;
};

/// Learns how its sends end. It may destroy or post any send from these calls, this one included.
class Requester {
 public:
  /// `response` is a whole MAD, or more where the kernel reassembled one.
  virtual void on_response(Send& /*send*/, const Address& /*from*/, Bytes /*response*/,
                           Time /*now*/) {}
  virtual void on_timeout(Send& send, Time now) = 0;
  /// Comes just before a timed repeat. It may redirect the send, but not destroy or post it.
  virtual void on_retry(Send& /*send*/) {}

 protected:
  ~Requester() = default;
};

/// How long a send waits: `timeout` for the first attempt and for each of `retries`. Early retries
/// add attempts within that time, and never shorten it.
struct Patience {
  Duration timeout{};
  unsigned retries = 0;
  /// Gives up after this long, if that is sooner.
  Duration limit = Duration::max();

  Duration total() const { return std::min(limit, timeout * (retries + 1)); }
};

struct Options {
  /// The wait before the first repeat. It doubles up to the send's timeout.
  Duration first_retry = 200ms;
  /// The most sends that await a response at once, or 0 for any number. Others wait their turn, and
  /// their time starts when it comes. A "busy" response halves the window, and answers reopen it.
  std::size_t window = 0;
  /// Gives each attempt its own transaction ID, since umad refuses one that is still pending.
  bool fresh_tid_per_attempt = false;
  /// Takes a response from any sender, as one to a multicast request always is.
  bool any_responder = false;
};

struct Counters {
  std::uint64_t sent = 0, retries = 0, responses = 0, busy = 0, unmatched = 0, timeouts = 0;
};

/// A send buffer. Destroying it cancels it, so a superseded send can never report a failure.
class Send : public Timed {
 public:
  Send(const Send&) = delete;
  Send& operator=(const Send&) = delete;
  ~Send();

  /// Both may be changed between attempts.
  Address to;
  wire::Mad mad;

  template <class T>
  T* context() const {
    return static_cast<T*>(context_);
  }
  /// Transmissions since it was posted.
  unsigned attempts() const { return attempts_; }
  bool is_pending() const { return stage_ != Stage::idle; }

 private:
  friend Agent;
  enum class Stage : std::uint8_t { idle, queued, in_flight };
  using QueueHook = boost::intrusive::list_member_hook<
      boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

  Send(Agent& agent, const Address& destination, const wire::Mad& bytes, Patience patience,
       Requester& requester, void* context);

  Agent& agent_;
  Requester& requester_;
  void* context_;
  Patience patience_;
  Duration interval_{};
  Time give_up_at_ = never;
  QueueHook queue_hook_;
  /// The part of the transaction ID that finds this send, or 0 if its method has no response.
  std::uint32_t serial_ = 0;
  unsigned attempts_ = 0;
  Stage stage_ = Stage::idle;
};

using SendPtr = std::unique_ptr<Send>;

/// It must outlive its sends. Not thread-safe.
class Agent {
 public:
  Agent(Link& link, Random random, Options options = {});
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;

  /// Builds a send. If the MAD's method has a response, the agent chooses the low half of the
  /// transaction ID. If not, as in the CM, it is repeated as it is until its owner destroys it.
  SendPtr allocate(const Address& to, const wire::Mad& mad, Patience patience, Requester& requester,
                   void* context = nullptr);

  /// Starts a send, or starts it again. One to a local peer never times out, unless `expire_in`
  /// says so: a stopped process is not a dead one.
  void post(Send& send, Time now);

  /// Transmits a MAD that needs no answer, such as a response.
  void send_once(const Address& to, const wire::Mad& mad);

  /// Transmits a send again at once, and leaves its timers as they are.
  void repeat(Send& send);

  /// The peer asked for time: waits at least `more` from now, and repeats at the slowest rate.
  void extend(Send& send, Duration more, Time now);

  /// Gives up after `limit` from now at the latest, even on a local peer.
  void expire_in(Send& send, Duration limit, Time now);

  /// Ends the send that a response answers, by transaction ID, class and sender. Returns false,
  /// having done nothing, if the MAD is not a response.
  bool receive(const Address& from, Bytes mad, Time now);

  /// When `advance` next has work. A cancel that frees room in the window makes that at once.
  Time deadline() const;
  void advance(Time now);

  std::size_t in_flight() const { return in_flight_; }
  std::size_t queued() const { return queued_; }
  const Counters& counters() const { return counters_; }

 private:
  friend Send;
  using Queue = boost::intrusive::list<
      Send, boost::intrusive::member_hook<Send, Send::QueueHook, &Send::queue_hook_>,
      boost::intrusive::constant_time_size<false>>;

  bool has_room() const { return window_ == 0 || in_flight_ < window_; }
  void start_queued(Time now);
  void start(Send& send, Time now);
  void transmit(Send& send);
  void schedule_retry(Send& send, Time now);
  void finish(Send& send);

  Link& link_;
  Random random_;
  Options options_;
  std::size_t window_;
  std::size_t in_flight_ = 0, queued_ = 0;
  std::uint32_t last_serial_;
  boost::unordered_flat_map<std::uint32_t, Send*> by_serial_;
  TimerQueue<Send> timers_;
  Queue queue_;
  Counters counters_;
};

}  // namespace verbena::mad
