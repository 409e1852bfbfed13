// The kinds of value that the format stores, besides strings and the structs of schema.h.
#pragma once

#include <bit>
#include <concepts>
#include <optional>
#include <string>
#include <type_traits>

#include "driftfield/types.h"

namespace driftfield {

// Enumerators and booleans are stored as integers.
template <class T>
concept StoredNumber = std::is_arithmetic_v<T> || std::is_enum_v<T>;

// [rows, columns, the little-endian doubles in storage order].
template <class T>
concept StoredDense = std::is_base_of_v<Eigen::PlainObjectBase<T>, T>;
static_assert(std::endian::native == std::endian::little);

// The value, or nil.
template <class T>
concept StoredOptional = std::same_as<T, std::optional<typename T::value_type>>;

// An array.
template <class T>
concept StoredList = !StoredDense<T> && !std::same_as<T, std::string> && requires(T list) {
  list.begin();
};

}  // namespace driftfield
