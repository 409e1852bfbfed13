// A server that reads a fit's rows and throws them away: the limit on how fast rows can stream in.
// It takes driftd's `--listen ADDRESS` first, and ignores other flags.
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "driftfield/v1/service.grpc.pb.h"

namespace v1 = driftfield::v1;

class DiscardService : public v1::DriftService::Service {
  grpc::Status FitModel(
      grpc::ServerContext* /*context*/,
      grpc::ServerReaderWriter<v1::FitModelResponse, v1::FitModelRequest>* stream) override {
    v1::FitModelRequest request;
    while (stream->Read(&request)) {
    }
    return {grpc::FAILED_PRECONDITION, "discarded " + std::to_string(request.closing().rows())};
  }
};

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  DiscardService service;
  const auto server = grpc::ServerBuilder()
                          .AddListeningPort(argv[2], grpc::InsecureServerCredentials())
                          .RegisterService(&service)
                          .BuildAndStart();
  if (!server) return 1;
  server->Wait();
}
