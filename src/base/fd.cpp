#include "base/fd.h"

#include <sys/syscall.h>
#include <unistd.h>

namespace verbena {

Fd::~Fd() {
  if (fd_ < 0) return;
  // libc's close is a cancellation point, and unwinding out of a destructor ends the process.
  const int saved = errno;
  syscall(SYS_close, fd_);
  errno = saved;
}

}  // namespace verbena
