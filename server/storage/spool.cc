#include "server/storage/spool.h"

#include <fcntl.h>

#include <cstdlib>
#include <optional>
#include <string>
#include <utility>

#include "server/storage/file.h"

namespace driftfield::server {
namespace {

class FileSpool final : public Spool {
 public:
  FileSpool(std::filesystem::path directory, Budget& scratch)
      : directory_(std::move(directory)), size_(scratch) {}

  std::uint64_t Write(std::span<const std::byte> bytes) override {
    if (!file_) Create();
    const std::int64_t offset = size_.amount();
    size_.Resize(offset + std::ssize(bytes));
    Transfer(pwrite, bytes, offset, "write the fit's rows to scratch space");
    return offset;
  }

  void Read(std::uint64_t offset, std::span<std::byte> bytes) const override {
    Transfer(pread, bytes, static_cast<off_t>(offset), "read the fit's rows from scratch space");
  }

 private:
  void Create() {
    std::string name = directory_ / "spool-XXXXXX";
    file_.emplace(mkostemp(name.data(), O_CLOEXEC), "make a scratch file for the fit's rows");
    unlink(name.c_str());
  }

  template <typename Call, typename Byte>
  void Transfer(Call call, std::span<Byte> bytes, off_t offset, std::string_view action) const {
    while (!bytes.empty()) {
      const ssize_t byte_count = call(file_->descriptor(), bytes.data(), bytes.size(), offset);
      if (byte_count <= 0) throw MakeDiskError(action, byte_count == 0 ? EIO : errno);
      bytes = bytes.subspan(byte_count);
      offset += byte_count;
    }
  }

  const std::filesystem::path directory_;
  Lease size_;
  std::optional<File> file_;
};

}  // namespace

std::unique_ptr<Spool> MakeFileSpool(std::filesystem::path directory, Budget& scratch) {
  return std::make_unique<FileSpool>(std::move(directory), scratch);
}

}  // namespace driftfield::server
