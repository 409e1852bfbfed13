#include "server/daemon/access.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>

#include "server/daemon/peer_identity.h"
#include "server/storage/file.h"

namespace driftfield::server {
namespace {

// Digests have a fixed length, so the comparison time does not depend on a token's length.
using Digest = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

Digest ComputeDigest(std::string_view token) {
  Digest digest;
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());
  return digest;
}

bool EqualInConstantTime(const Digest& a, const Digest& b) {
  return CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

void CheckToken(std::string_view token, std::string_view variable) {
  if (!std::all_of(token.begin(), token.end(), [](char c) { return c > ' ' && c <= '~'; })) {
    throw InvalidArgument("{} must be printable ASCII, with no space or line break", variable);
  }
}

std::string ReadPem(const std::string& path, std::string_view flag) {
  const std::ifstream file(path);
  if (!file) throw MakeDiskError(fmt::format("read {} '{}'", flag, path));
  std::ostringstream text;
  text << file.rdbuf();
  if (text.view().find("-----BEGIN ") == std::string_view::npos) {
    throw InvalidArgument("{} '{}' is not a PEM file", flag, path);
  }
  return text.str();
}

Authorizer MakeTokenAuthorizer(const Settings& settings) {
  return [full = ComputeDigest(settings.token), read_only = ComputeDigest(settings.read_token)](
             std::string_view token, std::string_view /*peer*/) {
    if (token.empty()) {  // It would match a read-only token that is not set.
      throw Error(ErrorCode::kUnauthenticated,
                  "this server needs a token: set DRIFT_TOKEN, or send the metadata "
                  "'authorization: Bearer TOKEN'");
    }
    const Digest given = ComputeDigest(token);
    const bool may_write = EqualInConstantTime(given, full);
    const bool may_read = EqualInConstantTime(given, read_only);
    if (!may_write && !may_read) throw Error(ErrorCode::kUnauthenticated, "the token is invalid");
    return may_write ? Access::kWrite : Access::kRead;
  };
}

Authorizer MakeOwnerAuthorizer(const Address& address, const int& bound_port) {
  return [&address, &bound_port, server_user = geteuid(),
          lookup = std::make_shared<SocketOwnerLookup>()](std::string_view /*token*/,
                                                          std::string_view peer) {
    // gRPC does not say which of a host name's addresses the client reached, so all must agree.
    const sockaddr_storage client = ParsePeerAddress(peer);
    std::optional<uid_t> client_user;
    for (const sockaddr_storage& server : address.GetSocketAddresses(bound_port)) {
      if (const std::optional<uid_t> owner = lookup->FindOwner(client, server)) client_user = owner;
      if (client_user && client_user != server_user) break;
    }
    if (client_user == server_user) return Access::kWrite;
    throw Error(ErrorCode::kPermissionDenied,
                fmt::format("this server has no token, so only the user who started it (UID {}) "
                            "may call it, but the caller is {}; to share it, start driftd with "
                            "DRIFT_TOKEN and give clients the same DRIFT_TOKEN",
                            server_user,
                            client_user ? fmt::format("UID {}", *client_user) : "unidentified"));
  };
}

}  // namespace

void CheckAccessSettings(const Settings& settings, const Address& address) {
  CheckToken(settings.token, "DRIFT_TOKEN");
  CheckToken(settings.read_token, "DRIFT_READ_TOKEN");
  if (!settings.read_token.empty() &&
      (settings.token.empty() || settings.token == settings.read_token)) {
    throw InvalidArgument("DRIFT_READ_TOKEN needs a DRIFT_TOKEN that differs from it");
  }
  const bool tls = !settings.tls_cert.empty();
  if (tls == settings.tls_key.empty() || (!tls && !settings.tls_client_ca.empty())) {
    throw InvalidArgument("TLS needs both --tls-cert and --tls-key");
  }
  if (tls && settings.plaintext) throw InvalidArgument("give --tls-cert or --plaintext, not both");
  if (address.IsLocal()) return;
  if (settings.token.empty()) {
    throw InvalidArgument("{} is reachable from other machines, so DRIFT_TOKEN must be set",
                          address.text());
  }
  if (!tls && !settings.plaintext) {
    throw InvalidArgument(
        "tokens would be sent to {} unencrypted; give --tls-cert and --tls-key or, behind a "
        "TLS-terminating proxy, --plaintext",
        address.text());
  }
}

Authorizer MakeAuthorizer(const Settings& settings, const Address& address, const int& bound_port) {
  if (!settings.token.empty()) return MakeTokenAuthorizer(settings);
  if (address.IsUnixSocket() || !settings.tls_client_ca.empty()) return {};
  return MakeOwnerAuthorizer(address, bound_port);
}

std::shared_ptr<grpc::ServerCredentials> MakeCredentials(const Settings& settings) {
  if (settings.tls_cert.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back(
      {ReadPem(settings.tls_key, "--tls-key"), ReadPem(settings.tls_cert, "--tls-cert")});
  if (!settings.tls_client_ca.empty()) {
    options.pem_root_certs = ReadPem(settings.tls_client_ca, "--tls-client-ca");
    options.client_certificate_request = GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY;
  }
  return grpc::SslServerCredentials(options);
}

}  // namespace driftfield::server
