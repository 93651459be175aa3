#include "report/words.h"

#include <fmt/core.h>

namespace verbena::report {
namespace {

std::string three_figures(double value, std::string_view unit) {
  return fmt::format("{:.{}f} {}", value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0, unit);
}

std::string message_label(const Step& step) {
  const wire::CmAttribute attribute{step.code};
  if (attribute == wire::CmAttribute::rej) return fmt::format("REJ, reason {}", step.detail);
  if (step.detail != 0) return fmt::format("{}, status {}", name(attribute), step.detail);
  return std::string{name(attribute)};
}

std::string request_label(const Step& step) {
  const wire::Opcode opcode{step.code};
  std::string label{operation_name(opcode)};
  if (!(traits(opcode) & wire::trait::atomic) &&
      (step.detail != 0 || traits(opcode) & wire::trait::last))
    label += " " + as_size(step.detail);
  return step.count > 1 ? grouped(step.count) + " × " + label : label;
}

}  // namespace

std::string in_words(Duration duration) {
  const auto nanoseconds = static_cast<double>(std::max(duration, Duration{}).count());
  if (nanoseconds < 999'500) return three_figures(nanoseconds / 1e3, "µs");
  if (nanoseconds < 999'500'000) return three_figures(nanoseconds / 1e6, "ms");
  return three_figures(nanoseconds / 1e9, "s");
}

std::string as_timestamp(Duration time) {
  return fmt::format("{:.6f}", std::chrono::duration<double>{time}.count());
}

std::string as_size(std::uint64_t bytes) {
  if (bytes < 10'000) return fmt::format("{} B", bytes);
  auto value = static_cast<double>(bytes);
  for (const std::string_view unit : {"KiB", "MiB", "GiB"}) {
    value /= 1024;
    if (value < 999.5) return three_figures(value, unit);
  }
  return three_figures(value / 1024, "TiB");
}

std::string grouped(std::uint64_t count) {
  std::string digits = std::to_string(count);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", grouped(count), noun, count == 1 ? "" : "s");
}

std::string role_of(const Connection& connection, Side side) {
  if (connection.kind == Connection::Kind::flow || connection.kind == Connection::Kind::joined)
    return to_string(connection.end(side).host);
  return side == Side::client ? "the client" : "the server";
}

std::string address_of(const Connection& connection, Side side) {
  const End& end = connection.end(side);
  std::string host = to_string(end.host);
  if (end.port)
    return fmt::format("{}:{}", end.host.is_ipv4() ? host : "[" + host + "]", *end.port);
  if (side == Side::server && connection.service_id != 0)
    return fmt::format("{} service {:#x}", host, connection.service_id);
  return end.qpn ? fmt::format("{} QP {:#x}", host, raw(*end.qpn)) : host;
}

std::string_view service_of(const Connection& connection) {
  if (!connection.service) return "-";
  switch (*connection.service) {
    case wire::Service::rc: return "RC";
    case wire::Service::uc: return "UC";
    case wire::Service::ud: return "UD";
    case wire::Service::xrc: return "XRC";
  }
  return "-";
}

std::string_view operation_name(wire::Opcode opcode) {
  const std::uint16_t has = traits(opcode);
  if (has & wire::trait::send) return "send";
  if (has & wire::trait::write) return "write";
  if (has & wire::trait::read) return "read";
  return operation_of(opcode) == wire::Operation::fetch_add ? "fetch-and-add" : "compare-and-swap";
}

std::string_view nak_name(wire::NakCode code) {
  switch (code) {
    case wire::NakCode::psn_sequence: return "sequence error";
    case wire::NakCode::invalid_request: return "invalid request";
    case wire::NakCode::remote_access: return "remote access error";
    case wire::NakCode::remote_operation: return "remote operation error";
  }
  return "undefined error";
}

std::string label_of(const Step& step) {
  const char* again = step.is_repeat ? " again" : "";
  switch (step.kind) {
    case Step::Kind::message: return message_label(step) + again;
    case Step::Kind::request: return request_label(step) + again;
    case Step::Kind::omission: return counted(step.count, "more step");
    case Step::Kind::nak: break;
  }
  if (wire::AckKind{step.code} == wire::AckKind::receiver_not_ready)
    return "NAK: receiver not ready";
  return fmt::format("NAK: {}", nak_name(static_cast<wire::NakCode>(step.detail)));
}

}  // namespace verbena::report
