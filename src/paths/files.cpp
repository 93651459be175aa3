#include "paths/files.h"

#include "base/settings.h"

namespace verbena::paths {

Files Files::from_environment() {
  return {std::string{setting(Setting::acm_dir).value_or("/run")}};
}

}  // namespace verbena::paths
