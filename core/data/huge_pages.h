// Requests huge pages for large buffers, whose first writes would otherwise fault every 4 KiB.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>

namespace driftfield {

constexpr std::size_t kHugePageBytes = 2 << 20;

// Applies to the aligned huge pages within the buffer. It is only a hint.
inline void AdviseHugePages(void* buffer, std::size_t byte_count) {
  if (std::align(kHugePageBytes, kHugePageBytes, buffer, byte_count) == nullptr) return;
  madvise(buffer, byte_count - byte_count % kHugePageBytes, MADV_HUGEPAGE);
}

}  // namespace driftfield
