#include "report/page.h"

#include <fmt/core.h>

#include "report/drawing.h"
#include "report/words.h"

namespace verbena::report {
namespace {

constexpr std::string_view style_sheet = R"css(
:root { color-scheme: light dark; --ink: #1d2129; --faint: #626b78; --rule: #cdd2da; --paper: #fff;
  --panel: #f5f6f8; --accent: #6840b8; --good: #17753a; --troubled: #945a00; --failed: #c2261f }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e6eb; --faint: #9ba3b0; --rule: #444b57;
  --paper: #16181d; --panel: #20232a; --accent: #b69bf2; --good: #63cf8a; --troubled: #f0b64e;
  --failed: #ff8a80 } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 58rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem; margin: 0 } h2 { font-size: 1.1rem; margin: 2rem 0 .4rem }
p { margin: .25rem 0 } .faint { color: var(--faint) }
.caveat { border-left: 3px solid var(--troubled); padding-left: .7rem; margin-top: .7rem }
details { background: var(--panel); border-radius: 6px; margin: .5rem 0; padding: .5rem .9rem }
summary { cursor: pointer } summary span { margin-right: .8rem; display: inline-block }
summary p { margin-left: 1.1rem } .outcome { font-weight: 600; min-width: 7rem }
.good { color: var(--good) } .troubled { color: var(--troubled) } .failed { color: var(--failed) }
.message { color: var(--accent) } .data { color: var(--faint) }
figure { margin: .6rem 0 0; overflow-x: auto }
svg { display: block; width: 100%; min-width: 560px; max-width: 760px; font-size: 13px; fill: currentColor }
svg .middle { text-anchor: middle } svg .end { text-anchor: end } svg .host { font-weight: 600 }
svg .pause { color: var(--troubled); font-weight: 600 } svg rect { fill: var(--accent) }
svg .rule { stroke: var(--rule); stroke-width: 1.5; fill: none } svg .shaft { stroke: currentColor }
svg .troubled .shaft { stroke-dasharray: 5 3 }
)css";

/// The first few of each section are unfolded.
constexpr std::size_t most_unfolded = 3;

std::string page_entry(const Connection& connection, const Verdict& verdict) {
  constexpr std::array<std::string_view, 3> health_styles{"good", "troubled", "failed"};
  std::string facts = fmt::format("at {} s", as_timestamp(connection.start));
  if (connection.service) facts += fmt::format(" · {}", service_of(connection));
  if (verdict.setup_time) facts += " · set up in " + in_words(*verdict.setup_time);
  if (verdict.retries > 0) facts += " · " + counted(verdict.retries, "repeated message");
  if (verdict.bytes > 0) facts += " · " + as_size(verdict.bytes);

  std::string html =
      fmt::format(R"(<summary><span class="faint">#{}</span><span class="outcome {}">{}</span>)"
                  R"(<span>{} → {}</span><p class="faint">{}</p>)",
                  connection.number, health_styles[raw(verdict.health)], name(verdict.outcome),
                  as_html(address_of(connection, Side::client)),
                  as_html(address_of(connection, Side::server)), as_html(facts));
  for (const std::string& finding : verdict.findings) html += "<p>" + as_html(finding) + "</p>";
  return html + "</summary><figure>" + ladder_diagram(connection) + "</figure>";
}

}  // namespace

void Page::add(const Connection& connection, const Verdict& verdict) {
  auto& entries = entries_[raw(verdict.health)];
  if (entries.size() == most_shown) {
    if (connection.number > entries.rbegin()->first) return;
    entries.erase(std::prev(entries.end()));
  }
  entries[connection.number] = page_entry(connection, verdict);
}

std::string Page::section(Health health, std::string_view heading, const Summary& summary) const {
  const auto& entries = entries_[raw(health)];
  if (entries.empty()) return {};
  std::string html = fmt::format("<h2>{}: {}</h2>\n", heading, grouped(summary.count(health)));
  if (summary.count(health) > entries.size())
    html += fmt::format("<p class=\"faint\">The first {} are shown.</p>\n", entries.size());
  std::size_t shown = 0;
  for (const auto& [number, entry] : entries)
    html += fmt::format("<details id=\"connection-{}\"{}>{}</details>\n", number,
                        shown++ < most_unfolded ? " open" : "", entry);
  return html;
}

std::string Page::html(std::string_view title, const Summary& summary, const Census& census,
                       const std::vector<std::string>& caveats) const {
  std::string page = fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}: RDMA connections</title>
<style>{1}</style>
<h1>{0}</h1>
<p>{2}</p>
<p class="faint">{3}</p>
)",
                                 as_html(title), style_sheet, summary.outcomes(), in_words(census));
  for (const std::string& caveat : caveats)
    page += "<p class=\"caveat\">Note: " + as_html(caveat) + "</p>\n";
  if (!summary.setup_times().empty())
    page += fmt::format("<h2>Set-up time</h2>\n<p>{}</p>\n<figure>{}</figure>\n",
                        summary.setup_time(), setup_histogram(summary));
  return page + section(Health::failed, "Failed", summary) +
         section(Health::troubled, "Delayed or troubled", summary) +
         section(Health::good, "Without trouble", summary) + "</html>\n";
}

}  // namespace verbena::report
