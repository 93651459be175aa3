#include "rsocket/stream.h"

#include <poll.h>

#include "base/trace.h"

namespace verbena::rsocket {
namespace {

/// iWARP has no write with immediate data.
bool sends_notices(const rdma_cm_id& id) {
  return id.verbs->device->transport_type == IBV_TRANSPORT_IWARP;
}

/// Where things are in the incoming buffer, after the ring.
struct IncomingLayout {
  explicit IncomingLayout(const Sizes& sizes)
      : receives(sizes.receive_queue + Flow::spare_receives),
        offers(sizes.receive_buffer),
        mappings(offers + Flow::offer_slots * sizeof(Region)),
        notices(mappings + sizes.mappings * sizeof(Mapping)) {}
  std::size_t notice(std::size_t slot) const { return notices + slot * sizeof(std::uint32_t); }

  std::uint32_t receives;
  std::size_t offers, mappings, notices;
};

std::uint64_t request_id(Receipt receipt) {
  return std::uint64_t{receipt.entries} << 32 | receipt.bytes;
}
Receipt receipt_of(std::uint64_t id) {
  return {static_cast<std::uint32_t>(id), static_cast<std::uint32_t>(id >> 32)};
}

}  // namespace

Result<std::unique_ptr<Stream>> Stream::create(rdma_cm_id& id, Sizes sizes) {
  if (sends_notices(id)) sizes.inline_bytes = std::max(sizes.inline_bytes, 4U);
  Queues queues = TRY(Queues::create(id, sizes, Flow::spare_receives));
  const IncomingLayout layout{sizes};
  Buffer outgoing = TRY(Buffer::create(*id.pd, sizes.send_buffer, 0));
  Buffer incoming = TRY(Buffer::create(*id.pd, layout.notice(layout.receives),
                                       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
  auto stream = std::make_unique<Stream>(id, sizes, std::move(outgoing), std::move(incoming),
                                         std::move(queues));
  TRY(stream->post_receives());
  return stream;
}

Stream::Stream(rdma_cm_id& id, const Sizes& sizes, Buffer outgoing, Buffer incoming, Queues queues)
    : id_(id),
      sizes_(sizes),
      outgoing_(std::move(outgoing)),
      incoming_(std::move(incoming)),
      queues_(std::move(queues)),
      flow_(local_side()),
      receives_to_post_(IncomingLayout{sizes}.receives) {}

Flow::Local Stream::local_side() const {
  const IncomingLayout layout{sizes_};
  std::uint8_t* const base = incoming_.bytes().data();
  return {.send_entries = sizes_.send_queue,
          .send_bytes = sizes_.send_buffer,
          .credits = static_cast<std::uint16_t>(sizes_.receive_queue),
          .ring = {reinterpret_cast<std::uintptr_t>(base), incoming_.remote_key(),
                   sizes_.receive_buffer},
          .offers =
              std::span<Region, Flow::offer_slots>{reinterpret_cast<Region*>(base + layout.offers),
                                                   Flow::offer_slots},
          .tables_key = incoming_.remote_key(),
          .mappings = {reinterpret_cast<Mapping*>(base + layout.mappings), sizes_.mappings},
          .separate_notices = sends_notices(id_)};
}

bool Stream::advance() {
  if (ended_) return false;
  const Result<bool> any = queues_.drain([this](const ibv_wc& done) { complete(done); });
  if (any && !*any) return false;
  if (!any) break_off(any.error());
  if (ended_) return true;
  if (auto posted = post_receives(); !posted) break_off(posted.error());
  send_owed();
  return true;
}

void Stream::complete(const ibv_wc& completion) {
  if (ended_) return;
  if (completion.status == IBV_WC_WR_FLUSH_ERR) {
    ended_ = true;
  } else if (completion.status != IBV_WC_SUCCESS) {
    break_off(
        fail(ECONNRESET, "a transfer failed: {}", ibv_wc_status_str(completion.status)).error());
  } else if ((completion.wr_id & receive_mark) == 0) {
    flow_.completed(receipt_of(completion.wr_id));
  } else {
    ++receives_to_post_;
    std::uint32_t word = be32toh(completion.imm_data);
    if ((completion.wc_flags & IBV_WC_WITH_IMM) == 0) {
      const std::size_t place = IncomingLayout{sizes_}.notice(completion.wr_id & ~receive_mark);
      std::memcpy(&word, &incoming_.bytes()[place], sizeof word);
    }
    if (auto taken = flow_.received(Notice::from(word)); !taken) break_off(taken.error());
    ended_ |= flow_.peer_closed();
  }
}

Result<> Stream::post_receives() {
  constexpr std::uint32_t batch = 32;
  const IncomingLayout layout{sizes_};
  const int parts_each = sends_notices(id_) ? 1 : 0;
  std::array<ibv_recv_wr, batch> requests;
  std::array<ibv_sge, batch> parts;
  while (receives_to_post_ != 0) {
    const std::uint32_t count = std::min(receives_to_post_, batch);
    for (std::uint32_t i = 0; i < count; ++i) {
      parts[i] = incoming_.part(layout.notice(next_receive_), sizeof(std::uint32_t));
      requests[i] = {receive_mark | next_receive_, i + 1 < count ? &requests[i + 1] : nullptr,
                     &parts[i], parts_each};
      if (++next_receive_ == layout.receives) next_receive_ = 0;
    }
    TRY(queues_.post(requests[0]));
    receives_to_post_ -= count;
  }
  return {};
}

void Stream::post(const Write& write) {
  const std::uint32_t length = write.target.length;
  ibv_sge payload = outgoing_.part(write.staged_at, length);
  ibv_send_wr request{.sg_list = &payload,
                      .num_sge = length != 0 ? 1 : 0,
                      .opcode = IBV_WR_RDMA_WRITE,
                      .send_flags = queues_.inline_flag(length)};
  request.wr.rdma = {write.target.address, write.target.key};
  ibv_send_wr *first = &request, *last = &request;

  const std::uint32_t word = write.notice ? write.notice->word() : 0;
  ibv_sge notice{reinterpret_cast<std::uintptr_t>(&word), sizeof word, 0};
  ibv_send_wr send;
  if (write.notice && sends_notices(id_)) {
    send = {.sg_list = &notice, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_INLINE};
    last = request.next = &send;
    if (length == 0) first = &send;
  } else if (write.notice) {
    request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    request.imm_data = htobe32(word);
  }
  if (write.receipt) {
    last->wr_id = request_id(*write.receipt);
    last->send_flags |= IBV_SEND_SIGNALED;
  }
  if (auto posted = queues_.post(*first); !posted) [[unlikely]]
    disconnected();  // some devices refuse work once the peer has left
}

void Stream::send_owed() {
  while (!ended_ && !unannounced_.empty()) {
    const auto& [registration, offset] = mapped_[unannounced_.back()];
    Mapping entry{};
    if (registration) {
      entry = {offset,
               {reinterpret_cast<std::uintptr_t>(registration->addr), registration->rkey,
                static_cast<std::uint32_t>(registration->length)}};
    }
    const auto write = flow_.mapping(unannounced_.back(), entry, outgoing_.bytes());
    if (!write) break;
    unannounced_.pop_back();
    post(*write);
  }
  while (!ended_) {
    const auto write = flow_.due(outgoing_.bytes());
    if (!write) break;
    post(*write);
  }
}

void Stream::break_off(Error why) {
  VERBENA_TRACE(trace::Topic::connection_failure, "rsocket connection broken: {}", why.why);
  error_ = std::move(why);
  ended_ = true;
  hang_up();
}

void Stream::hang_up() {
  if (!std::exchange(hung_up_, true)) rdma_disconnect(&id_);
}

void Stream::disconnected() {
  hang_up();
  // What arrived before the end is still the program's to read.
  std::ignore = queues_.drain([this](const ibv_wc& done) { complete(done); });
  ended_ = true;
}

int Stream::request_signal() {
  if (ended_) return -1;
  queues_.arm();
  return queues_.signal();
}

short Stream::events() const {
  short events = error_ ? POLLERR : 0;
  if (readable() != 0 || at_end()) events |= POLLIN | POLLRDNORM;
  if (at_end()) events |= POLLRDHUP;
  const bool cannot_write = ended_ || write_shut_;
  if (cannot_write || (flow_.writable() && unannounced_.empty())) events |= POLLOUT | POLLWRNORM;
  // Programs take a hang-up for a failure, so it waits until they have read everything.
  if (cannot_write && at_end() && readable() == 0) events |= POLLHUP;
  return events;
}

std::size_t Stream::read(Cursor& into, bool peek) {
  const Bytes ring = incoming_.bytes().first(sizes_.receive_buffer);
  const Bytes rest = ring.subspan(flow_.read_offset());
  const std::size_t before_wrap = std::min(readable(), rest.size());
  std::size_t size = into.scatter(rest.first(before_wrap));
  size += into.scatter(ring.first(readable() - before_wrap));
  if (!peek) {
    flow_.consume(size);
    send_owed();
  }
  return size;
}

Result<std::size_t> Stream::write(Cursor& from, std::optional<std::uint64_t> offset) {
  if (auto error = take_error()) return Failure{std::move(*error)};
  if (write_shut_) return fail(EPIPE, "the socket was shut down for writing");
  if (ended_) return fail(ECONNRESET, "the peer has closed the connection");
  std::size_t done = 0;
  while (from.left() != 0 && unannounced_.empty() && !ended_) {
    const auto write =
        offset ? flow_.mapped_data(*offset + done, from.left()) : flow_.data(from.left());
    if (!write && done == 0) return Failure{write.error()};
    if (!write || !*write) break;
    const Write& piece = **write;
    from.gather(outgoing_.bytes().subspan(piece.staged_at, piece.target.length));
    post(piece);
    done += piece.target.length;
  }
  return done;
}

void Stream::probe() {
  if (const auto write = ended_ ? std::nullopt : flow_.probe()) post(*write);
}

Result<> Stream::map(MutableBytes buffer, std::optional<std::uint64_t> offset) {
  const std::size_t slot =
      std::ranges::find_if(mapped_, [](auto& old) { return !old.registration; }) - mapped_.begin();
  if (offset && slot >= flow_.peer_mapping_slots()) {
    return fail(ENOMEM, "the peer's RDMA_IOMAPSIZE allows {} mappings", flow_.peer_mapping_slots());
  }
  if (offset && !std::in_range<std::uint32_t>(buffer.size()))
    return fail(EINVAL, "a mapping is shorter than 4 GiB, and this has {} bytes", buffer.size());
  const int access = IBV_ACCESS_LOCAL_WRITE | (offset ? IBV_ACCESS_REMOTE_WRITE : 0);
  Mapped mapped{TRY(created<Registration>(
                    (ibv_reg_mr)(id_.pd, buffer.data(), buffer.size(), access), "ibv_reg_mr")),
                offset.value_or(0)};
  if (!offset) {
    only_registered_.push_back(std::move(mapped));
    return {};
  }
  mapped_.resize(std::max(mapped_.size(), slot + 1));
  mapped_[slot] = std::move(mapped);
  unannounced_.push_back(slot);
  send_owed();
  return {};
}

Result<> Stream::unmap(MutableBytes buffer) {
  const auto is_it = [&](const Mapped& mapped) {
    return mapped.registration && mapped.registration->addr == buffer.data() &&
           mapped.registration->length == buffer.size();
  };
  if (const auto found = std::ranges::find_if(mapped_, is_it); found != mapped_.end()) {
    found->registration.reset();
    unannounced_.push_back(found - mapped_.begin());
    send_owed();
    return {};
  }
  const auto found = std::ranges::find_if(only_registered_, is_it);
  if (found == only_registered_.end())
    return fail(EINVAL, "no mapping has this address and {} bytes", buffer.size());
  only_registered_.erase(found);
  return {};
}

void Stream::shut_down(bool reading, bool writing) {
  const bool was_open = !read_shut_ || !write_shut_;
  const bool was_writing = !write_shut_;
  read_shut_ |= reading;
  write_shut_ |= writing;
  if (was_open && read_shut_ && write_shut_) {
    flow_.end(Notice::disconnect);
  } else if (was_writing && write_shut_) {
    flow_.end(Notice::shutdown);
  }
  send_owed();
}

}  // namespace verbena::rsocket
