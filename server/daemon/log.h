// The log, on standard error: one line per event, as text or JSON. Client input is escaped.
#pragma once

#include <string_view>

#include "server/service/call_interceptor.h"
#include "server/settings.h"

namespace driftfield::server {

// Call this first. It also redirects gRPC's log messages.
void StartLog(const Settings& settings);

void LogInfo(std::string_view message);
void LogFatal(std::string_view message);
void LogCall(const CallRecord& call);

// Such as "NOT_FOUND".
std::string_view GetStatusName(grpc::StatusCode code);

}  // namespace driftfield::server
