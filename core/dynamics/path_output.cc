#include "core/dynamics/path_output.h"

#include <tbb/task_arena.h>
#include <tbb/task_group.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/data/huge_pages.h"

namespace driftfield {
namespace {

constexpr Index kPieceValues = 1 << 17;
constexpr Index kValuesPerCacheLine = 8;
constexpr Index kStagedValues = 1 << 12;
constexpr Index kOutputBlockValues = 1 << 20;
constexpr Index kMaxBufferedPathValues = 1 << 22;
constexpr Index kOutputBatchValues = 1 << 24;

Index GetPieceRowCount(Index dimension) {
  return std::max<Index>(1, kPieceValues / (dimension + 1));
}

}  // namespace

OutputTimes::OutputTimes(double duration, double step)
    : size_(CountOutputTimes(duration, step)),
      step_(std::copysign(step, duration)),
      end_time_(duration) {}

OutputTimes::OutputTimes(std::span<const double> times)
    : explicit_times_(times), size_(std::ssize(times)), end_time_(times.back()) {}

double OutputTimes::operator[](std::int64_t row) const {
  if (!explicit_times_.empty()) return explicit_times_[row];
  if (row == 0) return 0;
  if (row == size_ - 1) return end_time_;
  // 3 / 10 rounds to 0.3, and 3 * 0.1 does not.
  const double rate = 1 / step_;
  const auto count = static_cast<double>(row);
  return std::isfinite(rate) && rate == std::rint(rate) ? count / rate : count * step_;
}

PathBuffer::PathBuffer(const OutputTimes& times, Index dimension, const PathSink& sink)
    : times_(times), sink_(sink), dimension_(dimension) {}

void PathBuffer::Reset(Index first_path, Index path_count, Index capacity) {
  first_path_ = first_path;
  path_count_ = path_count;
  capacity_ = capacity;
  flushed_ = filled_ = staged_ = 0;
  states_.resize(std::max(states_.size(), path_count * capacity * dimension_));
  AdviseHugePages(states_.data(), sizeof(double) * states_.size());
  inside_.resize(path_count * capacity);
  const Index staged_capacity =
      std::clamp<Index>(kStagedValues / (path_count * dimension_), 1, capacity);
  staged_states_.resize(path_count * dimension_, staged_capacity);
  staged_inside_.resize(path_count * staged_capacity);
}

void PathBuffer::AddRow(const MatrixView& states, std::span<const std::uint8_t> inside) {
  if (filled_ == capacity_) Flush();
  for (Index k = 0; k < dimension_; ++k)
    std::copy_n(states.col(k).data(), path_count_, &staged_states_(k * path_count_, staged_));
  std::copy_n(inside.begin(), path_count_, staged_inside_.begin() + staged_ * path_count_);
  ++filled_;
  if (++staged_ == staged_states_.cols() || filled_ == capacity_) CopyStagedRows();
}

void PathBuffer::CopyStagedRows() {
  const Index rows = std::exchange(staged_, 0);
  const Index path_count = path_count_;
  const Index values = rows * dimension_;
  for (Index path = 0; path < path_count; ++path) {
    const Index first = path * capacity_ + filled_ - rows;
    const double* from = staged_states_.data() + path;
    double* to = states_.data() + first * dimension_;
    // The next path's rows are far away, and too few for the hardware to prefetch.
    for (Index i = 0; i < values && path + 1 < path_count; i += kValuesPerCacheLine)
      __builtin_prefetch(to + capacity_ * dimension_ + i, /*rw=*/1);
#pragma GCC unroll 4
    for (Index i = 0; i < values; ++i) to[i] = from[i * path_count];
    const std::uint8_t* flags = staged_inside_.data() + path;
    std::uint8_t* destination_flags = inside_.data() + first;
    for (Index i = 0; i < rows; ++i) destination_flags[i] = flags[i * path_count];
  }
}

void PathBuffer::Flush() {
  CopyStagedRows();
  std::vector<double> times(filled_);
  for (Index row = 0; row < filled_; ++row) times[row] = times_[flushed_ + row];
  for (Index path = 0; path < path_count_; ++path) {
    for (Index first = 0; first < filled_; first += GetPieceRowCount(dimension_)) {
      const Index rows = std::min(GetPieceRowCount(dimension_), filled_ - first);
      const Index row = path * capacity_ + first;
      sink_({first_path_ + path, std::span(times).subspan(first, rows),
             Eigen::Map<const Rows>(&states_[row * dimension_], rows, dimension_),
             std::span(inside_).subspan(row, rows)});
    }
  }
  flushed_ += filled_;
  filled_ = 0;
}

void ComputePaths(Index path_count, Index paths_per_block, const OutputTimes& times,
                  Index dimension, const PathSink& sink,
                  const std::function<void(PathBuffer&)>& compute) {
  if (path_count == 1 || times.size() > kMaxBufferedPathValues / dimension) {
    PathBuffer buffer(times, dimension, sink);
    for (Index path = 0; path < path_count; ++path) {
      buffer.Reset(path, 1, std::min<Index>(times.size(), GetPieceRowCount(dimension)));
      compute(buffer);
      buffer.Flush();
    }
    return;
  }

  const Index path_values = times.size() * dimension;
  Index block_size = std::clamp<Index>(kOutputBlockValues / path_values, 1, paths_per_block);
  if (block_size > 8) block_size -= block_size % 8;  // A multiple of the SIMD width.
  const Index thread_count = tbb::this_task_arena::max_concurrency();
  const Index blocks_per_batch =
      std::min({kOutputBatchValues / (block_size * path_values),
                thread_count * (path_values < 4096 ? 16 : 2), path_count / block_size + 1});

  // Double buffering: the pool computes one batch of blocks while this thread flushes the previous
  // one.
  const std::vector<PathBuffer> empty_buffers(blocks_per_batch, PathBuffer(times, dimension, sink));
  std::array batches{empty_buffers, empty_buffers};
  std::span<PathBuffer> ready;
  tbb::task_group group;
  for (Index next = 0, batch = 0; next < path_count || !ready.empty(); batch = 1 - batch) {
    Index used_count = 0;
    for (; used_count < blocks_per_batch && next < path_count; ++used_count, next += block_size) {
      PathBuffer& buffer = batches[batch][used_count];
      buffer.Reset(next, std::min(block_size, path_count - next), times.size());
      group.run([&compute, &buffer] { compute(buffer); });
    }
    try {
      for (PathBuffer& buffer : ready) buffer.Flush();
    } catch (...) {
      // Throwing inside the group cancels its tasks, and waits for them to end.
      const std::exception_ptr failure = std::current_exception();
      group.run_and_wait([&] { std::rethrow_exception(failure); });
      throw;
    }
    group.wait();
    ready = std::span(batches[batch]).first(used_count);
  }
}

void ThrowIfTaskCancelled() {
  if (tbb::is_current_task_group_canceling()) throw Error(ErrorCode::kCancelled, "cancelled");
}

}  // namespace driftfield
