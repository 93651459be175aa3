#include "report/drawing.h"

#include <fmt/core.h>

#include <cmath>

#include "base/printable.h"
#include "report/words.h"

namespace verbena::report {
namespace {

constexpr int figure_width = 760;

std::string svg(int height, std::string_view description, std::string_view content) {
  return fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg>)",
                     figure_width, height, as_html(description), content);
}

std::string svg_text(int x, int y, std::string_view style, std::string_view text) {
  return fmt::format(R"(<text x="{}" y="{}" class="{}">{}</text>)", x, y, style, as_html(text));
}

constexpr int client_rail = 250;
constexpr int server_rail = 610;
constexpr int rung_height = 30;
/// A pause that the eye should not miss.
constexpr Duration long_pause = 100ms;

std::string_view style_of(const Step& step) {
  if (step.kind == Step::Kind::nak || (step.kind == Step::Kind::message && step.detail != 0))
    return "failed";
  if (step.is_repeat) return "troubled";
  return step.kind == Step::Kind::message ? "message" : "data";
}

std::string rung(const Step& step, int y) {
  std::string shapes = svg_text((client_rail + server_rail) / 2, y - 6, "middle", label_of(step));
  if (step.kind != Step::Kind::omission) {
    const bool rightwards = step.from == Side::client;
    const int tip = rightwards ? server_rail : client_rail;
    shapes += fmt::format(R"(<path class="shaft" d="M{0} {1}H{2}"/><path d="M{3} {1}l{4} -4v8z"/>)",
                          client_rail, y, server_rail, tip, rightwards ? -10 : 10);
  }
  return fmt::format(R"(<g class="{}">{}</g>)", style_of(step), shapes);
}

/// The histogram's bins are equal on a logarithmic scale, which spans whole powers of ten.
struct Bins {
  explicit Bins(const std::map<Duration, std::uint64_t>& times)
      : first_decade(static_cast<int>(decades(times.begin()->first))),
        decade_count(static_cast<int>(decades(times.rbegin()->first)) - first_decade + 1),
        per_decade(std::max(40 / decade_count, 1)),
        counts(static_cast<std::size_t>(decade_count * per_decade)) {
    for (const auto& [time, count] : times) {
      const auto bin = static_cast<std::size_t>((decades(time) - first_decade) * per_decade);
      counts[std::min(bin, counts.size() - 1)] += count;
    }
  }

  static double decades(Duration time) { return std::log10(std::max<double>(time.count(), 100)); }
  Duration edge(std::size_t bin) const {
    const double exponent = first_decade + static_cast<double>(bin) / per_decade;
    return Duration{std::llround(std::min(std::pow(10.0, exponent), 9e18))};
  }

  int first_decade, decade_count, per_decade;
  std::vector<std::uint64_t> counts;
};

}  // namespace

std::string as_html(std::string_view text) {
  std::string html;
  for (const char c : printable(text)) {
    const bool is_markup = std::string_view{"<>&\"'"}.contains(c);
    html += is_markup ? fmt::format("&#{};", int{c}) : std::string{c};
  }
  return html;
}

std::string ladder_diagram(const Connection& connection) {
  std::string shapes;
  int y = 26;
  Duration previous = connection.start;
  for (const Step& step : connection.steps) {
    y += rung_height;
    if (step.time - previous >= long_pause)
      shapes +=
          svg_text(client_rail - 100, y + 4, "end pause", "+" + in_words(step.time - previous));
    const Duration offset = step.time - connection.start;
    shapes += svg_text(client_rail - 14, y + 4, "end faint",
                       offset > Duration{} ? in_words(offset) : "0");
    shapes += rung(step, y);
    // A step that stands for several has no one time, so no pause after it is known.
    previous = step.count > 1 ? connection.last_seen : step.time;
  }
  for (const Side side : {Side::client, Side::server}) {
    const int x = side == Side::client ? client_rail : server_rail;
    shapes += svg_text(x, 16, "middle host", address_of(connection, side));
    shapes += fmt::format(R"(<path class="rule" d="M{} 26V{}"/>)", x, y + 14);
  }
  return svg(y + 20, fmt::format("The packets of connection {}", connection.number), shapes);
}

std::string setup_histogram(const Summary& summary) {
  constexpr int left = 70;
  constexpr int width = 640;
  constexpr int top = 14;
  constexpr int bottom = 150;
  const Bins bins{summary.setup_times()};
  const std::uint64_t tallest = *std::max_element(bins.counts.begin(), bins.counts.end());
  const auto x_of = [&](std::size_t bin) {
    return left + static_cast<int>(bin * width / bins.counts.size());
  };

  std::string shapes =
      svg_text(left - 8, top + 4, "end faint", grouped(tallest)) +
      svg_text(left - 8, bottom + 4, "end faint", "0") +
      fmt::format(R"(<path class="rule" d="M{0} {1}V{2}h{3}"/>)", left, top, bottom, width);
  const std::size_t bins_per_tick =
      bins.decade_count > 2 ? bins.per_decade : bins.counts.size() / 4;
  for (std::size_t bin = 0; bin <= bins.counts.size(); bin += bins_per_tick) {
    shapes += fmt::format(R"(<path class="rule" d="M{} {}v5"/>)", x_of(bin), bottom);
    shapes += svg_text(x_of(bin), bottom + 20, "middle faint", in_words(bins.edge(bin)));
  }
  for (std::size_t bin = 0; bin < bins.counts.size(); ++bin) {
    if (bins.counts[bin] == 0) continue;
    // A lone slow connection is what the reader is looking for, so no bar may vanish.
    const int height = std::max(static_cast<int>(bins.counts[bin] * (bottom - top) / tallest), 3);
    shapes += fmt::format(
        R"(<rect x="{}" y="{}" width="{}" height="{}"><title>{} to {}: {}</title></rect>)",
        x_of(bin) + 1, bottom - height, x_of(bin + 1) - x_of(bin) - 2, height,
        in_words(bins.edge(bin)), in_words(bins.edge(bin + 1)),
        counted(bins.counts[bin], "connection"));
  }
  return svg(bottom + 28, "Connections by set-up time: " + summary.setup_time(), shapes);
}

}  // namespace verbena::report
