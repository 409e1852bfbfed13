#include "server/daemon/peer_identity.h"

#include <netinet/in.h>

#include "tests/server/helpers.h"

namespace driftfield::server {
namespace {

sockaddr_storage GetLocalAddress(const File& socket) {
  sockaddr_storage address = {};
  socklen_t size = sizeof(address);
  getsockname(socket.descriptor(), reinterpret_cast<sockaddr*>(&address), &size);
  return address;
}

TEST(PeerIdentity, FindsTheOwnerOnlyOfAnOpenConnection) {
  const sockaddr_storage any_port = ParsePeerAddress("ipv4:127.0.0.1:0");
  const File listener(socket(AF_INET, SOCK_STREAM, 0), "create a socket");
  ASSERT_EQ(
      bind(listener.descriptor(), reinterpret_cast<const sockaddr*>(&any_port), sizeof(any_port)),
      0);
  ASSERT_EQ(listen(listener.descriptor(), 1), 0);
  const sockaddr_storage server = GetLocalAddress(listener);
  auto client = std::make_unique<File>(socket(AF_INET, SOCK_STREAM, 0), "create a socket");
  ASSERT_EQ(
      connect(client->descriptor(), reinterpret_cast<const sockaddr*>(&server), sizeof(server)), 0);
  const sockaddr_storage client_address = GetLocalAddress(*client);

  SocketOwnerLookup lookup;
  EXPECT_EQ(lookup.FindOwner(client_address, server), geteuid());
  EXPECT_EQ(lookup.FindOwner(server, server), std::nullopt);  // Matches only the listener.
  client.reset();
  EXPECT_EQ(lookup.FindOwner(client_address, server), std::nullopt);
}

TEST(PeerIdentity, ParsesOnlyTcpPeers) {
  EXPECT_EQ(ParsePeerAddress("ipv4:127.0.0.1:80").ss_family, AF_INET);
  EXPECT_EQ(ParsePeerAddress("ipv6:%5B::1%5D:80").ss_family, AF_INET6);
  for (const char* peer : {"", "unix:", "unknown", "ipv4:", "ipv4::80", "ipv6:%5B:80"}) {
    EXPECT_EQ(ParsePeerAddress(peer).ss_family, AF_UNSPEC) << peer;
  }
}

}  // namespace
}  // namespace driftfield::server
