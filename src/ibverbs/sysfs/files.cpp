// libc's calls that open or examine a path, answered from the view.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstring>

#include "base/abi.h"
#include "base/fd.h"
#include "ibverbs/sysfs/interpose.h"
#include "ibverbs/sysfs/view.h"

namespace verbena::ibverbs::sysfs {
namespace {

/// A real path with the same type and rights.
const char* stand_in(const char* path) {
  const std::optional<Kind> kind = kind_of(path);
  if (!kind) return path;
  return *kind == Kind::folder ? "/proc/sys" : *kind == Kind::file ? "/proc/version" : "/dev/null";
}

int open_copy(const char* path, int flags) {
  return with_errno("open", [&]() -> Result<int> {
    if ((flags & O_ACCMODE) != O_RDONLY) return fail(EACCES);
    if ((flags & O_DIRECTORY) != 0) return fail(ENOTDIR);
    const std::string text = TRY(read(path));
    Fd copy = TRY(Fd::from(memfd_create("sysfs", (flags & O_CLOEXEC) != 0 ? MFD_CLOEXEC : 0),
                           "memfd_create"));
    if (pwrite(copy.get(), text.data(), text.size(), 0) < 0) return fail_errno("pwrite");
    return copy.release();
  });
}

template <class Open>
int open_path(const char* path, int flags, Open real) {
  const std::optional<Kind> kind = kind_of(path);
  if (kind == Kind::file) return open_copy(path, flags);
  return real(kind == Kind::device ? "/dev/null" : path);
}

FILE* open_stream(const char* path, const char* mode) {
  const int fd = open_copy(path, mode[0] == 'r' ? O_RDONLY | O_CLOEXEC : O_WRONLY);
  return fd < 0 ? nullptr : fdopen(fd, "r");
}

char* own_path(const char* path, char* out) {
  return out != nullptr ? std::strcpy(out, path) : strdup(path);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the names are libc's
// clang-format off
VERBENA_INTERPOSE_64(int, open, (const char* path, int flags, mode_t mode),
    return open_path(path, flags, [&](const char* real) { return next(real, flags, mode); });)
VERBENA_INTERPOSE_64(int, openat, (int at, const char* path, int flags, mode_t mode),
    return open_path(path, flags, [&](const char* real) { return next(at, real, flags, mode); });)
VERBENA_INTERPOSE(int, __open_2, (const char* path, int flags),
    return open_path(path, flags, [&](const char* real) { return next(real, flags); });)
VERBENA_INTERPOSE(int, __open64_2, (const char* path, int flags),
    return open_path(path, flags, [&](const char* real) { return next(real, flags); });)
VERBENA_INTERPOSE_64(FILE*, fopen, (const char* path, const char* mode),
    return kind_of(path) == Kind::file ? open_stream(path, mode) : next(path, mode);)

VERBENA_INTERPOSE_64(int, stat, (const char* path, void* out), return next(stand_in(path), out);)
VERBENA_INTERPOSE_64(int, lstat, (const char* path, void* out), return next(stand_in(path), out);)
VERBENA_INTERPOSE_64(int, fstatat, (int at, const char* path, void* out, int flags),
    return next(at, stand_in(path), out, flags);)
VERBENA_INTERPOSE(int, statx, (int at, const char* path, int flags, unsigned mask, void* out),
    return next(at, stand_in(path), flags, mask, out);)
// Programs built before glibc 2.33 call these, which are now the same calls under older names.
int old_stat(int, const char* path, void* out) __asm__("__xstat");
int old_stat(int, const char* path, void* out) { return interposed_stat(path, out); }
int old_stat64(int, const char* path, void* out) __asm__("__xstat64");
int old_stat64(int, const char* path, void* out) { return interposed_stat(path, out); }
int old_lstat(int, const char* path, void* out) __asm__("__lxstat");
int old_lstat(int, const char* path, void* out) { return interposed_lstat(path, out); }
int old_lstat64(int, const char* path, void* out) __asm__("__lxstat64");
int old_lstat64(int, const char* path, void* out) { return interposed_lstat(path, out); }

VERBENA_INTERPOSE(ssize_t, getxattr, (const char* path, const char* name, void* out, std::size_t size),
    return next(stand_in(path), name, out, size);)
VERBENA_INTERPOSE(ssize_t, lgetxattr, (const char* path, const char* name, void* out, std::size_t size),
    return next(stand_in(path), name, out, size);)
VERBENA_INTERPOSE(ssize_t, listxattr, (const char* path, char* out, std::size_t size),
    return next(stand_in(path), out, size);)
VERBENA_INTERPOSE(ssize_t, llistxattr, (const char* path, char* out, std::size_t size),
    return next(stand_in(path), out, size);)

VERBENA_INTERPOSE(int, access, (const char* path, int mode), return next(stand_in(path), mode);)
VERBENA_INTERPOSE(int, eaccess, (const char* path, int mode), return next(stand_in(path), mode);)
VERBENA_INTERPOSE(int, euidaccess, (const char* path, int mode), return next(stand_in(path), mode);)
VERBENA_INTERPOSE(int, faccessat, (int at, const char* path, int mode, int flags),
    return next(at, stand_in(path), mode, flags);)
VERBENA_INTERPOSE(char*, realpath, (const char* path, char* out),
    return kind_of(path) && std::strlen(path) < PATH_MAX ? own_path(path, out) : next(path, out);)
VERBENA_INTERPOSE(char*, __realpath_chk, (const char* path, char* out, std::size_t size),
    return kind_of(path) && std::strlen(path) < size ? own_path(path, out) : next(path, out, size);)
// clang-format on
// NOLINTEND(bugprone-reserved-identifier)

}  // namespace verbena::ibverbs::sysfs
