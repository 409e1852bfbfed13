#include "core/format/value_reader.h"

#include <fmt/core.h>

#include <algorithm>

namespace driftfield {
namespace {

// Bounds a side of a matrix that has no entries.
constexpr Index kMaxEmptyMatrixSide = 1 << 24;

std::string DescribeObject(const msgpack::object& object) {
  switch (object.type) {
    case msgpack::type::POSITIVE_INTEGER:
      return fmt::format("{}", object.via.u64);
    case msgpack::type::NEGATIVE_INTEGER:
      return fmt::format("{}", object.via.i64);
    case msgpack::type::FLOAT32:
    case msgpack::type::FLOAT64:
      return fmt::format("{}", object.via.f64);
    case msgpack::type::STR:
      return "a string";
    case msgpack::type::ARRAY:
      return "an array";
    case msgpack::type::MAP:
      return "a map";
    default:
      return fmt::format("an object of MessagePack type {}", static_cast<int>(object.type));
  }
}

void CheckObjectType(const msgpack::object& object, msgpack::type::object_type expected_type,
                     std::string_view description) {
  if (object.type != expected_type) throw FieldError("", DescribeObject(object), description);
}

}  // namespace

std::int64_t ReadInteger(const msgpack::object& object, std::int64_t min, std::int64_t max) {
  const bool is_int64 = object.type == msgpack::type::NEGATIVE_INTEGER ||
                        (object.type == msgpack::type::POSITIVE_INTEGER && object.via.i64 >= 0);
  if (is_int64 && object.via.i64 >= min && object.via.i64 <= max) return object.via.i64;
  throw FieldError("", DescribeObject(object), fmt::format("an integer in [{}, {}]", min, max));
}

// The packer writes integral doubles as integers.
double ReadDouble(const msgpack::object& object) {
  if (object.type == msgpack::type::POSITIVE_INTEGER) return static_cast<double>(object.via.u64);
  if (object.type == msgpack::type::NEGATIVE_INTEGER) return static_cast<double>(object.via.i64);
  if (object.type != msgpack::type::FLOAT32) {
    CheckObjectType(object, msgpack::type::FLOAT64, "a number");
  }
  return object.via.f64;
}

std::string_view ReadString(const msgpack::object& object) {
  CheckObjectType(object, msgpack::type::STR, "a string");
  return {object.via.str.ptr, object.via.str.size};
}

StoredMatrix ReadMatrix(const msgpack::object& object) {
  const auto parts = ReadArray(object, 3);
  CheckObjectType(parts[2], msgpack::type::BIN, "a matrix's binary data");
  const Index byte_count = parts[2].via.bin.size;
  const Index max_side = std::max(byte_count / 8, kMaxEmptyMatrixSide);
  const StoredMatrix matrix{ReadInteger(parts[0], 0, max_side), ReadInteger(parts[1], 0, max_side),
                            parts[2].via.bin.ptr};
  CheckSize("bytes", byte_count, 8 * matrix.row_count * matrix.column_count);
  return matrix;
}

std::span<const msgpack::object> ReadArray(const msgpack::object& object) {
  CheckObjectType(object, msgpack::type::ARRAY, "an array");
  return {object.via.array.ptr, object.via.array.size};
}

std::span<const msgpack::object> ReadArray(const msgpack::object& object, Index expected_size) {
  const auto elements = ReadArray(object);
  CheckSize("", std::ssize(elements), expected_size);
  return elements;
}

const msgpack::object* FindMember(const msgpack::object& map, std::string_view key,
                                  Presence presence) {
  CheckObjectType(map, msgpack::type::MAP, "a map");
  for (const msgpack::object_kv& entry : std::span(map.via.map.ptr, map.via.map.size)) {
    if (ReadString(entry.key) == key) return &entry.val;
  }
  if (presence == Presence::kOptional) return nullptr;
  throw FieldError(key, "absent", "a value");
}

}  // namespace driftfield
