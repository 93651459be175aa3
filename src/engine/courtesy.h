#pragma once

namespace verbena::engine {

/// With one CPU, a program that writes to its peer and then spins on memory for the answer would
/// keep the peer from running for a whole time slice. So its thread yields after such a write, when
/// this object ends. No lock may be held then.
class Courtesy {
 public:
  ~Courtesy() {
    if (owed) [[unlikely]]
      give_way();
  }

  static void note_direct_write();

 private:
  static void give_way();

  [[gnu::tls_model("initial-exec")]] static inline thread_local bool owed = false;
};

}  // namespace verbena::engine
