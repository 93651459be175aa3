#pragma once

// The responses of a subnet administrator, for the models of one.

#include <vector>

#include "wire/sa.h"

namespace verbena::sa {

/// The response to the request that had this header. A table comes whole, however long.
template <class Record>
std::vector<std::uint8_t> respond(wire::MadHeader header, std::uint16_t status,
                                  const std::vector<Record>& records) {
  constexpr std::size_t stride = (wire::size_of<Record> + 7) / 8 * 8;
  const bool is_table = header.method == wire::Method::get_table;
  header.method = response_to(header.method);
  header.status = status;
  std::vector<std::uint8_t> bytes(wire::sa_data_offset + records.size() * stride);
  encode_at(wire::SaHeader{stride / 8}, encode_at(header, bytes.data()));
  for (std::size_t i = 0; i < records.size(); ++i)
    encode_at(records[i], &bytes[wire::sa_data_offset + i * stride]);
  if (!is_table) bytes.resize(wire::mad_size);
  return bytes;
}

template <class Record>
std::vector<std::uint8_t> found(const wire::MadHeader& header, const std::vector<Record>& records) {
  const bool is_error = records.empty() && header.method == wire::Method::get;
  return respond(header, is_error ? raw(wire::SaStatus::no_records) << 8 : 0, records);
}

/// What is left of a response on a link without RMPP.
inline std::vector<std::uint8_t> cut(std::vector<std::uint8_t> response) {
  response.resize(std::min(response.size(), wire::mad_size));
  return response;
}

}  // namespace verbena::sa
