#pragma once

#include <string>
#include <string_view>

namespace verbena::cli {

/// `text` with `escape` in front of each character that is in `special`.
std::string escaped(std::string_view text, std::string_view special, char escape = '\\');

/// One literal word for sh, bash or zsh.
std::string quoted_for_sh(std::string_view text);
std::string quoted_for_fish(std::string_view text);
/// One literal word for a setting of a systemd unit.
std::string quoted_for_systemd(std::string_view text);

}  // namespace verbena::cli
