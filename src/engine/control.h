#pragma once

#include <array>
#include <map>
#include <span>
#include <string>

#include "engine/reactor.h"

namespace verbena::engine {

/// Answers `node::ask`, on the background thread.
class Control {
 public:
  /// Takes the words after the first. The asker gets the text, or the error.
  using Handler = std::function<Result<std::string>(std::span<const std::string> arguments)>;

  static Result<std::unique_ptr<Control>> create(Reactor& reactor);
  explicit Control(Reactor& reactor) : reactor_(reactor) {}

  /// Only while the engine starts.
  void handle(std::string word, Handler handler) {
    handlers_[std::move(word)] = std::move(handler);
  }

  /// For a forked child.
  void abandon();

 private:
  void admit();
  void answer(Fd& asker);
  void dismiss(Fd& asker);

  Reactor& reactor_;
  Fd listener_;
  /// Those whose request has not come yet. A newcomer takes the place of the oldest.
  std::array<Fd, 16> askers_;
  std::size_t admitted_ = 0;
  std::map<std::string, Handler> handlers_;
};

}  // namespace verbena::engine
