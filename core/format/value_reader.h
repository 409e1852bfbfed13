// Reads parsed MessagePack into the structs of schema.h, and checks each type and size. Every
// function throws FieldError, with a path of stored keys.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <msgpack.hpp>
#include <span>
#include <string_view>

#include "core/format/schema.h"
#include "core/format/value_traits.h"
#include "core/numerics/field_checks.h"

namespace driftfield {

struct StoredMatrix {
  Index row_count;
  Index column_count;
  const char* data;  // Not aligned.
};

std::int64_t ReadInteger(const msgpack::object& object, std::int64_t min, std::int64_t max);
double ReadDouble(const msgpack::object& object);
std::string_view ReadString(const msgpack::object& object);
StoredMatrix ReadMatrix(const msgpack::object& object);
std::span<const msgpack::object> ReadArray(const msgpack::object& object);
std::span<const msgpack::object> ReadArray(const msgpack::object& object, Index expected_size);

// The value of `key` in a map. Null only if the key is absent and optional.
const msgpack::object* FindMember(const msgpack::object& map, std::string_view key,
                                  Presence presence = Presence::kRequired);

template <class T>
void ReadValue(const msgpack::object& object, T& value) {
  if constexpr (std::same_as<T, double>) {
    value = ReadDouble(object);
  } else if constexpr (StoredNumber<T>) {
    using Limits = std::numeric_limits<std::conditional_t<std::is_enum_v<T>, int, T>>;
    value = static_cast<T>(ReadInteger(object, Limits::min(), Limits::max()));
  } else if constexpr (std::same_as<T, std::string>) {
    value = ReadString(object);
  } else if constexpr (StoredOptional<T>) {
    value.reset();
    if (!object.is_nil()) ReadValue(object, value.emplace());
  } else if constexpr (StoredDense<T>) {
    const auto [row_count, column_count, data] = ReadMatrix(object);
    if (T::IsVectorAtCompileTime) CheckValue("columns", static_cast<double>(column_count), {1, 1});
    value.resize(row_count, column_count);
    if (value.size() > 0) std::memcpy(value.data(), data, sizeof(double) * value.size());
  } else if constexpr (std::same_as<T, Monomial>) {
    CheckElements("", ReadArray(object, std::ssize(value)),
                  [&](const msgpack::object& element, Index i) { ReadValue(element, value[i]); });
  } else if constexpr (StoredList<T>) {
    // No reserve: memory is allocated only for the elements that are valid.
    value.clear();
    CheckElements("", ReadArray(object), [&](const msgpack::object& element, Index) {
      ReadValue(element, value.emplace_back());
    });
  } else {
    std::string_view current_key;  // Empty while the error would name the key itself.
    try {
      ForEachMember(value,
                    [&](const char* key, auto& member, Presence presence = Presence::kRequired) {
                      current_key = {};
                      const msgpack::object* stored = FindMember(object, key, presence);
                      current_key = key;
                      if (stored != nullptr) ReadValue(*stored, member);
                    });
    } catch (FieldError& error) {
      error.PrependMember(current_key);
      throw;
    }
  }
}

}  // namespace driftfield
