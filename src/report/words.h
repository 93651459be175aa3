#pragma once

// How a report spells times, sizes, ends and steps.

#include <string>

#include "report/connection.h"

namespace verbena::report {

/// "12.3 ms", to three figures.
std::string in_words(Duration duration);
/// "4.803742", in seconds.
std::string as_timestamp(Duration time);
std::string as_size(std::uint64_t bytes);
/// "1 packet", "12,000 packets".
std::string counted(std::uint64_t count, std::string_view noun);
std::string grouped(std::uint64_t count);

/// "the client", or its address where the capture does not show which side that is.
std::string role_of(const Connection& connection, Side side);
/// "192.0.2.1:7174", or with the QP or service ID if there is no port.
std::string address_of(const Connection& connection, Side side);
/// "RC", "UD" and so on, or "-".
std::string_view service_of(const Connection& connection);

std::string_view operation_name(wire::Opcode opcode);
std::string_view nak_name(wire::NakCode code);
std::string label_of(const Step& step);

}  // namespace verbena::report
