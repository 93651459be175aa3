#include "acm/config_file.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdio>
#include <memory>

namespace verbena::acm {
namespace {

constexpr std::size_t longest_line = 8192;
constexpr std::size_t most_complaints = 100;

/// False at the end of the file. Lines end in LF, CRLF or CR.
Result<bool> next_line(std::FILE* stream, std::string& line) {
  line.clear();
  while (true) {
    const int c = getc_unlocked(stream);
    if (c == EOF) return std::ferror(stream) ? Result<bool>{fail_errno("read")} : !line.empty();
    if (c == '\r') {
      if (const int next = getc_unlocked(stream); next != '\n') std::ungetc(next, stream);
    }
    if (c == '\r' || c == '\n') return true;
    if (c == 0) return fail(EILSEQ, "this is UTF-16 or not text: save it as UTF-8");
    if (line.size() == longest_line) return fail(E2BIG, "the line is over {} bytes", longest_line);
    line += static_cast<char>(c);
  }
}

void split_words(std::string_view line, std::string_view separators,
                 std::vector<std::string_view>& words) {
  words.clear();
  for (std::size_t start = line.find_first_not_of(separators);
       start != std::string_view::npos && line[start] != '#';) {
    const std::size_t end = line.find_first_of(separators, start);
    words.push_back(line.substr(start, end - start));
    start = line.find_first_not_of(separators, end);
  }
}

}  // namespace

std::string at_line(std::string_view file, std::size_t line, std::string_view what) {
  return fmt::format("{}:{}: {}", file, line, what);
}

Result<void> read_lines(const std::string& file, const Complain& complain,
                        const std::function<Result<void>(Words, std::size_t)>& take,
                        std::string_view separators) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream{std::fopen(file.c_str(), "re"),
                                                               std::fclose};
  if (!stream) return fail_errno(file);
  std::string line;
  std::vector<std::string_view> words;
  std::size_t complaints = 0;
  for (std::size_t number = 1;; ++number) {
    const Result<bool> more = next_line(stream.get(), line);
    if (!more) return fail(more.error().code, "{}", at_line(file, number, more.error().why));
    if (!*more) return {};
    // Files that were joined have a byte order mark in the middle too.
    constexpr std::string_view bom = "\xef\xbb\xbf";
    split_words(std::string_view{line}.substr(line.starts_with(bom) ? bom.size() : 0), separators,
                words);
    if (words.empty()) continue;
    if (const Result<void> taken = take(words, number); !taken && ++complaints <= most_complaints) {
      complain(at_line(file, number, taken.error().why) +
               (complaints == most_complaints ? " (and no more are shown)" : ""));
    }
  }
}

bool same_word(std::string_view a, std::string_view b) {
  return std::ranges::equal(
      a, b, [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

Result<std::uint64_t> parse_number(std::string_view word, std::uint64_t least, std::uint64_t most,
                                   int base) {
  const bool prefixed = same_word(word.substr(0, 2), "0x");
  const char* end = word.data() + word.size();
  std::uint64_t value = 0;
  const auto parsed =
      std::from_chars(word.data() + (prefixed ? 2 : 0), end, value, prefixed ? 16 : base);
  if (parsed.ec == std::errc{} && parsed.ptr == end && value >= least && value <= most)
    return value;
  if (base == 16)
    return fail(EINVAL, "'{}' is not a number from {:#x} to {:#x}", word, least, most);
  return fail(EINVAL, "'{}' is not a whole number from {} to {}", word, least, most);
}

Result<std::size_t> parse_choice(std::string_view word,
                                 std::initializer_list<std::string_view> choices) {
  const auto found = std::ranges::find_if(choices, [&](auto one) { return same_word(one, word); });
  if (found != choices.end()) return found - choices.begin();
  std::string list;
  for (const std::string_view one : choices) list.append(list.empty() ? "" : ", ").append(one);
  return fail(EINVAL, "'{}' is not one of: {}", word, list);
}

}  // namespace verbena::acm
