#include "explain/trace_reader.h"

#include <regex.h>

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <thread>

bool has_match(const std::string& text, const std::string& pattern) {
  regex_t compiled;
  if (regcomp(&compiled, pattern.c_str(), REG_EXTENDED | REG_NEWLINE | REG_NOSUB) != 0)
    throw std::invalid_argument{pattern};
  const bool found = regexec(&compiled, text.c_str(), 0, nullptr, 0) == 0;
  regfree(&compiled);
  return found;
}

TraceReader::TraceReader() { start_ = new_lines().size(); }

std::string TraceReader::new_lines() const {
  const char* path = std::getenv("VERBENA_TRACE_FILE");
  if (path == nullptr) throw std::runtime_error{"run this with --trace=json --trace-file FILE"};
  std::ifstream file{path};
  file.seekg(static_cast<std::streamoff>(start_));
  return {std::istreambuf_iterator{file}, {}};
}

testing::AssertionResult TraceReader::explains(const std::string& cause,
                                               const std::string& advice) const {
  return awaits(cause + R"(","advice":")" + advice);
}

testing::AssertionResult TraceReader::explains(const std::string& cause) const {
  return awaits(cause + R"("\}$)");
}

testing::AssertionResult TraceReader::awaits(const std::string& pattern) const {
  using namespace std::chrono;
  const auto give_up = steady_clock::now() + 10s;
  while (!has_match(new_lines(), R"("failure":true,"message":")" + pattern)) {
    if (steady_clock::now() > give_up)
      return testing::AssertionFailure() << "the trace has only:\n" << new_lines();
    std::this_thread::sleep_for(1ms);
  }
  return testing::AssertionSuccess();
}
