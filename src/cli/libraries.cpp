#include "cli/libraries.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "base/settings.h"

namespace verbena::cli {
namespace {

namespace fs = std::filesystem;

/// The loader splits its lists at these, or expands them, and has no way to quote them.
bool suits_the_loader(std::string_view path) {
  return path.find_first_of(" :;$") == std::string_view::npos;
}

/// Whoever can write to the folder chooses the code that our programs load.
bool make_own_folder(const fs::path& folder) {
  mkdir(folder.parent_path().c_str(), 0700);
  mkdir(folder.c_str(), 0755);
  struct stat status{};
  return lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

Result<std::string> link_with_plain_name(const fs::path& target) {
  const fs::path home = setting({"HOME"}).value_or("/nonexistent");
  const auto chosen = setting({"XDG_CACHE_HOME"});
  const fs::path cache = chosen ? *chosen : home / ".cache";
  const fs::path temporary = fmt::format("/tmp/verbena-{}", geteuid());
  std::error_code error;
  for (const fs::path& folder : {cache / "verbena", temporary}) {
    if (!folder.is_absolute() || !suits_the_loader(folder.native()) || !make_own_folder(folder))
      continue;
    const fs::path link = folder / fmt::format("lib-{:x}", fs::hash_value(target));
    fs::create_directory_symlink(target, link, error);
    if (fs::read_symlink(link, error) == target) return link.native();
  }
  return fail(EINVAL,
              "the dynamic loader cannot use {}, whose name has a space, ':', ';' or '$', and no "
              "link to it could be made in {}/verbena or {}",
              target.native(), cache.native(), temporary.native());
}

}  // namespace

Result<std::string> library_folder() {
  std::error_code error;
  const fs::path executable = fs::read_symlink("/proc/self/exe", error);
  if (error) return fail(error.value(), "cannot read /proc/self/exe: {}", error.message());
  const fs::path folder = executable.parent_path().parent_path() / "lib/verbena";
  if (!fs::is_directory(folder, error))
    return fail(ENOENT, "cannot find the libraries in {}; keep bin/ and lib/ side by side",
                folder.native());
  return suits_the_loader(folder.native()) ? folder.native() : link_with_plain_name(folder);
}

}  // namespace verbena::cli
