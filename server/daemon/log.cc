#include "server/daemon/log.h"

#include <grpc/support/log.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>
#include <nlohmann/json.hpp>

namespace driftfield::server {
namespace {

// Never destroyed, since gRPC's threads may log while the process exits.
spdlog::logger* logger = nullptr;
bool as_json = false;

// Serializes `object` without its braces, which the log pattern adds.
std::string FormatJsonMembers(const nlohmann::ordered_json& object) {
  const std::string text =
      object.dump(-1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace);
  return text.substr(1, text.size() - 2);
}

void Log(spdlog::level::level_enum level, std::string_view message) {
  logger->log(level, "{}", as_json ? FormatJsonMembers({{"message", message}}) : message);
}

void LogForGrpc(gpr_log_func_args* event) {
  Log(spdlog::level::warn, fmt::format("gRPC: {:?}", std::string_view(event->message)));
}

spdlog::level::level_enum GetLogLevel(const grpc::Status& status) {
  if (status.ok()) return spdlog::level::info;
  const bool is_server_fault =
      status.error_code() == grpc::INTERNAL || status.error_code() == grpc::DATA_LOSS;
  return is_server_fault ? spdlog::level::err : spdlog::level::warn;
}

}  // namespace

void StartLog(const Settings& settings) {
  as_json = settings.log_format == "json";
  logger = new spdlog::logger("driftd", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger->set_level(spdlog::level::from_str(settings.log_level));
  logger->set_pattern(as_json ? R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})"
                              : "%Y-%m-%dT%H:%M:%S.%eZ %l %v",
                      spdlog::pattern_time_type::utc);
  gpr_set_log_function(LogForGrpc);
}

void LogInfo(std::string_view message) { Log(spdlog::level::info, message); }

void LogFatal(std::string_view message) { Log(spdlog::level::critical, message); }

void LogCall(const CallRecord& call) {
  const spdlog::level::level_enum level = GetLogLevel(call.status);
  if (!logger->should_log(level)) return;
  const std::string_view status = GetStatusName(call.status.error_code());
  const std::string error = call.status.error_message();
  if (as_json) {
    nlohmann::ordered_json event = {{"method", call.method},
                                    {"status", status},
                                    {"seconds", call.time.count()},
                                    {"model", call.model},
                                    {"peer", call.peer}};
    if (!error.empty()) event["error"] = error;
    logger->log(level, "{}", FormatJsonMembers(event));
  } else {
    logger->log(level, "{} {} {:.3f} ms model={:?} peer={}{}", call.method, status,
                call.time.count() * 1e3, call.model, call.peer,
                error.empty() ? "" : fmt::format(" error={:?}", error));
  }
}

std::string_view GetStatusName(grpc::StatusCode code) {
  constexpr std::array kNames = {"OK",
                                 "CANCELLED",
                                 "UNKNOWN",
                                 "INVALID_ARGUMENT",
                                 "DEADLINE_EXCEEDED",
                                 "NOT_FOUND",
                                 "ALREADY_EXISTS",
                                 "PERMISSION_DENIED",
                                 "RESOURCE_EXHAUSTED",
                                 "FAILED_PRECONDITION",
                                 "ABORTED",
                                 "OUT_OF_RANGE",
                                 "UNIMPLEMENTED",
                                 "INTERNAL",
                                 "UNAVAILABLE",
                                 "DATA_LOSS",
                                 "UNAUTHENTICATED"};
  return kNames.at(code);
}

}  // namespace driftfield::server
