#pragma once

#include "report/summary.h"

namespace verbena::report {

/// The report as one HTML page, which has no script and loads nothing.
class Page {
 public:
  /// Of each health. A browser cannot show many more diagrams.
  static constexpr std::size_t most_shown = 500;

  void add(const Connection& connection, const Verdict& verdict);
  std::string html(std::string_view title, const Summary& summary, const Census& census,
                   const std::vector<std::string>& caveats) const;

 private:
  std::string section(Health health, std::string_view heading, const Summary& summary) const;

  /// By health, then by the connection's number.
  std::array<std::map<std::uint64_t, std::string>, raw(Health::failed) + 1> entries_;
};

}  // namespace verbena::report
