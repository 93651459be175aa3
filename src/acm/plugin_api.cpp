// The functions that the core offers plug-ins. They are called from any thread, often under the
// plug-in's own locks, so whatever touches the core is posted to its loop.

#include <bit>
#include <cstdarg>
#include <cstdio>

#include "acm/ipoib.h"
#include "acm/log.h"
#include "acm/plugin.h"
#include "acm/port.h"
#include "base/clock.h"
#include "wire/rates.h"

using namespace verbena;
using acm::Plugins;

namespace {

struct SaRequest : acm::abi::SaMad {
  acm::Port& port;
  void (*handler)(acm::abi::SaMad*);

  void complete(const Result<Bytes>& response) {
    status = response ? 0 : ETIMEDOUT;
    if (response) {
      // The plug-in finds its own transaction ID again.
      const std::uint64_t tid = wire::header_of(mad).tid;
      mad = {};
      std::copy_n(response->begin(), std::min(response->size(), mad.size()), mad.begin());
      wire::MadHeader header = wire::header_of(mad);
      header.tid = tid;
      wire::encode_at(header, mad.data());
      length = sizeof(ib_user_mad) + mad.size();
    }
    handler(this);
  }
};

const std::vector<Gid>& gids_of(const acm::abi::Port* port) {
  return static_cast<const acm::PluginPort*>(port)->gids;
}

int post_answer(std::uint64_t client, const wire::AcmMessage* given) {
  wire::AcmMessage message{given->header};
  const std::size_t length = message.header.length();
  if (length < sizeof message.header || length > sizeof message) {
    message.header = message.header.answer(wire::AcmStatus::invalid);
  } else {
    std::memcpy(&message, given, length);
  }
  message.header.data = {};
  Plugins::services().loop().post(
      [=] { Plugins::services().answer(acm::ClientId{client}, message); });
  return 0;
}

}  // namespace

extern "C" {

void acm_write(int level, const char* format, ...) {
  if (!acm::is_logged(static_cast<acm::Level>(level))) return;
  std::array<char, 1024> text{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text.data(), text.size(), format, arguments);
  va_end(arguments);
  const std::string_view line{text.data()};
  acm::write_log(line.substr(0, line.find_last_not_of('\n') + 1));
}

void acm_format_name(int level, char* name, std::size_t name_size, std::uint8_t type,
                     const std::uint8_t* address, std::size_t address_size) {
  if (!acm::is_logged(static_cast<acm::Level>(level))) return;
  wire::AcmEntry entry{.type = static_cast<wire::AcmType>(type)};
  std::copy_n(address, std::min(address_size, entry.bytes.size()), entry.bytes.begin());
  const std::string text = entry.type != wire::AcmType::path ? to_string(entry.address())
                           : entry.path().dlid == Lid{}
                               ? to_string(entry.path().dgid)
                               : fmt::format("LID {}", raw(entry.path().dlid));
  std::snprintf(name, name_size, "%s", text.c_str());
}

int ib_any_gid(const ibv_gid* gid) { return Gid::from_bytes(gid).is_zero() ? 1 : 0; }

std::uint8_t acm_gid_index(const acm::abi::Port* port, const ibv_gid* gid) {
  return std::ranges::find(gids_of(port), Gid::from_bytes(gid)) - gids_of(port).begin();
}

int acm_get_gid(const acm::abi::Port* port, int index, ibv_gid* gid) {
  if (static_cast<std::size_t>(index) >= gids_of(port).size()) return -1;
  *gid = std::bit_cast<ibv_gid>(gids_of(port)[index]);
  return 0;
}

/// Not in the header, but the stock provider calls it.
int acm_if_get_sgid(const char* interface, ibv_gid* gid) {
  for (const acm::IpoibAddress& address : acm::read_ipoib_addresses()) {
    if (address.label != interface) continue;
    *gid = std::bit_cast<ibv_gid>(address.port);
    return 0;
  }
  return -1;
}

std::uint64_t acm_path_comp_mask(const std::uint8_t* path) {
  return htobe64(components_of(wire::decode_at<wire::PathRecord>(path)));
}

int acm_resolve_response(std::uint64_t client, const wire::AcmMessage* message) {
  return post_answer(client, message);
}

int acm_query_response(std::uint64_t client, const wire::AcmMessage* message) {
  return post_answer(client, message);
}

int acm_get_rate(std::uint8_t width, std::uint8_t speed) {
  return wire::link_rate_code(width, speed);
}
int acm_convert_mtu(int bytes) { return wire::mtu_code(bytes).value_or(IBV_MTU_2048); }
int acm_convert_rate(int gigabits) { return wire::rate_code(gigabits).value_or(IBV_RATE_10_GBPS); }

acm::abi::SaMad* acm_alloc_sa_mad(const acm::abi::Endpoint* endpoint, void* context,
                                  void (*handler)(acm::abi::SaMad*)) {
  if (endpoint == nullptr) return nullptr;
  return new (std::nothrow)
      SaRequest{{context}, static_cast<acm::PluginPort*>(endpoint->port)->owner, handler};
}

void acm_free_sa_mad(acm::abi::SaMad* mad) { delete static_cast<SaRequest*>(mad); }

int acm_send_sa_mad(acm::abi::SaMad* mad) {
  auto* request = static_cast<SaRequest*>(mad);
  if (wire::header_of(request->mad).mad_class != wire::MadClass::sa) return -EINVAL;
  Plugins::services().loop().post([request] {
    if (request->port.provider() == nullptr) return request->complete(fail(ECANCELED));
    request->port.sa().send(request->mad, now(), [request](const Result<Bytes>& response, Time) {
      request->complete(response);
    });
  });
  return 0;
}

const char* acm_get_opts_file() { return Plugins::services().configuration().option_file.c_str(); }

void acm_increment_counter(int counter) {
  if (static_cast<std::size_t>(counter) >= wire::acm_counter_count) return;
  Plugins::services().loop().post([counter] { ++Plugins::services().counters().values[counter]; });
}

}  // extern "C"
