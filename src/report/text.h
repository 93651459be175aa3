#pragma once

// The report for a terminal, in pieces that can be printed as the capture is read.

#include "report/summary.h"

namespace verbena::report {

/// Lets the caller colour an outcome.
using Highlight = std::function<std::string(Health, std::string_view)>;

std::string text_heading();
std::string text_entry(const Connection& connection, const Verdict& verdict,
                       const Highlight& highlight);
std::string text_summary(const Summary& summary, const Census& census);

}  // namespace verbena::report
