// Finds the user at the other end of a loopback TCP connection, with Linux's sock_diag(7).
#pragma once

#include <sys/socket.h>
#include <sys/types.h>

#include <mutex>
#include <optional>
#include <string_view>

#include "server/storage/file.h"

namespace driftfield::server {

// Parses gRPC's name of a peer, such as "ipv4:127.0.0.1:4321" or "ipv6:%5B::1%5D:4321". Any other
// form gives the family AF_UNSPEC.
sockaddr_storage ParsePeerAddress(std::string_view peer);

// Thread-safe.
class SocketOwnerLookup {
 public:
  SocketOwnerLookup();

  // The user who created the TCP socket at `client` that is connected to `server`. Empty unless a
  // process on this machine still has that socket open.
  std::optional<uid_t> FindOwner(const sockaddr_storage& client, const sockaddr_storage& server);

 private:
  std::mutex mutex_;
  const File netlink_;  // Guarded by mutex_.
};

}  // namespace driftfield::server
