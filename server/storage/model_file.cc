#include "server/storage/model_file.h"

#include <xxhash.h>

#include <bit>
#include <cstring>

#include "core/errors.h"

namespace driftfield::server {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "DRIFTFLD";
constexpr std::size_t kFormatOffset = 8;
constexpr std::size_t kSizeOffset = 16;
constexpr std::size_t kChecksumBytes = 8;

void AppendInteger(std::uint64_t value, std::string& file) {
  file.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

std::uint64_t ReadInteger(std::string_view file, std::size_t offset) {
  std::uint64_t value = 0;
  std::memcpy(&value, file.data() + offset, sizeof(value));
  return value;
}

}  // namespace

std::string PackModelFile(std::string_view payload) {
  const std::size_t size = kModelFileHeaderBytes + payload.size() + kChecksumBytes;
  std::string file(kMagic);
  file.reserve(size);
  AppendInteger(kModelFileFormat, file);
  AppendInteger(size, file);
  file.append(payload);
  AppendInteger(XXH3_64bits(file.data(), file.size()), file);
  return file;
}

std::int64_t ReadModelFileSize(std::string_view start) {
  if (!start.starts_with(kMagic)) {
    throw InvalidArgument("this is not an exported model: it does not begin with '{}'", kMagic);
  }
  if (start.size() < kModelFileHeaderBytes) {
    throw DataLoss("the model's file is truncated: it has only {} bytes", start.size());
  }
  const std::uint64_t format = ReadInteger(start, kFormatOffset);
  if (format > kModelFileFormat) {
    throw FailedPrecondition(
        "the model's file has format {}, and this version of Driftfield reads formats up to {}",
        format, kModelFileFormat);
  }
  const auto size = static_cast<std::int64_t>(ReadInteger(start, kSizeOffset));
  if (format == 0 || size < std::int64_t{kModelFileHeaderBytes + kChecksumBytes}) {
    throw DataLoss("the header of the model's file is corrupt");
  }
  return size;
}

std::string_view UnpackModelFile(std::string_view file) {
  const std::int64_t size = ReadModelFileSize(file);
  if (std::ssize(file) != size) {
    throw DataLoss("the model's file {}: it should have {} bytes, and has {}",
                   std::ssize(file) < size ? "is truncated" : "is too long", size, file.size());
  }
  const std::string_view checked = file.substr(0, file.size() - kChecksumBytes);
  if (XXH3_64bits(checked.data(), checked.size()) != ReadInteger(file, checked.size())) {
    throw DataLoss("the model's file does not match its checksum");
  }
  return checked.substr(kModelFileHeaderBytes);
}

}  // namespace driftfield::server
