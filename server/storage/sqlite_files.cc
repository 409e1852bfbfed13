#include "server/storage/sqlite_files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <xxhash.h>

#include <algorithm>
#include <chrono>
#include <thread>

namespace driftfield::server {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLockFileName = "locks";

// A database that was restored with `cp` is typically mode 0644. A group that can write has been
// given the store on purpose, and keeps its access. Only the owner can change the mode.
void RestrictPermissions(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return;
  const mode_t excess = S_IRWXO | ((status.st_mode & S_IWGRP) != 0 ? 0 : S_IRWXG);
  if ((status.st_mode & excess) != 0) chmod(path.c_str(), status.st_mode & ~excess);
}

}  // namespace

void PrepareStoreFiles(const fs::path& directory) {
  std::error_code failure;
  if (fs::create_directories(directory, failure)) fs::permissions(directory, fs::perms::owner_all);
  if (failure) throw MakeDiskError("create the directory", failure.value());
  const std::string database = directory / kDatabaseFileName;
  // Not `open`: closing a descriptor of the database would drop this process's locks on it.
  if (mknod(database.c_str(), S_IFREG | 0600, 0) != 0 && errno != EEXIST) {
    throw MakeDiskError("create its database");
  }
  // SQLite creates its auxiliary files with the mode of the database.
  for (const char* suffix : {"", "-wal", "-shm"}) RestrictPermissions(database + suffix);
  // Whoever may write the database needs the locks.
  const fs::path locks = directory / kLockFileName;
  mknod(locks.c_str(), S_IFREG | 0600, 0);
  fs::permissions(locks, fs::status(database).permissions(), failure);
}

bool IsOnNetworkFileSystem(const fs::path& directory) {
  constexpr std::uint32_t kLustre = 0x0BD00BD0, kGpfs = 0x47504653, kBeegfs = 0x19830326;
  constexpr std::uint32_t kTypes[] = {
      NFS_SUPER_MAGIC, CIFS_SUPER_MAGIC, SMB2_SUPER_MAGIC, CEPH_SUPER_MAGIC, AFS_FS_MAGIC, kLustre,
      kGpfs,           kBeegfs};
  struct statfs disk = {};
  statfs(directory.c_str(), &disk);
  return std::count(std::begin(kTypes), std::end(kTypes), static_cast<std::uint32_t>(disk.f_type));
}

ByteLock::ByteLock(const fs::path& directory, std::string_view key, const Poll& poll)
    : file_(open((directory / kLockFileName).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600),
            "write to the store") {
  struct flock range = {.l_type = F_WRLCK,
                        .l_whence = SEEK_SET,
                        .l_start = static_cast<off_t>(XXH3_64bits(key.data(), key.size()) >> 2),
                        .l_len = 1};
  while (fcntl(file_.descriptor(), F_OFD_SETLK, &range) != 0) {
    if (errno != EAGAIN && errno != EACCES) throw MakeDiskError("lock the store");
    poll();
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
  }
}

}  // namespace driftfield::server
