#include "base/fd.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/threads.h"

namespace verbena {

Fd::~Fd() {
  if (fd_ < 0) return;
  // libc's close is a cancellation point, and unwinding out of a destructor ends the process.
  const int saved = errno;
#ifdef __SANITIZE_THREAD__
  // Or ThreadSanitizer would take the next descriptor with this number for the same one.
  const Uncancellable uncancellable;
  close(fd_);
#else
  syscall(SYS_close, fd_);
#endif
  errno = saved;
}

}  // namespace verbena
