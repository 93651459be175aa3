#include "engine/udp_sockets.h"

#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <span>

namespace verbena::engine {

Result<> UdpSockets::open() {
  epoll_ = TRY(Fd::from(epoll_create1(EPOLL_CLOEXEC), "epoll_create1"));
  return {};
}

Result<> UdpSockets::add(Entry entry) {
  const std::lock_guard lock{mutex_};
  const auto place = std::ranges::find(entries_, nullptr) - entries_.begin();
  if (std::cmp_equal(place, entries_.size())) entries_.emplace_back();
  epoll_event event{.events = EPOLLIN, .data = {.u64 = static_cast<std::uint64_t>(place)}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, entry.descriptor, &event) != 0)
    return fail_errno("epoll_ctl");
  entries_[place] = std::make_shared<Entry>(std::move(entry));
  return {};
}

void UdpSockets::for_each(const std::function<void(const Entry&)>& visit) {
  const std::lock_guard lock{mutex_};
  for (const std::shared_ptr<Entry>& entry : entries_)
    if (entry != nullptr) visit(*entry);
}

void UdpSockets::remove_if(const std::function<bool(const Entry&)>& unwanted) {
  const std::lock_guard lock{mutex_};
  for (std::shared_ptr<Entry>& entry : entries_) {
    if (entry == nullptr || !unwanted(*entry)) continue;
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, entry->descriptor, nullptr);
    entry = nullptr;
  }
}

UdpSockets::Ready UdpSockets::ready() {
  std::array<epoll_event, Ready::static_capacity> events;
  const long count =
      syscall(SYS_epoll_pwait, epoll_.get(), events.data(), events.size(), 0, nullptr, 0);
  Ready found;
  if (count <= 0) return found;
  const std::lock_guard lock{mutex_};
  for (const epoll_event& event : std::span{events}.first(count))
    if (const auto& entry = entries_[event.data.u64]) found.push_back(entry);
  return found;
}

void UdpSockets::abandon() {
  epoll_ = {};
  for (const std::shared_ptr<Entry>& entry : entries_)
    if (entry != nullptr) entry->owned = {};
}

}  // namespace verbena::engine
