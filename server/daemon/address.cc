#include "server/daemon/address.h"

#include <netdb.h>
#include <netinet/in.h>
#include <openssl/ssl.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <memory>
#include <utility>

#include "core/errors.h"

namespace driftfield::server {
namespace {

constexpr std::string_view kUnixScheme = "unix:";

sockaddr_storage MakeUnixSocketAddress(std::string_view path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof(address.sun_path)) {
    throw InvalidArgument("the path of a socket must have 1 to {} bytes: '{}'",
                          sizeof(address.sun_path) - 1, path);
  }
  path.copy(address.sun_path, path.size());
  sockaddr_storage storage{};
  std::memcpy(&storage, &address, sizeof(address));
  return storage;
}

std::vector<sockaddr_storage> ResolveAddress(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  std::string host = text.substr(0, colon);
  const std::string port = text.substr(colon + 1);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  std::uint16_t number = 0;
  const auto [end, failure] = std::from_chars(port.data(), port.data() + port.size(), number);
  if (colon == std::string::npos || host.empty() || failure != std::errc() || *end != '\0' ||
      (!bracketed && host.find(':') != std::string::npos)) {
    throw InvalidArgument("'{}' is not HOST:PORT, [IPV6]:PORT or unix:PATH", text);
  }
  if (bracketed) host = host.substr(1, host.size() - 2);

  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int code = getaddrinfo(host.c_str(), port.c_str(), &hints, &found); code != 0) {
    throw InvalidArgument("cannot resolve the host '{}': {}", host, gai_strerror(code));
  }
  std::vector<sockaddr_storage> sockets;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    std::memcpy(&sockets.emplace_back(), entry->ai_addr, entry->ai_addrlen);
  }
  freeaddrinfo(found);
  return sockets;
}

// Whether a connection succeeds, and passes `check`.
bool ProbeSocket(const sockaddr_storage& address, bool (*check)(int descriptor)) {
  const int probe = socket(address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const socklen_t size = address.ss_family == AF_UNIX ? sizeof(sockaddr_un) : sizeof(address);
  const bool passed =
      connect(probe, reinterpret_cast<const sockaddr*>(&address), size) == 0 && check(probe);
  close(probe);
  return passed;
}

// Under mutual TLS the handshake fails, but only after the server has sent its certificate.
bool ReceivesTlsCertificate(int descriptor) {
  const timeval timeout = {.tv_sec = 4};
  setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_client_method()),
                                                                  SSL_CTX_free);
  const std::unique_ptr<SSL, decltype(&SSL_free)> session(SSL_new(context.get()), SSL_free);
  SSL_set_fd(session.get(), descriptor);
  SSL_connect(session.get());
  return SSL_get0_peer_certificate(session.get()) != nullptr;
}

}  // namespace

Address::Address(std::string text) : text_(std::move(text)) {
  if (text_.starts_with(kUnixScheme)) {
    sockets_ = {MakeUnixSocketAddress(text_.substr(kUnixScheme.size()))};
  } else {
    sockets_ = ResolveAddress(text_);
  }
}

bool Address::IsLocal() const {
  return std::all_of(sockets_.begin(), sockets_.end(), [](const sockaddr_storage& socket) {
    if (socket.ss_family == AF_INET) {
      const in_addr_t host = reinterpret_cast<const sockaddr_in&>(socket).sin_addr.s_addr;
      return ntohl(host) >> 24 == IN_LOOPBACKNET;
    }
    if (socket.ss_family == AF_INET6) {
      return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6&>(socket).sin6_addr) != 0;
    }
    return socket.ss_family == AF_UNIX;
  });
}

bool Address::AcceptsConnections() const {
  return std::ranges::any_of(sockets_, [](const sockaddr_storage& address) {
    return ProbeSocket(address, [](int /*descriptor*/) { return true; });
  });
}

bool Address::ServesTls() const {
  return std::ranges::any_of(sockets_, [](const sockaddr_storage& address) {
    return ProbeSocket(address, ReceivesTlsCertificate);
  });
}

std::vector<sockaddr_storage> Address::GetSocketAddresses(int port) const {
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  std::vector<sockaddr_storage> addresses = sockets_;
  const in_port_t network_port = htons(port);
  for (sockaddr_storage& address : addresses) {
    std::memcpy(reinterpret_cast<char*>(&address) + offsetof(sockaddr_in, sin_port), &network_port,
                sizeof(network_port));
  }
  return addresses;
}

std::string Address::FormatWithPort(int port) const {
  if (text_.starts_with(kUnixScheme)) return text_;
  return fmt::format("{}:{}", text_.substr(0, text_.rfind(':')), port);
}

}  // namespace driftfield::server
