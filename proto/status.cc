#include "proto/status.h"

#include <string>
#include <utility>

namespace driftfield::wire {
namespace {

constexpr std::pair<ErrorCode, grpc::StatusCode> kCodes[] = {
    {ErrorCode::kInvalidArgument, grpc::INVALID_ARGUMENT},
    {ErrorCode::kFailedPrecondition, grpc::FAILED_PRECONDITION},
    {ErrorCode::kNotFound, grpc::NOT_FOUND},
    {ErrorCode::kAlreadyExists, grpc::ALREADY_EXISTS},
    {ErrorCode::kLimitExceeded, grpc::RESOURCE_EXHAUSTED},
    {ErrorCode::kCancelled, grpc::CANCELLED},
    {ErrorCode::kDeadlineExceeded, grpc::DEADLINE_EXCEEDED},
    {ErrorCode::kUnauthenticated, grpc::UNAUTHENTICATED},
    {ErrorCode::kPermissionDenied, grpc::PERMISSION_DENIED},
    {ErrorCode::kUnavailable, grpc::UNAVAILABLE},
    {ErrorCode::kDataLoss, grpc::DATA_LOSS},
    {ErrorCode::kInternal, grpc::INTERNAL},
};

// Past 8 KiB of metadata a status is lost, and percent-encoding may triple its text.
constexpr std::size_t kMaxMessageBytes = 2000;

std::string TruncateMessage(std::string message) {
  if (message.size() <= kMaxMessageBytes) return message;
  std::size_t end = kMaxMessageBytes;
  while (end > 0 && (message[end] & 0xC0) == 0x80) --end;  // Not inside a UTF-8 character.
  return message.substr(0, end) + "...";
}

}  // namespace

grpc::Status ToStatus(const Error& error) {
  for (const auto& [error_code, status_code] : kCodes) {
    if (error_code == error.code()) return {status_code, TruncateMessage(error.what())};
  }
  return {grpc::INTERNAL, TruncateMessage(error.what())};
}

Error ToError(const grpc::Status& status) {
  for (const auto& [error_code, status_code] : kCodes) {
    if (status_code == status.error_code()) return {error_code, status.error_message()};
  }
  return {ErrorCode::kInternal, status.error_message()};
}

}  // namespace driftfield::wire
