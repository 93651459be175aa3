#include "base/settings.h"

#include <cstdlib>

namespace verbena {

std::optional<std::string_view> setting(Setting which) {
  const char* text = secure_getenv(which.name);
  if (text == nullptr || *text == '\0') return std::nullopt;
  return text;
}

}  // namespace verbena
