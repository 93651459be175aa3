#pragma once

#include "base/fd.h"
#include "rdmacm/kernel/commands.h"

namespace verbena::rdmacm::kernel {

/// An open /dev/infiniband/rdma_cm. Each command is one `write`, and names where its answer goes.
class DeviceFile {
 public:
  static Result<DeviceFile> open();
  int fd() const { return fd_.get(); }

  /// `action` finishes the sentence "the kernel refused to ...".
  template <class Command>
  Result<> send(std::uint32_t code, Command command, const char* action) const {
    fill_header(code, command);
    return write_uncancellably(&command, sizeof command, action);
  }

  template <class Command, class Answer>
  Result<> ask(std::uint32_t code, Command command, Answer& answer, const char* action) const {
    command.out = sizeof answer;
    command.response = reinterpret_cast<std::uintptr_t>(&answer);
    return send(code, command, action);
  }

  /// The one command that waits, and a cancellation point.
  Result<> get_event(ucma_abi_event_resp& event) const;

 private:
  explicit DeviceFile(Fd fd) : fd_(std::move(fd)) {}

  template <class Command>
  static void fill_header(std::uint32_t code, Command& command) {
    command.cmd = code;
    command.in = sizeof command - sizeof(ucma_abi_cmd_hdr);
  }
  Result<> write_uncancellably(const void* command, std::size_t size, const char* action) const;
  Result<> write(const void* command, std::size_t size, const char* action) const;

  Fd fd_;
};

}  // namespace verbena::rdmacm::kernel
