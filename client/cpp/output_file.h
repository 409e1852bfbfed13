// Writes a file atomically.
#pragma once

#include <functional>
#include <iosfwd>
#include <string>

namespace driftfield {

enum class FileAccess {
  kDefault,  // The mode of the existing file, or else that of the umask.
  kPrivate,  // Mode 0600, from the file's creation on.
};

// Calls `write` on a temporary file, and renames that to `path`, so a failure leaves an existing
// file unchanged. A pipe or a device is written directly. Throws Error if the file system fails.
void WriteOutputFile(const std::string& path, FileAccess access,
                     const std::function<void(std::ostream&)>& write);

}  // namespace driftfield
