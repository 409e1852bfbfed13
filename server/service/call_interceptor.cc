#include "server/service/call_interceptor.h"

#include <grpc/grpc.h>
#include <strings.h>
#include <tbb/task_scheduler_observer.h>

#include <future>
#include <new>
#include <utility>

#include "core/errors.h"
#include "proto/status.h"
#include "server/resources/machine.h"

namespace driftfield::server {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxLoggedModelLength = 80;

Error MakeShutdownError() { return {ErrorCode::kUnavailable, "the server is stopping"}; }

// Empty if the call has none.
std::string_view GetBearerToken(const grpc::ServerContext& context) {
  constexpr std::string_view kScheme = "bearer ";
  const auto found = context.client_metadata().find("authorization");
  if (found == context.client_metadata().end()) return {};
  const std::string_view value(found->second.data(), found->second.size());
  const bool bearer = value.size() > kScheme.size() &&
                      strncasecmp(value.data(), kScheme.data(), kScheme.size()) == 0;
  return bearer ? value.substr(kScheme.size()) : std::string_view();
}

// Lowers the priority of the pool's threads as they join the work of the thread that made it.
class PoolPriority final : public tbb::task_scheduler_observer {
 public:
  explicit PoolPriority(int niceness) : niceness_(niceness) { observe(true); }
  ~PoolPriority() override { observe(false); }

  void on_scheduler_entry(bool /*is_worker*/) override { LowerThreadPriority(niceness_); }

 private:
  const int niceness_;
};

template <typename Work>
grpc::Status CaptureStatus(Work work) {
  try {
    work();
    return grpc::Status::OK;
  } catch (const Error& error) {
    return wire::ToStatus(error);
  } catch (const std::bad_alloc&) {
    return wire::ToStatus(LimitExceeded("the server ran out of memory (driftd --memory)"));
  } catch (const std::exception& bug) {
    return wire::ToStatus({ErrorCode::kInternal, fmt::format("internal error: {}", bug.what())});
  }
}

}  // namespace

void Call::set_model(std::string_view model) { model_ = model.substr(0, kMaxLoggedModelLength); }

void Call::ThrowIfCancelled() {
  // IsCancelled takes microseconds, so one thread calls it, at most every 2 ms.
  const Clock::time_point now = Clock::now();
  Clock::time_point checked = last_check_time_;
  if (now - checked < 2ms || !last_check_time_.compare_exchange_strong(checked, kNever)) return;
  const bool cancelled = context_.IsCancelled();
  last_check_time_ = cancelled ? checked : now;
  if (cancelled) throw MakeCancellationError();
}

void Call::RunAtLowPriority(const std::function<void()>& work) const {
  if (niceness_ == 0) return work();
  // A thread cannot regain its priority, so gRPC's own must keep theirs.
  std::async(std::launch::async, [&] {
    LowerThreadPriority(niceness_);
    const PoolPriority pool(niceness_);
    work();
  }).get();
}

Error Call::MakeCancellationError() const {
  if (context_.deadline() <= std::chrono::system_clock::now()) {
    return {ErrorCode::kDeadlineExceeded, "the call's deadline passed"};
  }
  return {ErrorCode::kCancelled, "the client cancelled the call, or disconnected"};
}

void Call::Interrupt(const Error& reason) {
  if (!interruption_.ok()) return;
  interruption_ = wire::ToStatus(reason);
  // Unlike TryCancel, this tells the client why.
  grpc_call_cancel_with_status(context_.c_call(),
                               static_cast<grpc_status_code>(interruption_.error_code()),
                               reason.what(), nullptr);
}

CallInterceptor::CallInterceptor(InterceptorOptions options) : options_(std::move(options)) {
  if (options_.idle_timeout > Clock::duration::zero()) {
    watchdog_ = std::jthread([this](const std::stop_token& stop) { CancelIdleCalls(stop); });
  }
}

grpc::Status CallInterceptor::Run(grpc::ServerContext* context, std::string_view method,
                                  Access required_access,
                                  const std::function<void(Call&)>& handle) {
  Call call(*context, options_.niceness);
  std::unique_lock lock(mutex_);
  const auto position = calls_.insert(calls_.end(), &call);
  lock.unlock();

  const std::string peer = context->peer();
  grpc::Status status = CaptureStatus([&] {
    call.access_ = Authorize(*context, peer, required_access);
    if (draining_) throw MakeShutdownError();
    handle(call);
  });

  lock.lock();
  calls_.erase(position);
  if (!call.interruption_.ok()) status = call.interruption_;
  if (calls_.empty()) calls_finished_.notify_all();
  lock.unlock();
  if (options_.record) {
    options_.record({method, call.model_, peer, status, Clock::now() - call.start_});
  }
  return status;
}

void CallInterceptor::Drain(Clock::duration timeout) {
  draining_ = true;
  std::unique_lock lock(mutex_);
  calls_finished_.wait_for(lock, timeout, [&] { return calls_.empty(); });
  for (Call* call : calls_) call->Interrupt(MakeShutdownError());
}

std::int64_t CallInterceptor::running() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(calls_);
}

Access CallInterceptor::Authorize(const grpc::ServerContext& context, std::string_view peer,
                                  Access required_access) const {
  if (!options_.authorize) return Access::kWrite;
  const Access granted = options_.authorize(GetBearerToken(context), peer);
  if (granted < required_access) {
    throw Error(ErrorCode::kPermissionDenied,
                "the token is read-only: it cannot change or export a model");
  }
  return granted;
}

void CallInterceptor::CancelIdleCalls(const std::stop_token& stop) {
  const Error reason =
      LimitExceeded("the stream was idle for too long: the limit is {:g} s (driftd --idle-timeout)",
                    std::chrono::duration<double>(options_.idle_timeout).count());
  std::condition_variable_any sleeper;
  std::unique_lock lock(mutex_);
  while (!sleeper.wait_for(lock, stop, 250ms, [&] { return stop.stop_requested(); })) {
    const Clock::time_point oldest_allowed = Clock::now() - options_.idle_timeout;
    for (Call* call : calls_) {
      if (call->waiting_since_.load() < oldest_allowed) call->Interrupt(reason);
    }
  }
}

}  // namespace driftfield::server
