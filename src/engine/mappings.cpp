#include "engine/mappings.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <fstream>
#include <string>

namespace verbena::engine {
namespace {

bool listed_in_maps(std::uintptr_t start, std::uintptr_t end, bool writable) {
  std::ifstream maps{"/proc/self/maps"};
  std::uintptr_t from = 0, to = 0;
  char dash = 0;
  for (std::string rights, rest;
       start < end && maps >> std::hex >> from >> dash >> to >> rights && getline(maps, rest);) {
    if (from <= start && start < to && rights.starts_with(writable ? "rw" : "r")) start = to;
  }
  return start >= end;
}

}  // namespace

bool can_page_on_demand() {
  static const bool known_advice = madvise(nullptr, 0, MADV_POPULATE_READ) == 0;
  return known_advice;
}

Result<> check_mapped(const void* start, std::size_t length, bool writable) {
  static const auto page_size = static_cast<std::uintptr_t>(getpagesize());
  const std::uintptr_t first = reinterpret_cast<std::uintptr_t>(start) / page_size * page_size;
  const std::uintptr_t end = reinterpret_cast<std::uintptr_t>(start) + length;
  // The kernel refuses only the empty regions that touch no page.
  if (end == first) return fail(EINVAL, "the length is 0");
  const int advice = writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
  if (madvise(reinterpret_cast<void*>(first), end - first, advice) == 0) return {};
  if (!can_page_on_demand() && listed_in_maps(first, end, writable)) return {};
  return fail(EFAULT,
              "the {} bytes at {} are not all mapped and {}; check the address and length, and the "
              "access flags",
              length, start, writable ? "writable" : "readable");
}

}  // namespace verbena::engine
