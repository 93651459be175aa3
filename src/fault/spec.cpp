#include "fault/spec.h"

#include <infiniband/verbs.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/duration.h"
#include "fault/calls.h"

namespace verbena::fault {
namespace {

constexpr std::size_t longest_plan = 4096;

/// The fields that may follow an action and its subject, in any order.
namespace field {
enum : unsigned { selection = 1, direction = 2, time = 4, after = 8, length = 16, code = 32 };
constexpr unsigned usual = selection | after | length;
}  // namespace field

struct Form {
  std::string_view name;
  Action action;
  unsigned fields;
  std::string_view example;
};

constexpr auto forms = std::to_array<Form>({
    {"drop", Action::drop, field::usual | field::direction, "drop:REP:first or drop:data:1%"},
    {"delay", Action::delay, field::usual | field::direction | field::time, "delay:REP:300ms"},
    {"duplicate", Action::duplicate, field::usual | field::direction, "duplicate:REQ"},
    {"reorder", Action::reorder, field::usual | field::direction, "reorder:data:5%"},
    {"reject", Action::reject, field::usual | field::direction, "reject:no-listener:1-3"},
    {"fail", Action::fail_call, field::usual | field::code,
     "fail:ibv_reg_mr:2:ENOMEM or fail:wr:100:REM_ACCESS_ERR"},
    {"break", Action::break_aged, field::usual | field::time, "break:2s:first"},
    {"port-down", Action::port_down, field::after | field::length, "port-down:after=1s:for=5s"},
    {"remove-device", Action::remove_device, field::after, "remove-device:after=2s"},
});

template <class T>
using Named = std::pair<std::string_view, T>;

constexpr auto reasons = std::to_array<Named<wire::RejectReason>>({
    {"consumer", wire::RejectReason::consumer},
    {"no-listener", wire::RejectReason::invalid_service_id},
    {"no-qp", wire::RejectReason::no_qp},
    {"no-resources", wire::RejectReason::no_resources},
    {"stale", wire::RejectReason::stale_connection},
    {"timeout", wire::RejectReason::timeout},
});

constexpr auto statuses = std::to_array<Named<ibv_wc_status>>({
    {"BAD_RESP_ERR", IBV_WC_BAD_RESP_ERR},
    {"FATAL_ERR", IBV_WC_FATAL_ERR},
    {"GENERAL_ERR", IBV_WC_GENERAL_ERR},
    {"LOC_LEN_ERR", IBV_WC_LOC_LEN_ERR},
    {"LOC_PROT_ERR", IBV_WC_LOC_PROT_ERR},
    {"LOC_QP_OP_ERR", IBV_WC_LOC_QP_OP_ERR},
    {"REM_ACCESS_ERR", IBV_WC_REM_ACCESS_ERR},
    {"REM_INV_REQ_ERR", IBV_WC_REM_INV_REQ_ERR},
    {"REM_OP_ERR", IBV_WC_REM_OP_ERR},
    {"RETRY_EXC_ERR", IBV_WC_RETRY_EXC_ERR},
    {"RNR_RETRY_EXC_ERR", IBV_WC_RNR_RETRY_EXC_ERR},
    {"WR_FLUSH_ERR", IBV_WC_WR_FLUSH_ERR},
});

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    std::string_view part = text.substr(start, end - start);
    constexpr std::string_view blanks = " \t\r\n";
    part.remove_prefix(std::min(part.find_first_not_of(blanks), part.size()));
    parts.push_back(part.substr(0, part.find_last_not_of(blanks) + 1));
    start = end + 1;
  }
  return parts;
}

// Not std::tolower, which follows the program's locale.
std::string lower(std::string_view text) {
  std::string lowered{text};
  for (char& letter : lowered)
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  return lowered;
}

template <class Table, class Name>
std::string names_in(const Table& table, Name name) {
  std::string names;
  for (const auto& entry : table) names.append(names.empty() ? "" : ", ").append(entry.*name);
  return names;
}

template <class Number>
std::optional<Number> number_in(std::string_view text) {
  Number number{};
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || rest != text.end()) return std::nullopt;
  return number;
}

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

Result<std::uint64_t> count_in(std::string_view text) {
  const auto count = number_in<std::uint64_t>(text);
  if (count.value_or(0) == 0) return fail(EINVAL, "\"{}\" is not a count from 1 up", text);
  return *count;
}

Result<Selection> selection_in(std::string_view text) {
  if (text == "all") return Selection{};
  if (text == "first") return Selection{.last = 1};
  if (text.ends_with('%')) {
    const auto percent = number_in<double>(text.substr(0, text.size() - 1));
    if (percent && *percent >= 0 && *percent <= 100)
      return Selection{.probability = *percent / 100};
    return fail(EINVAL, "\"{}\" is not a chance from 0% to 100%", text);
  }
  if (constexpr std::string_view key = "every="; text.starts_with(key))
    return Selection{.every = TRY(count_in(text.substr(key.size())))};

  const std::size_t dash = text.find('-');
  Selection range{.first = TRY(count_in(text.substr(0, dash)))};
  if (dash == std::string_view::npos) {
    range.last = range.first;
  } else if (dash + 1 != text.size()) {
    range.last = TRY(count_in(text.substr(dash + 1)));
  }
  if (range.last < range.first) return fail(EINVAL, "the range {} ends before it starts", text);
  return range;
}

Result<int> error_named(std::string_view name) {
  for (int code = 1; code <= EHWPOISON; ++code)
    if (const char* known = strerrorname_np(code); known != nullptr && lower(known) == name)
      return code;
  return fail(EINVAL, "\"{}\" is not the name of an error number", name);
}

Result<int> status_named(std::string_view name) {
  if (constexpr std::string_view prefix = "ibv_wc_"; name.starts_with(prefix))
    name.remove_prefix(prefix.size());
  for (const auto& [known, status] : statuses)
    if (lower(known) == name) return status;
  return fail(EINVAL, "\"{}\" is not one of the statuses {}", name,
              names_in(statuses, &Named<ibv_wc_status>::first));
}

Result<int> reason_named(std::string_view name) {
  for (const auto& [known, reason] : reasons)
    if (known == name) return raw(reason);
  if (const auto number = number_in<std::uint16_t>(name); number.value_or(0) != 0) return *number;
  return fail(EINVAL, "the reason must be a number from 1 to 65535, or one of {}",
              names_in(reasons, &Named<wire::RejectReason>::first));
}

/// Reads the field that must follow the action.
Result<> read_subject(std::string_view subject, Rule& rule) {
  if (rule.action == Action::reject) {
    rule.code = TRY(reason_named(subject));
  } else if (rule.action != Action::fail_call) {
    rule.kinds = kinds_named(subject);
    if (rule.kinds == 0)
      return fail(EINVAL,
                  "the packets must be one of REQ, MRA, REJ, REP, RTU, DREQ, DREP, SIDR_REQ, "
                  "SIDR_REP, LAP, APR, cm, send, write, read, atomic, ack, data, all");
  } else if (subject == "wr") {
    rule.action = Action::fail_work;
    rule.code = IBV_WC_RETRY_EXC_ERR;
  } else if (const Call* call = call_named(subject)) {
    rule.call = call->name;
    rule.code = call->usual_error;
  } else {
    return fail(EINVAL, "what fails must be wr, for a work request, or one of {}",
                names_in(failable_calls(), &Call::name));
  }
  return {};
}

unsigned sort_of(std::string_view text) {
  if (text == "in" || text == "out") return field::direction;
  if (text.starts_with("after=")) return field::after;
  if (text.starts_with("for=")) return field::length;
  if (text == "all" || text == "first" || text.starts_with("every=") || text.ends_with('%'))
    return field::selection;
  if (!is_digit(text.front()) && text.front() != '.') return field::code;
  return is_digit(text.back()) || text.back() == '-' ? field::selection : field::time;
}

Result<> read_field(unsigned sort, std::string_view text, Rule& rule) {
  const std::string_view value = text.substr(text.find('=') + 1);
  switch (sort) {
    case field::selection: rule.selection = TRY(selection_in(text)); break;
    case field::direction: rule.direction = text == "in" ? Direction::in : Direction::out; break;
    case field::time: rule.time = TRY(parse_duration(text)); break;
    case field::after: rule.after = TRY(parse_duration(value)); break;
    case field::length: rule.length = TRY(parse_duration(value)); break;
    default: rule.code = TRY(rule.call.empty() ? status_named(text) : error_named(text));
  }
  return {};
}

Result<Rule> read_rule(const Form& form, std::span<const std::string_view> fields) {
  Rule rule{.action = form.action};
  if (form.action <= Action::fail_call) {
    TRY(read_subject(fields.empty() ? "" : fields.front(), rule));
    fields = fields.subspan(1);
  }
  unsigned given = 0;
  for (const std::string_view text : fields) {
    if (text.empty()) return fail(EINVAL, "a field is empty");
    const unsigned sort = sort_of(text);
    if ((form.fields & sort) == 0) return fail(EINVAL, "{} does not take \"{}\"", form.name, text);
    if ((given & sort) != 0) return fail(EINVAL, "\"{}\" contradicts an earlier field", text);
    given |= sort;
    TRY(read_field(sort, text, rule));
  }
  if ((form.fields & ~given & field::time) == 0) return rule;
  if (rule.action == Action::delay || (given & ~field::after) != 0)
    return fail(EINVAL, "it needs a time with its unit");
  rule.action = Action::break_all;
  return rule;
}

Result<Rule> parse_rule(std::string_view text) {
  const std::string lowered = lower(text);
  const std::vector<std::string_view> fields = split(lowered, ':');
  const auto* form = std::ranges::find(forms, fields.front(), &Form::name);
  if (form == forms.end())
    return fail(EINVAL, "\"{}\" does not start with one of {}; for example, {}", text,
                names_in(forms, &Form::name), forms.front().example);
  Result<Rule> rule = read_rule(*form, std::span{fields}.subspan(1));
  if (!rule) return fail(EINVAL, "{}; for example, {}", rule.error().why, form->example);
  rule->text = text;
  return rule;
}

}  // namespace

Result<Plan> parse_plan(std::string_view text) {
  if (text.size() > longest_plan)
    return fail(E2BIG, "the specs may have {} characters in all", longest_plan);
  Plan plan;
  const std::vector<std::string_view> specs = split(text, ',');
  for (const std::string_view spec : specs) {
    if (lower(spec) == "none") continue;
    Result<Rule> rule = parse_rule(spec);
    if (!rule && specs.size() > 1) return fail(EINVAL, "in \"{}\": {}", spec, rule.error().why);
    plan.push_back(TRY(std::move(rule)));
  }
  return plan;
}

Result<std::uint64_t> parse_seed(std::string_view text) {
  if (const auto seed = number_in<std::uint64_t>(text)) return *seed;
  return fail(EINVAL, "give a whole number below 2^64, such as 42");
}

bool uses_chance(const Plan& plan) {
  return std::ranges::any_of(
      plan, [](const Rule& rule) { return rule.selection.probability.has_value(); });
}

}  // namespace verbena::fault
