#include "client/cpp/connection.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <random>
#include <sstream>
#include <thread>

#include "proto/convert.h"
#include "proto/status.h"

namespace driftfield {
namespace {

using namespace std::chrono_literals;

bool IsLocalAddress(const std::string& address) {
  if (address.starts_with("unix:")) return true;
  const std::string host = address.substr(0, address.rfind(':'));
  in_addr ipv4{};
  if (inet_pton(AF_INET, host.c_str(), &ipv4) == 1) return ntohl(ipv4.s_addr) >> 24 == 127;
  return host == "localhost" || host == "[::1]";
}

bool UsesTls(const std::string& address, const ClientOptions& options) {
  const bool tls_requested =
      options.tls || !options.ca_file.empty() || !options.certificate_file.empty();
  if (tls_requested && options.plaintext) {
    throw Error(ErrorCode::kInvalidArgument, "plaintext cannot be combined with TLS settings");
  }
  return tls_requested || !(options.plaintext || IsLocalAddress(address));
}

std::string ReadPem(const std::string& path) {
  if (path.empty()) return "";
  std::ostringstream text;
  if (!(text << std::ifstream(path).rdbuf())) {
    throw Error(ErrorCode::kInvalidArgument, fmt::format("cannot read the PEM file {}", path));
  }
  return text.str();
}

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address,
                                           const ClientOptions& options) {
  if (address.empty()) {
    throw Error(ErrorCode::kInvalidArgument, "no server: give an address, or set DRIFT_SERVER");
  }
  if (options.certificate_file.empty() != options.key_file.empty()) {
    throw Error(ErrorCode::kInvalidArgument,
                "a client certificate and its key must be given together");
  }
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(wire::kMaxReplyBytes);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);  // A long fit sends no data.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  // gRPC's own retries would keep a copy of each request, and Retry makes them redundant.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // Otherwise `http_proxy` would carry a loopback call, and its token, off this machine.
  if (IsLocalAddress(address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const auto credentials =
      UsesTls(address, options)
          ? grpc::SslCredentials({.pem_root_certs = ReadPem(options.ca_file),
                                  .pem_private_key = ReadPem(options.key_file),
                                  .pem_cert_chain = ReadPem(options.certificate_file)})
          : grpc::InsecureChannelCredentials();
  return grpc::CreateCustomChannel(address, credentials, arguments);
}

std::chrono::system_clock::time_point ToTime(const google::protobuf::Timestamp& stamp) {
  return std::chrono::system_clock::time_point(std::chrono::seconds(stamp.seconds()) +
                                               std::chrono::microseconds(stamp.nanos() / 1000));
}

std::string GetValueOrEnvironment(const std::string& value, const char* variable) {
  const char* fallback = std::getenv(variable);
  return value.empty() && fallback != nullptr ? fallback : value;
}

}  // namespace

Client::Client(std::string address, const ClientOptions& options)
    : connection_(
          std::make_shared<Connection>(GetValueOrEnvironment(address, "DRIFT_SERVER"), options)) {}

Client::Client(std::shared_ptr<grpc::Channel> channel, const ClientOptions& options)
    : connection_(std::make_shared<Connection>(channel, options)) {}

Client::Connection::Connection(const std::string& address, const ClientOptions& options)
    : Connection(OpenChannel(address, options), options) {
  owns_channel_ = true;
  peer_ = fmt::format("the server at {} ({} TLS)", address,
                      UsesTls(address, options) ? "with" : "without");
}

Client::Connection::Connection(const std::shared_ptr<grpc::Channel>& channel,
                               const ClientOptions& options)
    : options_(options), channel_(channel), stub_(v1::DriftService::NewStub(channel)) {
  options_.token = GetValueOrEnvironment(options.token, "DRIFT_TOKEN");
  // gRPC aborts on such metadata.
  if (std::ranges::any_of(options_.token, [](char c) { return c < ' ' || c > '~'; })) {
    throw Error(ErrorCode::kInvalidArgument,
                "the token holds a line break or another character that is not printable ASCII");
  }
}

void Client::Connection::Prepare(grpc::ClientContext& context,
                                 std::chrono::duration<double> timeout) const {
  if (!options_.token.empty()) context.AddMetadata("authorization", "Bearer " + options_.token);
  if (timeout < std::chrono::years(10)) {  // A longer one could overflow the clock.
    context.set_deadline(std::chrono::system_clock::now() +
                         std::chrono::duration_cast<std::chrono::microseconds>(timeout));
  }
}

void Client::Connection::Retry(const std::function<grpc::Status()>& attempt,
                               const std::function<bool()>& is_safe) const {
  std::optional<std::chrono::steady_clock::time_point> first_failure;
  for (auto backoff = 20ms;; backoff = std::min(2 * backoff, 500ms)) {
    const grpc::Status status = attempt();
    if (status.ok()) return;
    if (status.error_code() != grpc::UNAVAILABLE) throw wire::ToError(status);
    const auto now = std::chrono::steady_clock::now();
    if (!first_failure) first_failure = now;
    if (now - *first_failure >= options_.retry_time || (is_safe && !is_safe())) {
      throw Error(ErrorCode::kUnavailable,
                  fmt::format("{} is unavailable: {}", peer_, status.error_message()));
    }
    // Unless a thread waits on the channel, gRPC polls its reconnection only every five seconds.
    if (owns_channel_) channel_->WaitForConnected(std::chrono::system_clock::now() + backoff);
    std::this_thread::sleep_until(now + backoff);
  }
}

std::string GenerateRequestId() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

ModelInfo ToModelInfo(const v1::Model& model) {
  return {.id = std::string(wire::ParseModelId(model.name())),
          .version = model.version(),
          .create_time = ToTime(model.create_time()),
          .update_time = ToTime(model.update_time()),
          .size_bytes = model.size_bytes(),
          .dimension = model.dimension(),
          .rows = model.rows(),
          .method = wire::FromProto(model.method()),
          .description =
              model.has_description() ? wire::FromProto(model.description()) : Description{}};
}

}  // namespace driftfield
