#include "core/data/memory_spool.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>
#include <new>

#include "core/data/huge_pages.h"

namespace driftfield {
namespace {

// offset = block index << kBlockOffsetBits | offset within the block.
constexpr int kBlockOffsetBits = 32;

constexpr std::size_t kLargeBlockBytes = 4 * kHugePageBytes;

// Keeps the large blocks of one spool for the next. On a virtual machine, the first write to new
// pages can take longer than receiving the rows. The kernel may reclaim a kept block's pages.
class LargeBlockPool {
 public:
  static LargeBlockPool& GetInstance() {
    static LargeBlockPool& pool = *new LargeBlockPool;  // A spool may outlive static objects.
    return pool;
  }

  // Null if memory is exhausted.
  void* Allocate() {
    if (const std::scoped_lock lock(mutex_); block_count_ > 0) return blocks_[--block_count_];
    void* block =
        mmap(nullptr, kLargeBlockBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return block == MAP_FAILED ? nullptr : block;
  }

  void Release(void* block) {
    madvise(block, kLargeBlockBytes, MADV_FREE);
    if (const std::scoped_lock lock(mutex_); block_count_ < blocks_.size()) {
      blocks_[block_count_++] = block;
      return;
    }
    munmap(block, kLargeBlockBytes);
  }

 private:
  std::mutex mutex_;
  std::array<void*, 12> blocks_{};  // 96 MiB. Guarded by mutex_, as is the count.
  std::size_t block_count_ = 0;
};

void ReleaseLargeBlock(void* block) noexcept { LargeBlockPool::GetInstance().Release(block); }

}  // namespace

std::uint64_t MemorySpool::Write(std::span<const std::byte> bytes) {
  if (blocks_.empty() || block_used_bytes_ + bytes.size() > block_capacity_) {
    block_capacity_ = std::bit_ceil(
        std::max({std::min(4 * block_capacity_, kLargeBlockBytes), bytes.size(), 4096UL}));
    const bool is_pooled = block_capacity_ == kLargeBlockBytes;
    const std::size_t alignment = block_capacity_ >= kHugePageBytes ? kHugePageBytes : 64;
    void* block = is_pooled ? LargeBlockPool::GetInstance().Allocate()
                            : std::aligned_alloc(alignment, block_capacity_);
    if (block == nullptr) throw std::bad_alloc();
    blocks_.emplace_back(static_cast<std::byte*>(block), is_pooled ? ReleaseLargeBlock : std::free);
    AdviseHugePages(block, block_capacity_);
    block_used_bytes_ = 0;
  }
  const std::uint64_t offset = (blocks_.size() - 1) << kBlockOffsetBits | block_used_bytes_;
  std::copy(bytes.begin(), bytes.end(), blocks_.back().get() + block_used_bytes_);
  block_used_bytes_ += bytes.size();
  written_bytes_ += bytes.size();
  return offset;
}

void MemorySpool::Read(std::uint64_t offset, std::span<std::byte> bytes) const {
  const std::byte* block = blocks_[offset >> kBlockOffsetBits].get();
  std::copy_n(block + offset % (1ULL << kBlockOffsetBits), bytes.size(), bytes.begin());
}

void MemorySpool::ReleaseBefore(std::uint64_t offset) {
  for (std::size_t block = offset >> kBlockOffsetBits; block > 0 && blocks_[block - 1]; --block)
    blocks_[block - 1].reset();
}

}  // namespace driftfield
