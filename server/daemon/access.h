// Authentication and TLS, and the validation of their settings.
#pragma once

#include <grpcpp/security/server_credentials.h>

#include <functional>
#include <memory>
#include <string_view>

#include "server/daemon/address.h"
#include "server/service/call_interceptor.h"
#include "server/settings.h"

namespace driftfield::server {

// Throws Error if the settings expose the server without a token, or accept tokens unencrypted.
void CheckAccessSettings(const Settings& settings, const Address& address);

// With a token, checks that. Without one, admits only this process's user: by the owner of the
// client's socket on TCP, and by the file's mode on a Unix socket. Mutual TLS replaces that check.
// `address` and `bound_port` must outlive the result, and the port be set before the first call.
Authorizer MakeAuthorizer(const Settings& settings, const Address& address, const int& bound_port);

std::shared_ptr<grpc::ServerCredentials> MakeCredentials(const Settings& settings);

}  // namespace driftfield::server
