#include "server/daemon/peer_identity.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>

#include <charconv>
#include <cstring>
#include <string>

namespace driftfield::server {
namespace {

constexpr std::string_view kAction = "identify the users of loopback connections (sock_diag)";

void CopyEndpoint(const sockaddr_storage& address, __be32* host, __be16* port) {
  if (address.ss_family == AF_INET) {
    const auto& ipv4 = reinterpret_cast<const sockaddr_in&>(address);
    *host = ipv4.sin_addr.s_addr;
    *port = ipv4.sin_port;
  } else {
    const auto& ipv6 = reinterpret_cast<const sockaddr_in6&>(address);
    std::memcpy(host, &ipv6.sin6_addr, sizeof(ipv6.sin6_addr));
    *port = ipv6.sin6_port;
  }
}

}  // namespace

sockaddr_storage ParsePeerAddress(std::string_view peer) {
  const std::size_t colon = peer.rfind(':');
  std::uint16_t port = 0;
  std::from_chars(peer.data() + (colon + 1), peer.data() + peer.size(), port);
  const auto extract_host = [&](std::string_view prefix, std::string_view suffix) {
    const std::string_view name = peer.substr(0, colon);
    if (!name.starts_with(prefix) || !name.ends_with(suffix)) return std::string();
    return std::string(name.substr(prefix.size(), name.size() - prefix.size() - suffix.size()));
  };
  sockaddr_storage address = {};
  sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(port)};
  sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
  if (inet_pton(AF_INET, extract_host("ipv4:", "").c_str(), &ipv4.sin_addr) == 1) {
    std::memcpy(&address, &ipv4, sizeof(ipv4));
  } else if (inet_pton(AF_INET6, extract_host("ipv6:%5B", "%5D").c_str(), &ipv6.sin6_addr) == 1) {
    std::memcpy(&address, &ipv6, sizeof(ipv6));
  }
  return address;
}

SocketOwnerLookup::SocketOwnerLookup()
    : netlink_(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG), kAction) {}

std::optional<uid_t> SocketOwnerLookup::FindOwner(const sockaddr_storage& client,
                                                  const sockaddr_storage& server) {
  if (client.ss_family != server.ss_family) return std::nullopt;
  // Without NLM_F_DUMP, this is one hash lookup of the connection's two endpoints.
  struct {
    nlmsghdr header;
    inet_diag_req_v2 query;
  } request = {{.nlmsg_len = sizeof(request),
                .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                .nlmsg_flags = NLM_F_REQUEST},
               {.sdiag_family = static_cast<__u8>(client.ss_family),
                .sdiag_protocol = IPPROTO_TCP,
                .id = {.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  CopyEndpoint(client, request.query.id.idiag_src, &request.query.id.idiag_sport);
  CopyEndpoint(server, request.query.id.idiag_dst, &request.query.id.idiag_dport);

  struct {
    nlmsghdr header;
    inet_diag_msg socket;
  } reply = {};  // The attributes after these are truncated.
  const std::lock_guard lock(mutex_);
  if (send(netlink_.descriptor(), &request, sizeof(request), 0) < 0 ||
      recv(netlink_.descriptor(), &reply, sizeof(reply), 0) < 0) {
    throw MakeDiskError(kAction);
  }
  // The kernel may report the user 0 for a closed socket, and falls back to a listening one.
  if (reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY ||
      reply.socket.idiag_state != TCP_ESTABLISHED || reply.socket.idiag_inode == 0) {
    return std::nullopt;
  }
  return reply.socket.idiag_uid;
}

}  // namespace driftfield::server
