// libc's calls that list a folder, answered from the view. The program gets a real stream, so that
// every other call on it is harmless, and reads our entries through it.

#include <dirent.h>

#include <algorithm>
#include <map>

#include "base/abi.h"
#include "base/mutex.h"
#include "ibverbs/sysfs/interpose.h"
#include "ibverbs/sysfs/view.h"

namespace verbena::ibverbs::sysfs {
namespace {

struct Listing {
  std::vector<dirent> entries;
  std::size_t position = 0;
};

std::atomic<unsigned> open_listings{0};
Mutex listings_mutex;

std::map<DIR*, Listing>& listings() {
  static auto& table = *new std::map<DIR*, Listing>;
  return table;
}

std::vector<dirent> entries_in(const char* path) {
  std::vector<dirent> entries;
  for (const auto& [name, kind] : list(path)) {
    dirent& entry = entries.emplace_back();
    entry.d_ino = entries.size();
    entry.d_reclen = sizeof entry;
    entry.d_type = kind == Kind::folder ? DT_DIR : kind == Kind::file ? DT_REG : DT_CHR;
    name.copy(entry.d_name, sizeof entry.d_name - 1);
  }
  return entries;
}

DIR* adopt_stream(DIR* stream, const char* path) {
  if (stream == nullptr) return nullptr;
  Listing listing{entries_in(path)};
  const std::lock_guard lock{listings_mutex};
  listings()[stream] = std::move(listing);
  ++open_listings;
  return stream;
}

Listing* listing_of(DIR* stream) {
  if (open_listings == 0) return nullptr;
  const std::lock_guard lock{listings_mutex};
  const auto found = listings().find(stream);
  return found != listings().end() ? &found->second : nullptr;
}

void forget_stream(DIR* stream) {
  if (open_listings == 0) return;
  const std::lock_guard lock{listings_mutex};
  open_listings -= listings().erase(stream);
}

dirent* next_entry(Listing& listing) {
  return listing.position < listing.entries.size() ? &listing.entries[listing.position++] : nullptr;
}

using Select = int (*)(const dirent*);
using Compare = int (*)(const dirent**, const dirent**);

Result<int> scan(const char* path, dirent*** out, Select select, Compare compare) {
  std::vector<dirent> entries = entries_in(path);
  if (select != nullptr)
    std::erase_if(entries, [&](const dirent& entry) { return select(&entry) == 0; });
  if (compare != nullptr) {
    std::ranges::sort(entries, [&](const dirent& a, const dirent& b) {
      const dirent *first = &a, *second = &b;
      return compare(&first, &second) < 0;
    });
  }
  // The program frees each entry, and the list.
  *out = static_cast<dirent**>(std::calloc(entries.size() + 1, sizeof(dirent*)));
  int count = 0;
  for (; *out != nullptr && count < std::ssize(entries); ++count) {
    auto* copy = static_cast<dirent*>(std::malloc(sizeof(dirent)));
    if (copy == nullptr) break;
    (*out)[count] = &(*copy = entries[count]);
  }
  if (*out != nullptr && count == std::ssize(entries)) return count;
  while (count != 0) std::free((*out)[--count]);
  std::free(static_cast<void*>(*out));
  return fail(ENOMEM);
}

int next_entry_into(Listing& listing, dirent* entry, dirent** result) {
  const dirent* found = next_entry(listing);
  *result = found != nullptr ? &(*entry = *found) : nullptr;
  return 0;
}

}  // namespace

// clang-format off
VERBENA_INTERPOSE(DIR*, opendir, (const char* path),
    return kind_of(path) == Kind::folder ? adopt_stream(next("/proc/sys"), path) : next(path);)
VERBENA_INTERPOSE_64(dirent*, readdir, (DIR* stream),
    Listing* listing = listing_of(stream);
    return listing != nullptr ? next_entry(*listing) : next(stream);)
VERBENA_INTERPOSE(int, readdir_r, (DIR* stream, dirent* entry, dirent** result),
    Listing* listing = listing_of(stream);
    return listing != nullptr ? next_entry_into(*listing, entry, result) : next(stream, entry, result);)
VERBENA_INTERPOSE(void, rewinddir, (DIR* stream),
    if (Listing* listing = listing_of(stream)) listing->position = 0;
    next(stream);)
VERBENA_INTERPOSE(int, closedir, (DIR* stream), forget_stream(stream); return next(stream);)
VERBENA_INTERPOSE_64(int, scandir, (const char* path, dirent*** out, Select select, Compare compare),
    if (kind_of(path) != Kind::folder) return next(path, out, select, compare);
    return with_errno("scandir", [&] { return scan(path, out, select, compare); });)
// clang-format on

}  // namespace verbena::ibverbs::sysfs
