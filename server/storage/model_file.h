// The file format of exports, which the store also uses. Integers are 8 bytes,
// little-endian:
//
//   "DRIFTFLD" | format | size of the whole file | Model::Serialize() | XXH3-64 of all before it
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace driftfield::server {

constexpr std::uint64_t kModelFileFormat = 1;
constexpr std::size_t kModelFileHeaderBytes = 24;

std::string PackModelFile(std::string_view payload);

// The size that a file must have, from its first kModelFileHeaderBytes. Throws Error if it is not a
// model file, or has a newer format.
std::int64_t ReadModelFileSize(std::string_view start);

// Returns the payload. Throws Error unless the file has the declared size and checksum.
std::string_view UnpackModelFile(std::string_view file);

}  // namespace driftfield::server
