// The one mapping between the library's errors and gRPC's statuses.
#pragma once

#include <grpcpp/support/status.h>

#include "driftfield/types.h"

namespace driftfield::wire {

// Shortens a message that is too long for gRPC's metadata.
grpc::Status ToStatus(const Error& error);

// `status` is not OK. Codes that the service never gives become kInternal.
Error ToError(const grpc::Status& status);

}  // namespace driftfield::wire
