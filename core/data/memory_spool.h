// A spool in memory, in a few large blocks.
#pragma once

#include <cstdlib>
#include <memory>
#include <vector>

#include "driftfield/observations.h"

namespace driftfield {

// Block sizes grow geometrically, and large blocks request huge pages: with one allocation for each
// chunk, page faults would dominate the time to add rows.
class MemorySpool final : public Spool {
 public:
  std::uint64_t Write(std::span<const std::byte> bytes) override;
  void Read(std::uint64_t offset, std::span<std::byte> bytes) const override;
  // Frees the blocks before the one that holds `offset`. They must not be read again.
  void ReleaseBefore(std::uint64_t offset);

  std::size_t written_bytes() const { return written_bytes_; }

 private:
  std::vector<std::unique_ptr<std::byte, decltype(&std::free)>> blocks_;
  std::size_t block_capacity_ = 0;  // Of the last block.
  std::size_t block_used_bytes_ = 0;
  std::size_t written_bytes_ = 0;
};

}  // namespace driftfield
