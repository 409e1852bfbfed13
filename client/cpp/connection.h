// What all of a client's calls share: the channel, the token, deadlines and retries.
#pragma once

#include <grpcpp/client_context.h>

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "driftfield/client.h"
#include "driftfield/v1/service.grpc.pb.h"
#include "proto/convert.h"

namespace driftfield {

// Runs `body` on a stream, and returns the stream's status. If `body` throws, the call is cancelled
// and not closed, so that the server cannot accept a partial request.
template <typename Stream, typename Body>
grpc::Status RunStream(grpc::ClientContext& context, Stream& stream, const Body& body) {
  try {
    body();
  } catch (...) {
    context.TryCancel();
    stream.Finish();
    throw;
  }
  return stream.Finish();
}

class Client::Connection {
 public:
  Connection(const std::string& address, const ClientOptions& options);
  Connection(const std::shared_ptr<grpc::Channel>& channel, const ClientOptions& options);

  v1::DriftService::Stub& stub() const { return *stub_; }

  // Each gives a new call its token and its deadline.
  void PrepareShort(grpc::ClientContext& context) const { Prepare(context, options_.timeout); }
  void PrepareLong(grpc::ClientContext& context) const { Prepare(context, options_.long_timeout); }

  // Repeats `attempt` while the server is unavailable and `is_safe`, if given, returns true. Throws
  // unless it ends in success.
  void Retry(const std::function<grpc::Status()>& attempt,
             const std::function<bool()>& is_safe = {}) const;

  // A call with one reply.
  template <typename Stub, typename Request, typename Response>
  Response Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                const Request& request, const std::function<bool()>& is_safe = {}) const {
    Response response;
    Retry(
        [&] {
          grpc::ClientContext context;
          PrepareShort(context);
          return (stub().*method)(&context, request, &response);
        },
        is_safe);
    return response;
  }

  // A call with streamed replies. `consume` returns whether it delivered a reply to the user; after
  // that, a retry would repeat it.
  template <typename Stub, typename Request, typename Response, typename Consume>
  void Read(std::unique_ptr<grpc::ClientReader<Response>> (Stub::*method)(grpc::ClientContext*,
                                                                          const Request&),
            const Request& request, const Consume& consume) const {
    bool delivered = false;
    Retry(
        [&] {
          grpc::ClientContext context;
          PrepareLong(context);
          const auto stream = (stub().*method)(&context, request);
          return RunStream(context, *stream, [&] {
            for (Response response; stream->Read(&response);) delivered |= consume(response);
          });
        },
        [&] { return !delivered; });
  }

 private:
  void Prepare(grpc::ClientContext& context, std::chrono::duration<double> timeout) const;

  ClientOptions options_;
  std::string peer_ = "the server";  // For messages.
  std::shared_ptr<grpc::Channel> channel_;
  bool owns_channel_ =
      false;  // A given channel may be in-process, and then has no connection to await.
  std::unique_ptr<v1::DriftService::Stub> stub_;
};

template <typename Request>
Request MakeModelRequest(const std::string& id) {
  Request request;
  request.set_name(wire::FormatModelName(id));
  return request;
}

// Returns whether `response` is only a report of progress.
template <typename Response>
bool ForwardProgress(const Response& response, const Progress& progress) {
  if (response.has_progress() && progress) {
    progress(response.progress().stage(), response.progress().share());
  }
  return response.has_progress();
}

std::string GenerateRequestId();

ModelInfo ToModelInfo(const v1::Model& model);

}  // namespace driftfield
