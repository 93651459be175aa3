#pragma once

#include <gtest/gtest.h>

#include <string>

/// Whether a line of the text matches the extended regular expression.
bool has_match(const std::string& text, const std::string& pattern);

/// Reads what the test adds to the JSON lines in $VERBENA_TRACE_FILE.
class TraceReader : public testing::Test {
 protected:
  TraceReader();

  /// Waits for a failure whose message and advice match these extended regular expressions. The
  /// first must match the whole message, and the second the start of the advice.
  testing::AssertionResult explains(const std::string& cause, const std::string& advice) const;
  /// The same, for a refusal whose cause is all that there is to say.
  testing::AssertionResult explains(const std::string& cause) const;
  std::string new_lines() const;

 private:
  testing::AssertionResult awaits(const std::string& pattern) const;

  std::size_t start_ = 0;
};
