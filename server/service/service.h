// DriftService's handlers, which only move messages between gRPC and the code that serves them.
#pragma once

#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_builder.h>

#include <memory>

#include "server/service/backend.h"
#include "server/service/call_interceptor.h"

namespace driftfield::server {

// Registers the service, and sets the builder's limits on messages. The result, `backend` and
// `interceptor` must outlive the server.
std::unique_ptr<grpc::Service> AddDriftService(grpc::ServerBuilder& builder, Backend& backend,
                                               CallInterceptor& interceptor);

}  // namespace driftfield::server
