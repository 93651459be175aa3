#pragma once

// A wire layout is a table of fields, stated once in the specification's notation: byte, bit from
// the most significant, and width in bits. `decode` and `encode` walk it at compile time.
//
//   template <> inline constexpr auto layout<Aeth> = fields(4,
//       field(&Aeth::syndrome, 0, 0, 8), field(&Aeth::msn, 1, 0, 24));
//
// A table with a gap or an overlap does not compile.

#include <endian.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <tuple>
#include <utility>

#include "base/bytes.h"
#include "wire/ids.h"

namespace verbena::wire {

struct Extent {
  std::size_t first_bit, bits;
};

template <class Owner, class Value>
struct Field : Extent {
  Value Owner::* member;
};

template <class... Fields>
struct Layout {
  std::size_t size;
  std::tuple<Fields...> fields;
};

template <class T>
inline constexpr std::nullptr_t layout = nullptr;

template <class T>
concept HasLayout = !std::is_null_pointer_v<decltype(layout<T>)>;

template <HasLayout T>
inline constexpr std::size_t size_of = layout<T>.size;

/// An integer, enum, bool or Psn, which with its leading bits fits in eight bytes.
template <class Owner, class Value>
constexpr Field<Owner, Value> field(Value Owner::* member, std::size_t byte, std::size_t bit,
                                    std::size_t bits) {
  return {{byte * 8 + bit, bits}, member};
}

/// A whole number of bytes: a Gid, a byte array, or a struct with a layout of its own.
template <class Owner, class Value>
constexpr Field<Owner, Value> field(Value Owner::* member, std::size_t byte) {
  if constexpr (HasLayout<Value>) {
    return {{byte * 8, size_of<Value> * 8}, member};
  } else {
    return {{byte * 8, sizeof(Value) * 8}, member};
  }
}

/// Sent as zero and ignored on receipt.
constexpr Extent reserved(std::size_t byte, std::size_t bit, std::size_t bits) {
  return {byte * 8 + bit, bits};
}

/// Lists the fields of a `size`-byte layout in wire order.
template <class... Fields>
consteval Layout<Fields...> fields(std::size_t size, Fields... list) {
  std::size_t next = 0;
  const bool adjoin = ((list.first_bit == std::exchange(next, next + list.bits)) && ...);
  if (!adjoin || next != size * 8) throw "the fields leave a gap or overlap";
  return {size, {list...}};
}

template <HasLayout T>
T decode_at(const std::uint8_t* in);
template <HasLayout T>
[[gnu::always_inline]] inline void encode_over_zeros(const T& value, std::uint8_t* out);

namespace detail {

template <class Value>
concept Scalar = std::is_integral_v<Value> || std::is_enum_v<Value> || std::is_same_v<Value, Psn>;

/// The big-endian word through which a scalar field is read and written.
template <std::size_t FirstBit, std::size_t Bits, std::size_t LayoutSize>
struct Window {
  // An aligned 32-bit word where one holds the field, so that neighbours share loads and stores.
  static constexpr bool in_word = FirstBit % 32 + Bits <= 32 && FirstBit / 32 * 4 + 4 <= LayoutSize;
  static constexpr std::size_t byte = in_word ? FirstBit / 32 * 4 : FirstBit / 8;
  static constexpr std::size_t size = in_word ? 4 : (FirstBit % 8 + Bits + 7) / 8;
  static constexpr std::size_t shift = (byte + size) * 8 - FirstBit - Bits;
  static constexpr std::uint64_t mask = ~std::uint64_t{0} >> (64 - Bits);
  static_assert(size <= 8);
  using Word = std::conditional_t<size <= 4, std::uint32_t, std::uint64_t>;
  static constexpr std::size_t slack = (sizeof(Word) - size) * 8;

  static Word big_endian(Word word) {
    if constexpr (sizeof(Word) == 4) return htobe32(word);
    return htobe64(word);
  }
  static std::uint64_t get(const std::uint8_t* in) {
    Word word = 0;
    std::memcpy(&word, in + byte, size);
    return big_endian(word) >> (slack + shift) & mask;
  }
  static void add(std::uint8_t* out, std::uint64_t value) {
    Word word = 0;
    std::memcpy(&word, out + byte, size);
    word |= big_endian(static_cast<Word>((value & mask) << (slack + shift)));
    std::memcpy(out + byte, &word, size);
  }
};

template <class T, std::size_t Index>
[[gnu::always_inline]] inline void get_field(T& object, const std::uint8_t* in) {
  constexpr auto entry = std::get<Index>(layout<T>.fields);
  if constexpr (requires { entry.member; }) {
    auto& value = object.*entry.member;
    using Value = std::remove_reference_t<decltype(value)>;
    if constexpr (Scalar<Value>) {
      value = static_cast<Value>(Window<entry.first_bit, entry.bits, size_of<T>>::get(in));
    } else if constexpr (HasLayout<Value>) {
      value = decode_at<Value>(in + entry.first_bit / 8);
    } else {
      std::memcpy(static_cast<void*>(&value), in + entry.first_bit / 8, sizeof value);
    }
  }
}

template <class T, std::size_t Index>
[[gnu::always_inline]] inline void put_field(const T& object, std::uint8_t* out) {
  constexpr auto entry = std::get<Index>(layout<T>.fields);
  if constexpr (requires { entry.member; }) {
    const auto& value = object.*entry.member;
    using Value = std::remove_cvref_t<decltype(value)>;
    if constexpr (std::is_same_v<Value, Psn>) {
      Window<entry.first_bit, entry.bits, size_of<T>>::add(out, value.value());
    } else if constexpr (Scalar<Value>) {
      Window<entry.first_bit, entry.bits, size_of<T>>::add(out, static_cast<std::uint64_t>(value));
    } else if constexpr (HasLayout<Value>) {
      encode_over_zeros(value, out + entry.first_bit / 8);
    } else {
      std::memcpy(out + entry.first_bit / 8, &value, sizeof value);
    }
  }
}

// Inlined, the fields are joined in registers. Otherwise each is a load and a store.
template <class T, std::size_t... Index>
[[gnu::always_inline]] inline void put_fields(const T& object, std::uint8_t* out,
                                              std::index_sequence<Index...> /*fields*/) {
  (put_field<T, Index>(object, out), ...);
}

template <class T>
using FieldIndexes = std::make_index_sequence<std::tuple_size_v<decltype(layout<T>.fields)>>;

}  // namespace detail

/// Reads `size_of<T>` bytes that the caller knows are there.
template <HasLayout T>
inline T decode_at(const std::uint8_t* in) {
  T object{};
  [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    (detail::get_field<T, Index>(object, in), ...);
  }(detail::FieldIndexes<T>{});
  return object;
}

/// Empty if the bytes are too few. Those past the layout are ignored.
template <HasLayout T>
std::optional<T> decode(Bytes in) {
  if (in.size() < size_of<T>) return std::nullopt;
  return decode_at<T>(in.data());
}

template <HasLayout T>
inline void encode_over_zeros(const T& value, std::uint8_t* out) {
  detail::put_fields(value, out, detail::FieldIndexes<T>{});
}

template <HasLayout T>
inline std::array<std::uint8_t, size_of<T>> encode(const T& value) {
  std::array<std::uint8_t, size_of<T>> out{};
  encode_over_zeros(value, out.data());
  return out;
}

/// Writes `size_of<T>` bytes, and returns the place after them.
template <HasLayout T>
inline std::uint8_t* encode_at(const T& value, std::uint8_t* out) {
  std::memcpy(out, encode(value).data(), size_of<T>);
  return out + size_of<T>;
}

}  // namespace verbena::wire
