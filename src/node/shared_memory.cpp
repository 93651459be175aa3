#include "node/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace verbena::node {
namespace {
constexpr int size_seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
}

Result<SharedMemory> SharedMemory::create(const char* name, std::size_t size) {
  Fd file = TRY(Fd::from(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create"));
  if (ftruncate(file.get(), static_cast<off_t>(size)) != 0) return fail_errno("sizing a memfd");
  if (fcntl(file.get(), F_ADD_SEALS, size_seals) != 0) return fail_errno("sealing a memfd");
  return adopt(std::move(file), size);
}

Result<SharedMemory> SharedMemory::adopt(Fd file, std::size_t size) {
  const int seals = fcntl(file.get(), F_GET_SEALS);
  if (seals < 0 || (seals & size_seals) != size_seals)
    return fail(EPROTO, "the peer's shared memory is not a sealed memfd");
  struct stat status{};
  if (fstat(file.get(), &status) != 0) return fail_errno("fstat of a memfd");
  if (std::cmp_not_equal(status.st_size, size))
    return fail(EPROTO, "the peer's shared memory has {} bytes, not {}", status.st_size, size);

  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (data == MAP_FAILED) return fail_errno("mapping shared memory");
  SharedMemory memory;
  memory.file_ = std::move(file);
  memory.data_ = data;
  memory.size_ = size;
  return memory;
}

SharedMemory& SharedMemory::operator=(SharedMemory&& other) noexcept {
  if (data_ != nullptr) munmap(data_, size_);
  file_ = std::move(other.file_);
  data_ = std::exchange(other.data_, nullptr);
  size_ = std::exchange(other.size_, 0);
  return *this;
}

SharedMemory::~SharedMemory() {
  if (data_ != nullptr) munmap(data_, size_);
}

}  // namespace verbena::node
