#include "engine/last_thread.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

#include "base/threads.h"
#include "base/time.h"

namespace verbena::engine {
namespace {

enum Condition : unsigned { engine_started = 1, main_thread_ended = 2, both_conditions = 3 };
std::atomic<unsigned> conditions{0};

// A listing can miss a thread that starts meanwhile, so the kernel's count has the last word.
bool only_ours_are_left() {
  std::error_code error;
  unsigned lasting = 0;
  for (std::filesystem::directory_iterator task{"/proc/self/task", error}, end; task != end;
       task.increment(error)) {
    std::string name;
    std::ifstream{task->path() / "comm"} >> name;
    lasting += name.starts_with(lasting_thread_prefix) ? 1 : 0;
  }
  std::ifstream status{"/proc/self/status"};
  for (std::string word; status >> word && word != "Threads:";) continue;
  // The main thread stays in the count until the process ends.
  unsigned threads = 0;
  return status >> threads && threads == lasting + 1;
}

void note(Condition condition) {
  const unsigned before = conditions.fetch_or(condition);
  if (before == both_conditions || (before | condition) != both_conditions) return;
  std::ignore = start_thread("verbena/exit", [] {
    do std::this_thread::sleep_for(50ms);
    while (!only_ours_are_left());
    std::exit(0);
  });
}

// Only the main thread can ask to be told of its own end, and it may never call us.
[[gnu::constructor]] void watch_main_thread() {
  static pthread_key_t key;
  if (pthread_key_create(&key, [](void*) { note(main_thread_ended); }) != 0) return;
  if (gettid() == getpid()) pthread_setspecific(key, &conditions);
  pthread_atfork(nullptr, nullptr, [] {
    conditions = 0;
    pthread_setspecific(key, &conditions);
  });
}

}  // namespace

void end_with_the_programs_threads() { note(engine_started); }

}  // namespace verbena::engine
