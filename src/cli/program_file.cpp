#include "cli/program_file.h"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstring>

#include "base/fd.h"
#include "base/settings.h"
#include "cli/files.h"

namespace verbena::cli {
namespace {

using ElfHeader = ElfW(Ehdr);
using ElfSegment = ElfW(Phdr);

/// A program's file, read in pieces. One that cannot be read looks empty.
class Executable {
 public:
  explicit Executable(const std::string& path)
      : file_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)) {}

  std::string text_at(std::uint64_t offset) const {
    const auto text = read<std::array<char, 256>>(offset);
    return {text.data(), strnlen(text.data(), text.size())};
  }

  bool is_elf() const { return std::memcmp(header_.e_ident, ELFMAG, SELFMAG) == 0; }

  bool is_for_the_machine_of(const Executable& other) const {
    return header_.e_machine == other.header_.e_machine &&
           header_.e_ident[EI_CLASS] == other.header_.e_ident[EI_CLASS];
  }

  std::optional<std::string> loader() const {
    for (unsigned i = 0; is_elf() && i < header_.e_phnum; ++i) {
      const auto segment = read<ElfSegment>(header_.e_phoff + i * sizeof(ElfSegment));
      if (segment.p_type == PT_INTERP) return text_at(segment.p_offset);
    }
    return std::nullopt;
  }

 private:
  template <class T>
  T read(std::uint64_t offset) const {
    T value{};
    return pread(file_.get(), &value, sizeof value, static_cast<off_t>(offset)) < 0 ? T{} : value;
  }

  Fd file_;
  ElfHeader header_ = read<ElfHeader>(0);
};

}  // namespace

std::optional<std::string> find_program(const std::string& name) {
  struct stat status{};
  if (name.contains('/'))
    return stat(name.c_str(), &status) == 0 || errno != ENOENT ? std::optional{name} : std::nullopt;

  std::optional<std::string> not_executable;
  const std::string_view folders = setting({"PATH"}).value_or("/bin:/usr/bin");
  for (std::size_t start = 0; start <= folders.size();) {
    const std::size_t end = std::min(folders.find(':', start), folders.size());
    std::string path =
        fmt::format("{}/{}", end == start ? "." : folders.substr(start, end - start), name);
    start = end + 1;
    if (stat(path.c_str(), &status) != 0 || S_ISDIR(status.st_mode)) continue;
    if (faccessat(AT_FDCWD, path.c_str(), X_OK, AT_EACCESS) == 0) return path;
    if (!not_executable) not_executable = path;
  }
  return not_executable;
}

std::optional<std::string> obstacle_to_preloading(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  const Executable program{path};
  if (program.text_at(0).starts_with("#!")) return std::nullopt;
  if ((status.st_mode & S_ISUID) && status.st_uid != getuid()) return "is setuid";
  if ((status.st_mode & S_ISGID) && status.st_gid != getgid()) return "is setgid";
  if (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0)
    return "has file capabilities";
  if (!program.is_elf()) return std::nullopt;

  const Executable ours{"/proc/self/exe"};
  if (!program.is_for_the_machine_of(ours)) return "is built for another architecture";
  // The dynamic loader can be run as a program, and has no loader of its own.
  if (!program.loader() && !is_same_file(path, ours.loader().value_or("")))
    return "is statically linked";
  return std::nullopt;
}

std::optional<std::string> interpreter_of(const std::string& path) {
  const Executable program{path};
  const std::string text = program.text_at(0);
  if (!text.starts_with("#!")) return program.loader();
  const std::size_t start = std::min(text.find_first_not_of(" \t", 2), text.size());
  return text.substr(start, text.find_first_of(" \t\n", start) - start);
}

}  // namespace verbena::cli
