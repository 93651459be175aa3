#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/result.h"

namespace verbena::rdmacm {

/// An open device, with the domains that IDs use unless the program brings its own.
class Device {
 public:
  static Result<std::shared_ptr<Device>> open(ibv_device* device);
  explicit Device(ibv_context* context) : context_(context) {}
  Device(const Device&) = delete;
  ~Device();

  ibv_context* context() const { return context_; }
  ibv_pd* pd() const { return pd_; }
  Result<ibv_xrcd*> xrcd();

  /// True for RoCE as well: it is the InfiniBand transport on another link layer.
  bool has_ib_transport() const { return context_->device->transport_type == IBV_TRANSPORT_IB; }
  int port_count() const { return static_cast<int>(link_layers_.size()); }
  bool is_infiniband(int port) const;

  std::uint8_t max_initiator_depth = 0;
  std::uint8_t max_responder_resources = 0;
  /// Cleared at the provider's first refusal, which spares later connections the calls.
  std::atomic<bool> may_have_ece = true;

 private:
  ibv_context* context_;
  ibv_pd* pd_ = nullptr;
  std::vector<std::uint8_t> link_layers_;
  std::mutex xrcd_mutex_;
  ibv_xrcd* xrcd_ = nullptr;
};

/// The devices that libibverbs lists. Each opens on first use, and stays open while it is listed
/// or in use.
class Devices {
 public:
  /// Reads the list again. ENODEV if it is empty.
  Result<> refresh();
  /// The device that a back end means.
  Result<std::shared_ptr<Device>> find(__be64 guid, int index);
  /// Every device that opens.
  Result<std::vector<std::shared_ptr<Device>>> open_all();

  /// A null-terminated array of contexts, which stay open until `take_back`.
  Result<ibv_context**> lend(int& count);
  void take_back(ibv_context** contexts);

 private:
  struct Entry {
    ibv_device* listed;
    int index;
    __be64 guid;
    std::shared_ptr<Device> opened;
  };
  struct Loan {
    std::vector<ibv_context*> contexts;
    std::vector<std::shared_ptr<Device>> devices;
  };
  struct FreeList {
    void operator()(ibv_device** list) const { ibv_free_device_list(list); }
  };

  Result<> read_list();
  Entry* entry_for(__be64 guid, int index);
  static Result<std::shared_ptr<Device>> open(Entry& entry);

  std::mutex mutex_;
  std::unique_ptr<ibv_device*, FreeList> list_;
  std::vector<Entry> entries_;
  std::map<ibv_context**, Loan> loans_;
};

}  // namespace verbena::rdmacm
