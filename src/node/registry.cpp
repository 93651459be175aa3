#include "node/registry.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <memory>

#include "base/random.h"

namespace verbena::node {
namespace {

constexpr const char* registry_name = "verbena-node";

std::string our_version() {
  return fmt::format("{} (layout {})", VERBENA_VERSION, sizeof(Registry));
}

// Dumping core would make the kernel allocate every page.
SharedMemory kept_out_of_core_dumps(SharedMemory memory) {
  madvise(memory.data(), memory.size(), MADV_DONTDUMP);
  return memory;
}

/// Calls `visit(folder, name)` for the entries of a folder of /proc whose names are numbers.
template <class Visit>
void for_each_number_in(int parent, const char* path, Visit visit) {
  Fd opened{openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  const auto close_folder = [](DIR* folder) { closedir(folder); };
  const std::unique_ptr<DIR, decltype(close_folder)> folder{fdopendir(opened.get())};
  if (!folder) return;
  const int descriptor = opened.release();
  while (const dirent* entry = readdir(folder.get()))
    if (std::isdigit(static_cast<unsigned char>(entry->d_name[0])))
      visit(descriptor, entry->d_name);
}

// Reading the link first keeps us from touching other files, whose file system may hang.
bool links_to_a_registry(int folder, const char* name) {
  std::array<char, 64> target{};
  return readlinkat(folder, name, target.data(), target.size() - 1) > 0 &&
         std::string_view{target.data()}.starts_with(std::string{"/memfd:"} + registry_name);
}

}  // namespace

Result<SharedMemory> create_registry() {
  SharedMemory memory = TRY(SharedMemory::create(registry_name, sizeof(Registry)));
  auto& registry = memory.as<Registry>();
  our_version().copy(registry.version.data(), registry.version.size() - 1);
  registry.ports.next_ephemeral = Random::from_system().below(1U << 16);
  return kept_out_of_core_dumps(std::move(memory));
}

Result<SharedMemory> adopt_registry(Fd file) {
  decltype(Registry::version) version{};
  if (pread(file.get(), version.data(), version.size() - 1, 0) < 0)
    return fail_errno("reading the node's registry");
  if (version.data() != our_version())
    return fail_setup(EPROTO,
                      "its programs run under verbena {}, and this is {}; end them, or keep the "
                      "two apart with `verbena run --node NAME`",
                      version.data(), our_version());
  return kept_out_of_core_dumps(TRY(SharedMemory::adopt(std::move(file), sizeof(Registry))));
}

RegistryId id_of(const SharedMemory& registry) {
  struct stat status{};
  fstat(registry.descriptor(), &status);
  return status.st_ino;
}

Fd open_registry_of_a_member(const std::vector<RegistryId>& candidates) {
  Fd best;
  bool vouched_for = false;
  struct stat status{};
  const auto is_ours = [&](int folder, const char* name, int flags = 0) {
    return fstatat(folder, name, &status, flags) == 0 && status.st_uid == geteuid();
  };
  const auto is_candidate = [&](int folder, const char* name, int flags = 0) {
    return is_ours(folder, name, flags) && std::ranges::count(candidates, status.st_ino) > 0;
  };
  for_each_number_in(AT_FDCWD, "/proc", [&](int proc, const char* process) {
    if (vouched_for || !is_ours(proc, process)) return;
    const std::string descriptors = std::string{process} + "/fd";
    for_each_number_in(proc, descriptors.c_str(), [&](int folder, const char* name) {
      if (vouched_for || !links_to_a_registry(folder, name) || !is_candidate(folder, name)) return;
      Fd file{openat(folder, name, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)};
      // The process may have reused the number meanwhile.
      if (!file || !is_candidate(file.get(), "", AT_EMPTY_PATH)) return;
      vouched_for = is_vouched_for(file.get());
      best = std::move(file);
    });
  });
  return best;
}

}  // namespace verbena::node
