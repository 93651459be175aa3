// The calls that rdma-core has gained since Debian 12's headers, through version 65.

#include "ibverbs/objects.h"
#include "wire/rates.h"

namespace verbena::ibverbs {

/// ibv_buf, which programs cannot look into.
struct Buffer {
  ibv_pd* pd;
  std::size_t size;
  std::unique_ptr<std::uint8_t, verbs::Free> memory;
};

/// ibv_mr_init_attr.
struct RegionRequest {
  enum Mask : std::uint64_t { has_iova = 1 << 0, has_address = 1 << 1, has_buffer = 1 << 5 };

  std::size_t length;
  int access;
  std::uint64_t comp_mask, iova;
  void* address;
  int fd;
  std::uint64_t fd_offset;
  void* dma_handle;
  Buffer* buffer;
};

namespace {

Result<> check_request(ibv_pd* pd, const RegionRequest* request) {
  using enum RegionRequest::Mask;
  if (request == nullptr) return fail(EINVAL, "the attributes are null");
  if ((request->comp_mask & ~(has_iova | has_address | has_buffer)) != 0) {
    return fail(EOPNOTSUPP, "dma-buf memory and DMA handles are not supported");
  }
  if ((request->comp_mask & has_address) == 0) return fail(EINVAL, "no address is given");
  if ((request->comp_mask & has_buffer) == 0) return {};
  const Buffer* buffer = request->buffer;
  if (buffer == nullptr || buffer->pd != pd) return fail(EINVAL, "the buffer has another domain");
  const std::size_t offset = static_cast<std::uint8_t*>(request->address) - buffer->memory.get();
  if (offset <= buffer->size && request->length <= buffer->size - offset) return {};
  return fail(EINVAL, "the region is not inside the buffer");
}

}  // namespace

extern "C" {

ibv_mr* ibv_reg_mr_ex(ibv_pd* pd, const RegionRequest* request) {
  if (with_errno(__func__, [&] { return check_request(pd, request); }) != 0) return nullptr;
  const bool has_iova = (request->comp_mask & RegionRequest::has_iova) != 0;
  return ibv_reg_mr_iova2(
      pd, request->address, request->length,
      has_iova ? request->iova : reinterpret_cast<std::uintptr_t>(request->address),
      request->access);
}

void* ibv_alloc_buf(ibv_pd* pd, std::size_t size, Buffer** handle) {
  return with_pointer(__func__, [&]() -> Result<void*> {
    TRY(engine_of(pd));
    if (handle == nullptr || size == 0) return fail(EINVAL, "the size is 0, or the handle null");
    auto buffer = std::make_unique<Buffer>(Buffer{pd, size});
    buffer->memory.reset(static_cast<std::uint8_t*>(valloc(size)));
    if (buffer->memory == nullptr) return fail(ENOMEM);
    *handle = buffer.release();
    return (*handle)->memory.get();
  });
}

void ibv_free_buf(Buffer* buffer) { delete buffer; }

ibv_mr* ibv_reg_buf_mr(ibv_pd* pd, Buffer* buffer, void* address, std::size_t length, int access) {
  const RegionRequest request{.length = length,
                              .access = access,
                              .comp_mask = RegionRequest::has_address | RegionRequest::has_buffer,
                              .address = address,
                              .buffer = buffer};
  return ibv_reg_mr_ex(pd, &request);
}

int ibv_export_buf_dmabuf_fd(Buffer* /*buffer*/) {
  return with_errno(__func__, []() -> Result<> { return fail(ENODATA, "it is ordinary memory"); });
}

int ibv_query_port_speed(ibv_context* context, std::uint32_t port, std::uint64_t* speed) {
  ibv_port_attr attributes{};
  if (context == nullptr || speed == nullptr || port > UINT8_MAX)
    return report_failure(__func__, {EINVAL, "an argument is null, or the port is above 255"});
  if (const int error = ibv_query_port(context, port, &attributes)) return error;
  const bool active = attributes.state == IBV_PORT_ACTIVE;
  *speed = active ? wire::link_bandwidth(attributes.active_width, attributes.active_speed) : 0;
  return 0;
}

}  // extern "C"
}  // namespace verbena::ibverbs
