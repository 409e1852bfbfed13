#include "server/embedded.h"

#include <grpcpp/channel.h>
#include <grpcpp/server.h>
#include <tbb/global_control.h>

#include <cstdlib>

#include "core/errors.h"
#include "proto/convert.h"
#include "server/service/service.h"
#include "server/settings.h"
#include "server/storage/sqlite_store.h"

namespace driftfield::server {
namespace {

class EmbeddedService {
 public:
  EmbeddedService(const std::filesystem::path& directory, const Settings& settings)
      : thread_limit_(tbb::global_control::max_allowed_parallelism, settings.threads),
        backend_(OpenSqliteStore(directory), directory, settings.limits),
        interceptor_({}) {
    grpc::ServerBuilder builder;
    service_ = AddDriftService(builder, backend_, interceptor_);
    server_ = builder.BuildAndStart();
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(wire::kMaxReplyBytes);
    channel_ = server_->InProcessChannel(arguments);
  }

  ~EmbeddedService() { server_->Shutdown(std::chrono::system_clock::now()); }

  grpc::Channel* channel() const { return channel_.get(); }

 private:
  const tbb::global_control thread_limit_;
  Backend backend_;
  CallInterceptor interceptor_;
  std::unique_ptr<grpc::Service> service_;
  std::unique_ptr<grpc::Server> server_;
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace

std::filesystem::path GetDefaultStoreDirectory() {
  // The XDG specification says to ignore a relative path.
  if (const char* data = std::getenv("XDG_DATA_HOME"); data != nullptr && *data == '/') {
    return std::filesystem::path(data) / "driftfield";
  }
  if (const char* home = std::getenv("HOME"); home != nullptr && *home != '\0') {
    return std::filesystem::path(home) / ".local/share/driftfield";
  }
  throw FailedPrecondition("HOME is not set, so there is no default store; give --store");
}

std::shared_ptr<grpc::Channel> OpenEmbeddedService(const std::filesystem::path& store_directory) {
  const auto service =
      std::make_shared<EmbeddedService>(store_directory, ReadLimitsFromEnvironment());
  return {service, service->channel()};
}

}  // namespace driftfield::server
