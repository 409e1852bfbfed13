// An owned file descriptor, and the conversion of errno to Error.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <string_view>
#include <system_error>

#include "core/errors.h"

namespace driftfield::server {

// `action` completes "cannot ...".
inline Error MakeDiskError(std::string_view action, int number = errno) {
  const bool full = number == ENOSPC || number == EDQUOT || number == EFBIG;
  return {full ? ErrorCode::kLimitExceeded : ErrorCode::kFailedPrecondition,
          fmt::format("cannot {}: {}", action, std::generic_category().message(number))};
}

// Closes its descriptor on destruction.
class File {
 public:
  // Takes what a call such as `open` has just returned, and throws if that failed.
  File(int descriptor, std::string_view action) : descriptor_(descriptor) {
    if (descriptor < 0) throw MakeDiskError(action);
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

 private:
  const int descriptor_;
};

}  // namespace driftfield::server
