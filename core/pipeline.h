// Processes a stream of jobs in parallel, and consumes the results in order.
#pragma once

#include <tbb/parallel_pipeline.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <optional>
#include <utility>

namespace driftfield {

// Calls `consume(work(job))` for each job that `fetch()` returns, until it returns nullopt. Only
// `work` runs in parallel. An exception is rethrown in its job's order, and outside TBB's pipeline,
// which would otherwise leak the jobs in progress.
template <class Fetch, class Work, class Consume>
void RunPipeline(const Fetch& fetch, const Work& work, const Consume& consume) {
  using Task = std::packaged_task<decltype(work(*fetch()))()>;
  std::atomic<bool> stopped = false;
  std::exception_ptr fetch_failure;
  std::exception_ptr failure;
  const auto start = [&](tbb::flow_control& flow) {
    try {
      if (auto job = stopped ? std::nullopt : fetch())
        return Task([&work, owned_job = *std::move(job)] { return work(owned_job); });
    } catch (...) {
      fetch_failure = std::current_exception();
    }
    flow.stop();
    return Task();
  };
  const auto run = [](Task task) {
    task();
    return task;
  };
  const auto finish = [&](Task task) {
    try {
      if (!stopped) consume(task.get_future().get());
    } catch (...) {
      failure = std::current_exception();
      stopped = true;
    }
  };
  constexpr auto kInOrder = tbb::filter_mode::serial_in_order;
  tbb::parallel_pipeline(std::min(2 * tbb::this_task_arena::max_concurrency(), 32),
                         tbb::make_filter<void, Task>(kInOrder, start) &
                             tbb::make_filter<Task, Task>(tbb::filter_mode::parallel, run) &
                             tbb::make_filter<Task, void>(kInOrder, finish));
  if (failure || fetch_failure) std::rethrow_exception(failure ? failure : fetch_failure);
}

}  // namespace driftfield
