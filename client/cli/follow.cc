#include "client/cli/follow.h"

#include <fmt/core.h>

#include <atomic>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>
#include <utility>

#include "client/cli/console.h"
#include "client/tables/text.h"

namespace driftfield::cli {
namespace {

using Clock = std::chrono::steady_clock;

// With this many values buffered, the reader blocks and the update starts early.
constexpr Index kMaxBufferedValues = 1 << 22;

struct TrackSegment {
  std::string track;
  Rows states;
  std::vector<double> times;
};

// Shared with the reader thread, which may outlive the command while it is blocked on its pipe.
struct SegmentQueue {
  std::mutex mutex;  // Guards the members below.
  std::condition_variable changed;
  std::vector<TrackSegment> segments;
  Index value_count = 0;
  bool has_ended = false;
  std::optional<tables::ReadSummary> summary;
  std::exception_ptr exception;
};

std::atomic<bool> interrupted = false;

// A second signal ends the process at once.
void InstallSignalHandlers() {
  struct sigaction action {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESTART | SA_RESETHAND;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

void ReadIntoQueue(const std::shared_ptr<tables::TrackReader>& reader,
                   const std::shared_ptr<SegmentQueue>& queue) {
  std::optional<tables::ReadSummary> summary;
  std::exception_ptr exception;
  try {
    summary = reader->Read([&](std::string_view track, RowsView states, auto times) {
      std::unique_lock lock(queue->mutex);
      queue->changed.wait(lock, [&] { return queue->value_count < kMaxBufferedValues; });
      queue->segments.push_back({std::string(track), states, {times.begin(), times.end()}});
      queue->value_count += states.size();
    });
  } catch (...) {
    exception = std::current_exception();
  }
  const std::lock_guard lock(queue->mutex);
  queue->has_ended = true;
  queue->summary = std::move(summary);
  queue->exception = exception;
  queue->changed.notify_all();
}

}  // namespace

FitResult FitFromStream(const Client& client, FitJob job,
                        std::shared_ptr<tables::TrackReader> reader,
                        std::chrono::duration<double> interval) {
  InstallSignalHandlers();
  const auto queue = std::make_shared<SegmentQueue>();
  std::thread(ReadIntoQueue, std::move(reader), queue).detach();

  std::optional<ModelInfo> model;
  std::vector<TrackSegment> segments;
  Index row_count = 0;
  bool has_printed_waiting_notice = false;
  Clock::time_point last_update;
  for (bool is_last_update = false; !is_last_update;) {
    const Index previous_row_count = row_count;
    {
      std::unique_lock lock(queue->mutex);
      queue->changed.wait_for(lock, std::chrono::milliseconds(20),
                              [&] { return queue->has_ended; });
      is_last_update = queue->has_ended || interrupted;
      if (!is_last_update && queue->value_count < kMaxBufferedValues &&
          Clock::now() - last_update < interval)
        continue;
      for (TrackSegment& segment : std::exchange(queue->segments, {})) {
        row_count += segment.states.rows();
        segments.push_back(std::move(segment));
      }
      queue->value_count = 0;
      queue->changed.notify_all();
    }
    if (row_count == 0 || (row_count == previous_row_count && !is_last_update)) continue;

    last_update = Clock::now();
    try {
      const auto source = [&](Feed& feed) {
        for (const TrackSegment& segment : segments)
          job.SendSegment(feed, segment.track, segment.states, segment.times);
      };
      model = client.Fit(job.id, source, job.settings);
    } catch (const Error& error) {
      // A first fit may need more rows than have arrived.
      const bool needs_more_rows = job.settings.mode != FitMode::kAppend && !is_last_update &&
                                   row_count < 10'000 &&
                                   (error.code() == ErrorCode::kFailedPrecondition ||
                                    error.code() == ErrorCode::kInvalidArgument);
      if (!needs_more_rows) throw;
      if (!std::exchange(has_printed_waiting_notice, true)) {
        PrintNotice(fmt::format("waiting for more rows: {}", error.what()));
      }
      continue;
    }
    PrintNotice(fmt::format("added {}, for a total of {}", tables::FormatCount(row_count, "row"),
                            tables::FormatInteger(model->rows)));
    job.settings.mode = FitMode::kAppend;
    segments.clear();
    row_count = 0;
  }

  const std::lock_guard lock(queue->mutex);
  if (queue->exception) std::rethrow_exception(queue->exception);
  return {model ? *model : client.Get(job.id), queue->summary};
}

}  // namespace driftfield::cli
