#include "base/result.h"

#include <system_error>

namespace verbena {

Failure detail::fail(int code, bool ours, fmt::string_view why, fmt::format_args args) {
  return Failure{Error{code, fmt::vformat(why, args), ours}};
}

Failure fail_errno(std::string_view what) {
  const int code = errno;
  return fail(code, "{}: {}", what, std::generic_category().message(code));
}

}  // namespace verbena
