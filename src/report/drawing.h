#pragma once

// The SVG figures of the HTML report. Their colours and fonts come from its style sheet.

#include "report/summary.h"

namespace verbena::report {

/// Text, made safe for an HTML element or attribute.
std::string as_html(std::string_view text);

std::string ladder_diagram(const Connection& connection);
/// Of set-up times, on a logarithmic scale. There must be at least one.
std::string setup_histogram(const Summary& summary);

}  // namespace verbena::report
