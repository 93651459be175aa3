#include "paths/table.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>

#include "base/mutex.h"

namespace verbena::paths {
namespace {

/// "vpaths" and the format's version.
constexpr std::uint64_t table_magic = 0x7670'6174'6873'0001;
constexpr std::size_t table_header_size = 4096;
constexpr std::size_t path_tail_offset = 40;

/// There are fewer pairs of addresses than paths.
constexpr std::uint32_t ends_capacity(std::uint32_t capacity) { return capacity / 2; }

}  // namespace

struct Table::Header {
  std::uint64_t magic;
  std::uint32_t capacity;
  std::atomic<std::uint32_t> sequence;
  std::atomic<Time> lease_end;
  KeyRules rules;
};

Time coarse_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return Time{std::chrono::seconds{now.tv_sec} + Duration{now.tv_nsec}};
}

Table::Table(void* memory, std::uint32_t capacity)
    : header_(static_cast<Header*>(memory)), capacity_(capacity) {
  std::uint8_t* maps = static_cast<std::uint8_t*>(memory) + table_header_size;
  paths_ = {maps, capacity};
  ends_ = {maps + PathMap::bytes(capacity), ends_capacity(capacity)};
}

Table::~Table() { munmap(header_, file_size(capacity_)); }

std::size_t Table::file_size(std::uint32_t capacity) {
  return table_header_size + PathMap::bytes(capacity) + EndsMap::bytes(ends_capacity(capacity));
}

Result<std::unique_ptr<TableReader>> TableReader::open(const std::string& file) {
  const Fd fd = TRY(Fd::from(::open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), file));
  Header header{};
  struct stat status{};
  if (pread(fd.get(), &header, sizeof header, 0) != sizeof header ||
      fstat(fd.get(), &status) != 0 || header.magic != table_magic || header.capacity < 16 ||
      !std::has_single_bit(header.capacity) ||
      std::size_t(status.st_size) != file_size(header.capacity)) {
    return fail(EPROTO, "{} is not a path table of this version", file);
  }
  void* memory = mmap(nullptr, status.st_size, PROT_READ, MAP_SHARED, fd.get(), 0);
  if (memory == MAP_FAILED) return fail_errno(file);
  std::unique_ptr<TableReader> reader{new TableReader(memory, header.capacity)};
  if (!reader->is_live(coarse_now())) return fail(ESTALE, "the daemon of {} has stopped", file);
  return reader;
}

bool TableReader::is_live(Time now) const {
  const Time end = header_->lease_end.load(std::memory_order_relaxed);
  // A lease too far ahead was taken on another clock: before a reboot, or in a time namespace.
  return now < end && end - now < 2 * lease;
}

void TableReader::let_go_of_file() const {
  std::ignore = mmap(header_, file_size(capacity_), PROT_READ,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}

template <class Read>
bool TableReader::consistently(Read read) const {
  // Bounded, since the writer may have been stopped in the middle of a change.
  for (int attempt = 0; attempt < 200; ++attempt) {
    const std::uint32_t before = header_->sequence.load(std::memory_order_acquire);
    if (before % 2 == 0) {
      read();
      std::atomic_thread_fence(std::memory_order_acquire);
      if (header_->sequence.load(std::memory_order_relaxed) == before) return true;
    }
    cpu_relax();
  }
  return false;
}

sa::Paths TableReader::find(const sa::PathKey& key) const {
  std::array<PathTail, sa::max_paths> tails;
  std::size_t count = 0;
  sa::PathKey full;
  const bool read = consistently([&] {
    const KeyRules rules = header_->rules;
    full = key;
    if (full.source.is_zero()) full.source = rules.source;
    if (full.pkey == Pkey{} && full.source == rules.source) full.pkey = rules.pkey;
    count = paths_.find(full.canonical(rules.sa_has_qos), tails);
  });

  sa::Paths paths;
  for (const PathTail& tail : std::span{tails}.first(read ? count : 0)) {
    std::array<std::uint8_t, wire::size_of<wire::PathRecord>> bytes{};
    std::memcpy(&bytes[path_tail_offset], &tail, sizeof tail);
    auto& path = paths.emplace_back(wire::decode_at<wire::PathRecord>(bytes.data()));
    path.service_id = key.service_id;
    path.dgid = full.destination;
    path.sgid = full.source;
  }
  return paths;
}

std::optional<Ends> TableReader::find(const Gid& source_ip, const Gid& destination_ip) const {
  Ends ends;
  bool found = false;
  if (consistently([&] { found = ends_.find({source_ip, destination_ip}, {&ends, 1}) != 0; }) &&
      found) {
    return ends;
  }
  return std::nullopt;
}

/// Keeps the sequence number odd while it lives.
class TableWriter::Change {
 public:
  explicit Change(TableWriter& table) : sequence_(table.header_->sequence) {
    sequence_.fetch_add(1, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_release);
  }
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;
  ~Change() { sequence_.fetch_add(1, std::memory_order_release); }

 private:
  std::atomic<std::uint32_t>& sequence_;
};

TableWriter::TableWriter(void* memory, std::uint32_t capacity, Fd fd, std::string file)
    : Table(memory, capacity), fd_(std::move(fd)), file_(std::move(file)) {}

Result<std::unique_ptr<TableWriter>> TableWriter::create(const std::string& file,
                                                         std::size_t paths) {
  const auto capacity = std::bit_ceil(static_cast<std::uint32_t>(std::max<std::size_t>(paths, 16)));
  // Always a new file: readers still map the old one, and would fault if it shrank.
  unlink(file.c_str());
  Fd fd = TRY(Fd::from(::open(file.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644), file));
  const std::size_t size = file_size(capacity);
  if (fchmod(fd.get(), 0644) != 0 || ftruncate(fd.get(), size) != 0) return fail_errno(file);
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd.get(), 0);
  if (memory == MAP_FAILED) return fail_errno(file);

  std::unique_ptr<TableWriter> table{new TableWriter(memory, capacity, std::move(fd), file)};
  if (!table->back(0, table_header_size + PathMap::bucket_bytes(capacity)) ||
      !table->back(table_header_size + PathMap::bytes(capacity),
                   EndsMap::bucket_bytes(ends_capacity(capacity)))) {
    return fail(ENOSPC, "there is no room for {}", file);
  }
  new (memory)
      Header{.magic = table_magic, .capacity = capacity, .lease_end = coarse_now() + lease};
  table->has_header_ = true;
  return table;
}

TableWriter::~TableWriter() {
  if (has_header_) header_->lease_end = Time{};
  unlink(file_.c_str());
}

void TableWriter::renew_lease(Time now) { header_->lease_end = now + lease; }

void TableWriter::set_rules(const KeyRules& rules) {
  const Change change{*this};
  header_->rules = rules;
}

bool TableWriter::back(std::size_t offset, std::size_t size) {
  return posix_fallocate(fd_.get(), offset, size) == 0;
}

// The file is sparse, and touching a hole on a full file system would raise SIGBUS.
template <class Map>
bool TableWriter::make_room(const Map& map, std::size_t& backed_until) {
  const auto* slot = map.next_slot();
  if (slot == nullptr) return false;
  const std::size_t offset =
      reinterpret_cast<const std::uint8_t*>(slot) - reinterpret_cast<std::uint8_t*>(header_);
  if (offset + sizeof *slot <= backed_until) return true;
  const std::size_t size = std::min<std::size_t>(64 << 10, file_size(capacity_) - offset);
  if (!back(offset, size)) return false;
  backed_until = offset + size;
  return true;
}

void TableWriter::publish(const sa::PathKey& key, const sa::Paths& paths) {
  const Change change{*this};
  paths_.erase(key);
  for (std::size_t index = paths.size(); index-- > 0;) {
    if (!make_room(paths_, paths_backed_until_)) return paths_.erase(key);
    PathTail tail;
    std::memcpy(&tail, &wire::encode(paths[index])[path_tail_offset], sizeof tail);
    paths_.push_front(key, tail);
  }
}

void TableWriter::withdraw(const sa::PathKey& key) {
  const Change change{*this};
  paths_.erase(key);
}

void TableWriter::publish(const Gid& source_ip, const Gid& destination_ip, const Ends& ends) {
  const IpPair pair{source_ip, destination_ip};
  // Socket clients repeat what is already here, and a change would make every reader retry.
  if (Ends known; ends_.find(pair, {&known, 1}) != 0 && known == ends) return;
  const Change change{*this};
  ends_.erase(pair);
  if (make_room(ends_, ends_backed_until_)) ends_.push_front(pair, ends);
}

void TableWriter::withdraw_addresses() {
  const Change change{*this};
  ends_.clear();
}

std::size_t TableWriter::resident_bytes() const {
  struct stat status{};
  return fstat(fd_.get(), &status) == 0 ? status.st_blocks * 512 : 0;
}

}  // namespace verbena::paths
