// driftd: serves the API on a socket until SIGTERM or SIGINT.
#include <grpcpp/create_channel.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <malloc.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <tbb/global_control.h>

#include <array>
#include <csignal>
#include <cstdio>

#include "grpc/health/v1/health.grpc.pb.h"
#include "server/daemon/access.h"
#include "server/daemon/log.h"
#include "server/daemon/metrics.h"
#include "server/daemon/reflection.h"
#include "server/daemon/store_commands.h"
#include "server/service/service.h"
#include "server/storage/file.h"
#include "server/storage/postgres_connection.h"

namespace driftfield::server {
namespace {

using namespace std::chrono_literals;

// Threads beyond those that streams may hold, so that streams cannot starve unary calls.
constexpr int kUnaryThreads = 512;

Clock::duration ToDuration(double seconds) {
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

// Returns a descriptor that becomes readable on a signal to stop. Call it before any thread starts.
int PrepareProcess(const Settings& settings) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);

  // Reuse message buffers instead of mapping each one, and limit the number of arenas, since each
  // retains its peak size.
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
  mallopt(M_ARENA_MAX, settings.threads + 2);

  sigset_t stops;
  sigemptyset(&stops);
  sigaddset(&stops, SIGTERM);
  sigaddset(&stops, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stops, nullptr);
  return signalfd(-1, &stops, SFD_CLOEXEC);
}

// Returns true if standard input closed, and false on a signal.
bool WaitForStopRequest(const File& signals, bool watch_stdin) {
  std::array<pollfd, 2> watched = {{{signals.descriptor(), POLLIN}, {STDIN_FILENO, POLLIN}}};
  while (true) {
    if (poll(watched.data(), watch_stdin ? 2 : 1, -1) <= 0) continue;
    if (watched[0].revents != 0) return false;
    std::array<char, 256> ignored;
    if (read(STDIN_FILENO, ignored.data(), ignored.size()) <= 0) return true;
  }
}

void ConfigureTransport(const Settings& settings, grpc::ServerBuilder& builder) {
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);

  // Keepalive pings detect disconnected clients. Clients may also ping.
  const int ping = static_cast<int>(1000 * std::clamp(settings.idle_timeout, 10.0, 60.0));
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, ping);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, ping);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 10'000);

  grpc::ResourceQuota quota;
  quota.SetMaxThreads(2 * static_cast<int>(settings.limits.max_streams) + kUnaryThreads);
  builder.SetResourceQuota(quota);
}

void PrintAndLog(const std::string& line) {
  LogInfo(line);
  fmt::print("{}\n", line);
}

void Serve(const Settings& settings) {
  const Address address(settings.listen);
  CheckAccessSettings(settings, address);
  // gRPC would take over a live unix socket, or bind only some of a host's addresses.
  if (address.AcceptsConnections()) throw FailedPrecondition("{} is in use", address.text());
  const File signals(PrepareProcess(settings), "watch for signals");
  const tbb::global_control cores(tbb::global_control::max_allowed_parallelism, settings.threads);
  const tbb::task_scheduler_handle pool(tbb::attach{});  // Keeps its threads between calls.
  const auto credentials = MakeCredentials(settings);

  const std::string store = GetStoreLocation(settings);
  std::filesystem::path scratch = settings.scratch;
  if (scratch.empty() && postgres::IsUrl(store)) scratch = std::filesystem::temp_directory_path();
  if (!scratch.empty() && access(scratch.c_str(), W_OK | X_OK) != 0) {
    throw MakeDiskError(fmt::format("use --scratch '{}'", scratch.string()));
  }
  Backend backend(OpenStore(store), scratch.empty() ? store : scratch.string(), settings.limits);
  std::optional<Metrics> metrics;
  if (!settings.metrics_listen.empty()) metrics.emplace(settings.metrics_listen, backend);
  const auto record = [&](const CallRecord& call) {
    LogCall(call);
    if (metrics) metrics->Record(call);
  };
  int port = 0;  // gRPC sets it before it accepts a connection.
  CallInterceptor interceptor({.authorize = MakeAuthorizer(settings, address, port),
                               .record = record,
                               .idle_timeout = ToDuration(settings.idle_timeout),
                               .niceness = settings.niceness});

  grpc::EnableDefaultHealthCheckService(true);
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address.text(), credentials, &port);
  ConfigureTransport(settings, builder);
  const auto service = AddDriftService(builder, backend, interceptor);
  const auto reflection = AddReflection(builder, backend, interceptor);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (!server) {
    throw FailedPrecondition(
        "cannot listen on {}: it is in use or not this machine's{}", address.text(),
        settings.tls_cert.empty() ? "" : ", or the TLS key does not match the certificate");
  }
  server->GetHealthCheckService()->SetServingStatus("driftfield.v1.DriftService", true);

  LogInfo(fmt::format("store {:?}, {} threads, {} of memory", GetDisplayName(store),
                      settings.threads, FormatBytes(settings.limits.memory)));
  PrintAndLog("listening on " + address.FormatWithPort(port));
  if (metrics)
    PrintAndLog("metrics on " + Address(settings.metrics_listen).FormatWithPort(metrics->port()));
  std::fflush(stdout);

  const bool parent_exited = WaitForStopRequest(signals, settings.exit_with_stdin);
  LogInfo(fmt::format("stopping, with {} calls running", interceptor.running()));
  server->GetHealthCheckService()->Shutdown();
  interceptor.Drain(ToDuration(parent_exited ? 0 : settings.drain_timeout));
  // A grace period for sending the last replies. Idle connections are closed after it.
  server->Shutdown(std::chrono::system_clock::now() + 250ms);
  LogInfo("stopped");
}

// The probe may lack the server's TLS flags, so it detects TLS. A call would need a client's
// certificates, so under TLS the handshake is the whole check.
void CheckHealth(const Settings& settings) {
  const Address address(settings.listen);
  if (!address.AcceptsConnections())
    throw FailedPrecondition("nothing listens on {}", address.text());
  if (address.ServesTls()) return;

  using grpc::health::v1::HealthCheckResponse;
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const auto health = grpc::health::v1::Health::NewStub(
      grpc::CreateCustomChannel(address.text(), grpc::InsecureChannelCredentials(), arguments));
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + 5000ms);
  HealthCheckResponse response;
  const grpc::Status status = health->Check(&context, {}, &response);
  if (response.status() != HealthCheckResponse::SERVING) {
    throw FailedPrecondition("{} is not serving {}", address.text(), status.error_message());
  }
}

}  // namespace
}  // namespace driftfield::server

int main(int argc, char** argv) {
  using namespace driftfield::server;
  umask(077);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size must fail one call, as a full disk does.
  try {
    RejectPasswordArguments({argv, argv + argc});  // Before a usage error can quote one.
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
  Settings settings;
  if (const std::optional<int> status = ParseSettings(argc, argv, &settings)) return *status;
  StartLog(settings);
  try {
    if (settings.check) {
      CheckHealth(settings);
    } else if (settings.copy_to) {
      RunCopyCommand(settings);
    } else {
      Serve(settings);
    }
    return 0;
  } catch (const std::exception& error) {
    LogFatal(error.what());
    return 1;
  }
}
