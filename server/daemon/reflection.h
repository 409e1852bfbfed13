// The standard reflection service. gRPC's own supports neither a token nor an idle timeout.
#pragma once

#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_builder.h>

#include <memory>

#include "server/service/backend.h"
#include "server/service/call_interceptor.h"

namespace driftfield::server {

// The result, `backend` and `interceptor` must outlive the server.
std::unique_ptr<grpc::Service> AddReflection(grpc::ServerBuilder& builder, Backend& backend,
                                             CallInterceptor& interceptor);

}  // namespace driftfield::server
