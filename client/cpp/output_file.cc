#include "client/cpp/output_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>

#include "core/errors.h"

namespace driftfield {

namespace fs = std::filesystem;

void WriteOutputFile(const std::string& path, FileAccess access,
                     const std::function<void(std::ostream&)>& write) {
  const auto make_error = [&] {
    return FailedPrecondition("cannot write {}: {}", path, std::strerror(errno));
  };
  const auto write_to = [&](const std::string& destination) {
    std::ofstream stream;
    stream.exceptions(std::ios::failbit | std::ios::badbit);
    try {
      stream.open(destination, std::ios::binary);
      write(stream);
      stream.close();
    } catch (const std::ios::failure&) {
      throw make_error();
    }
  };
  std::error_code ignored;
  const fs::file_status existing = fs::status(path, ignored);
  if (fs::exists(existing) && !fs::is_regular_file(existing)) return write_to(path);

  const std::string target = fs::exists(existing) ? fs::canonical(path).string() : path;
  const std::string temporary = fmt::format("{}.{:08x}.part", target, std::random_device()());
  const bool keeps_mode = access == FileAccess::kDefault && fs::exists(existing);
  const int descriptor = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                              access == FileAccess::kPrivate || keeps_mode ? 0600 : 0666);
  if (descriptor < 0) throw make_error();
  close(descriptor);
  try {
    write_to(temporary);
    if (keeps_mode) fs::permissions(temporary, existing.permissions());
    if (rename(temporary.c_str(), target.c_str()) != 0) throw make_error();
  } catch (...) {
    fs::remove(temporary, ignored);
    throw;
  }
}

}  // namespace driftfield
