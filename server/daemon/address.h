// An address to listen on: HOST:PORT, [IPV6]:PORT or unix:PATH.
#pragma once

#include <sys/socket.h>

#include <string>
#include <vector>

namespace driftfield::server {

class Address {
 public:
  // Throws Error if the text has none of these forms, or its host does not resolve.
  explicit Address(std::string text);

  // Whether it is a loopback address or a Unix socket.
  bool IsLocal() const;

  // Whether a process is listening on it.
  bool AcceptsConnections() const;

  // Whether the listener presents a certificate in a TLS handshake. That is not verified.
  bool ServesTls() const;

  bool IsUnixSocket() const { return sockets_.front().ss_family == AF_UNIX; }

  // The resolved TCP addresses, with `port` as their port.
  std::vector<sockaddr_storage> GetSocketAddresses(int port) const;

  const std::string& text() const { return text_; }
  std::string FormatWithPort(int port) const;

 private:
  std::string text_;
  std::vector<sockaddr_storage> sockets_;
};

}  // namespace driftfield::server
