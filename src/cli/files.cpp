#include "cli/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>

namespace verbena::cli {

Result<> write_file(const std::string& path, std::string_view content) {
  std::FILE* file = std::fopen(path.c_str(), "we");
  if (file == nullptr) return fail_errno("cannot write " + path);
  const bool written = std::fwrite(content.data(), 1, content.size(), file) == content.size();
  if (std::fclose(file) != 0 || !written) return fail_errno("cannot write " + path);
  return {};
}

Result<> check_writable(const std::string& path) {
  if (access((path + "/").c_str(), F_OK) == 0)
    return fail(EISDIR, "cannot write {}: it is a folder", path);
  if (faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0) return {};
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  if (errno == ENOENT && faccessat(AT_FDCWD, folder.c_str(), W_OK, AT_EACCESS) == 0) return {};
  return fail_errno("cannot write " + path);
}

std::string first_line_of(const std::string& path) {
  std::string line;
  std::getline(std::ifstream{path}, line);
  return line;
}

bool kernel_allows(const std::string& path, int mode) {
  return syscall(SYS_faccessat, AT_FDCWD, path.c_str(), mode) == 0;
}

bool is_same_file(const std::string& one, const std::string& other) {
  struct stat a{};
  struct stat b{};
  return stat(one.c_str(), &a) == 0 && stat(other.c_str(), &b) == 0 && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

}  // namespace verbena::cli
