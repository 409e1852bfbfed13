#include "server/daemon/reflection.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include <set>

#include "grpc/reflection/v1alpha/reflection.grpc.pb.h"

namespace driftfield::server {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using grpc::reflection::v1alpha::ServerReflection;
using Request = grpc::reflection::v1alpha::ServerReflectionRequest;
using Response = grpc::reflection::v1alpha::ServerReflectionResponse;

constexpr const char* kServices[] = {"driftfield.v1.DriftService", "grpc.health.v1.Health",
                                     "grpc.reflection.v1alpha.ServerReflection"};

void AddWithImports(const FileDescriptor& file, std::set<const FileDescriptor*>& added,
                    Response& response) {
  if (!added.insert(&file).second) return;
  google::protobuf::FileDescriptorProto description;
  file.CopyTo(&description);
  response.mutable_file_descriptor_response()->add_file_descriptor_proto(
      description.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) {
    AddWithImports(*file.dependency(i), added, response);
  }
}

Response BuildResponse(const Request& request) {
  Response response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  if (request.has_list_services()) {
    for (const char* name : kServices) {
      response.mutable_list_services_response()->add_service()->set_name(name);
    }
  } else if (const FileDescriptor* file =
                 request.has_file_by_filename()
                     ? pool.FindFileByName(request.file_by_filename())
                     : pool.FindFileContainingSymbol(request.file_containing_symbol())) {
    std::set<const FileDescriptor*> added;
    AddWithImports(*file, added, response);
  } else {  // The API has no extensions, so extension requests also get NOT_FOUND.
    response.mutable_error_response()->set_error_code(grpc::NOT_FOUND);
    response.mutable_error_response()->set_error_message("there is no such file or symbol");
  }
  return response;
}

class Reflection final : public ServerReflection::Service {
 public:
  Reflection(Backend& backend, CallInterceptor& interceptor)
      : backend_(backend), interceptor_(interceptor) {}

  grpc::Status ServerReflectionInfo(grpc::ServerContext* context,
                                    grpc::ServerReaderWriter<Response, Request>* stream) override {
    return interceptor_.Run(context, "ServerReflectionInfo", Access::kRead, [&](Call& call) {
      const Lease stream_slot(backend_.admission.downloads, 1);
      for (Request request; call.Read(*stream, &request);)
        call.Write(*stream, BuildResponse(request));
    });
  }

 private:
  Backend& backend_;
  CallInterceptor& interceptor_;
};

}  // namespace

std::unique_ptr<grpc::Service> AddReflection(grpc::ServerBuilder& builder, Backend& backend,
                                             CallInterceptor& interceptor) {
  auto service = std::make_unique<Reflection>(backend, interceptor);
  builder.RegisterService(service.get());
  return service;
}

}  // namespace driftfield::server
