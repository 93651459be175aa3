// Scenarios, and how they print what they observe. A scenario asserts nothing: its output is
// compared with a recording, so it must print nothing that differs between runs or devices.
#pragma once

#include <sys/types.h>

#include <cerrno>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace differential {

using Body = std::function<void()>;

std::map<std::string, Body>& scenarios();

inline bool add_scenario(const std::string& name, const Body& body) {
  return scenarios().emplace(name, body).second;
}

#define SCENARIO(name)                                          \
  void name();                                                  \
  const bool name##_added = add_scenario(#name, Body{&(name)}); \
  void name()

// What must come is given long enough for a busy machine. What must not come is given a moment, so
// load can only hide a fault, never invent one.
inline constexpr int patience_ms = 20'000;
inline constexpr int moment_ms = 50;
// For what one stack delivers and another does not.
inline constexpr int grace_ms = 2000;

void say(const char* format, ...) __attribute__((format(printf, 1, 2)));
[[noreturn]] void give_up(const std::string& why);

std::string error_name(int error);
// "0", "-1 EINVAL" for a call that sets errno, or "EINVAL" for one that returns it.
std::string outcome(long result);
std::string outcome(const void* result);

template <class Result>
Result observed(const std::string& what, Result result) {
  say("%s -> %s", what.c_str(), outcome(result).c_str());
  return result;
}

// An expression's text, however the source wraps it.
std::string unwrapped(std::string_view source);

template <class Result>
Result observed_call(const char* source, Result result) {
  const int error = errno;
  const std::string what = unwrapped(source);
  errno = error;
  return observed(what, result);
}

inline void required(const char* source, long result) {
  if (result != 0) give_up(outcome(result) + " from " + unwrapped(source));
}

template <class Object>
Object* required(const char* source, Object* result) {
  if (!result) give_up(outcome(result) + " from " + unwrapped(source));
  return result;
}

inline void clear_errno() { errno = 0; }

// Prints a call and its outcome.
#define SEE(...) (clear_errno(), observed_call(#__VA_ARGS__, (__VA_ARGS__)))
// Prints an expression and its value.
#define SHOW(...) say("%s = %lld", unwrapped(#__VA_ARGS__).c_str(), (long long)(__VA_ARGS__))
// A step of the set-up: silent unless it fails, which ends the scenario.
#define MUST(...) required(#__VA_ARGS__, (__VA_ARGS__))

bool readable(int fd, int within_ms = patience_ms);
void set_nonblocking(int fd);
void pause_ms(int milliseconds);
bool holds_within(int milliseconds, const std::function<bool()>& condition);

// Runs `body` in a child process, and prints "crash" or "hang" if that is how it ends.
void isolated(const Body& body);
// Shortens the time limit, before a call that is known to hang on the stock stack.
void may_hang();

// Runs `call` on another thread, prints whether it is still inside after a moment, then runs
// `release` and waits for it.
void observe_blocking(const char* what, const std::function<int()>& call, const Body& release);

// A second process that takes turns with the scenario, so that their output never interleaves.
// The stock libraries do not survive fork: create it before the first RDMA call.
class Peer {
 public:
  // The body starts with the first turn, and calls its argument to end each turn.
  explicit Peer(const std::function<void(const Body& end_turn)>& body);
  Peer(const Peer&) = delete;
  ~Peer() { kill(); }

  void take_turn() const;
  void kill();

 private:
  pid_t pid_ = 0;
  int socket_ = -1;
};

}  // namespace differential
