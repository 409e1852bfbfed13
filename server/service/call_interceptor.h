// Wraps every call with authorization, cancellation, the idle timeout, the conversion of exceptions
// to a status, and logging.
#pragma once

#include <grpcpp/server_context.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "driftfield/types.h"

namespace driftfield::server {

using Clock = std::chrono::steady_clock;

enum class Access { kRead, kWrite };

// Returns the rights of a call, from its token, which may be empty, and gRPC's name of its peer.
// Throws Error if it has none.
using Authorizer = std::function<Access(std::string_view token, std::string_view peer)>;

struct CallRecord {
  std::string_view method;
  std::string_view model;  // As the client wrote it; it may be empty.
  std::string_view peer;
  const grpc::Status& status;
  std::chrono::duration<double> time;
};

struct InterceptorOptions {
  Authorizer authorize;  // Empty: every call may do anything.
  std::function<void(const CallRecord&)> record;
  Clock::duration idle_timeout{};  // Of one read or write of a stream. Zero: no limit.
  int niceness = 0;                // Of the threads that do long work.
};

class Call {
 public:
  void set_model(std::string_view model);
  Access access() const { return access_; }

  // Throws if the client has cancelled or disconnected, or its deadline has passed. Any thread may
  // call this, however often.
  void ThrowIfCancelled();

  // Returns false at the end of the stream, which gRPC does not distinguish from an invalid
  // message.
  template <typename Stream, typename Message>
  bool Read(Stream& stream, Message* message) {
    if (RunWithIdleTimeout([&] { return stream.Read(message); })) return true;
    if (context_.IsCancelled()) throw MakeCancellationError();
    return false;
  }

  template <typename Stream, typename Message>
  void Write(Stream& stream, const Message& message) {
    if (!RunWithIdleTimeout([&] { return stream.Write(message); })) throw MakeCancellationError();
  }

  // Runs `work` on a thread with lower priority, and waits for it.
  void RunAtLowPriority(const std::function<void()>& work) const;

 private:
  friend class CallInterceptor;
  static constexpr Clock::time_point kNever = Clock::time_point::max();

  Call(grpc::ServerContext& context, int niceness) : context_(context), niceness_(niceness) {}

  template <typename Transfer>
  bool RunWithIdleTimeout(Transfer transfer) {
    waiting_since_ = Clock::now();
    const bool done = transfer();
    waiting_since_ = kNever;
    return done;
  }

  Error MakeCancellationError() const;
  void Interrupt(const Error& reason);

  grpc::ServerContext& context_;
  const int niceness_;
  const Clock::time_point start_ = Clock::now();
  std::string model_;
  Access access_ = Access::kRead;
  std::atomic<Clock::time_point> last_check_time_ = start_;
  std::atomic<Clock::time_point> waiting_since_ = kNever;
  grpc::Status interruption_;  // Guarded by CallInterceptor::mutex_.
};

// Thread-safe.
class CallInterceptor {
 public:
  explicit CallInterceptor(InterceptorOptions options);

  grpc::Status Run(grpc::ServerContext* context, std::string_view method, Access required_access,
                   const std::function<void(Call&)>& handle);

  // Rejects new calls. Waits up to `timeout` for the running ones, and then cancels them.
  void Drain(Clock::duration timeout);

  std::int64_t running() const;

 private:
  Access Authorize(const grpc::ServerContext& context, std::string_view peer,
                   Access required_access) const;
  void CancelIdleCalls(const std::stop_token& stop);

  const InterceptorOptions options_;
  mutable std::mutex mutex_;
  std::condition_variable calls_finished_;
  std::list<Call*> calls_;  // Guarded by mutex_.
  std::atomic<bool> draining_ = false;
  std::jthread watchdog_;
};

}  // namespace driftfield::server
