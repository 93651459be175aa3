#include <fstream>
#include <string>

#include "base/abi.h"

namespace verbena::ibverbs {

extern "C" {

const char* ibv_get_sysfs_path() { return "/sys"; }

int ibv_read_sysfs_file(const char* folder, const char* name, char* out, std::size_t size) {
  return with_errno(__func__, [&]() -> Result<std::size_t> {
    std::string line;
    if (!getline(std::ifstream{fmt::format("{}/{}", folder, name)}, line)) return fail(ENOENT);
    if (line.size() >= size) return fail(EOVERFLOW);
    out[line.copy(out, size)] = '\0';
    return line.size();
  });
}

}  // extern "C"
}  // namespace verbena::ibverbs
