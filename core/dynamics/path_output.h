// Computes paths on all cores, and hands their rows to a sink in order, in bounded memory.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "driftfield/dynamics.h"

namespace driftfield {

// The times of a path's rows.
class OutputTimes {
 public:
  OutputTimes(double duration, double step);
  explicit OutputTimes(std::span<const double> times);  // Which must outlive it.

  std::int64_t size() const { return size_; }
  double back() const { return end_time_; }
  double operator[](std::int64_t row) const;

 private:
  std::span<const double> explicit_times_;
  std::int64_t size_;
  double step_ = 0;
  double end_time_;
};

// Buffers the rows of a few consecutive paths.
class PathBuffer {
 public:
  PathBuffer(const OutputTimes& times, Index dimension, const PathSink& sink);

  // A `capacity` below a path's length is only for a single path, on the sink's thread.
  void Reset(Index first_path, Index path_count, Index capacity);
  Index first_path() const { return first_path_; }
  Index path_count() const { return path_count_; }

  // Adds the next row of each path. `states` is paths() x d.
  void AddRow(const MatrixView& states, std::span<const std::uint8_t> inside);

  void Flush();

 private:
  void CopyStagedRows();

  const OutputTimes& times_;
  const PathSink& sink_;
  Index dimension_;
  Index first_path_ = 0;
  Index path_count_ = 0;
  Index capacity_ = 0;
  std::int64_t flushed_ = 0;  // Counts rows of each path, as does `filled_`.
  Index filled_ = 0;
  Vector states_;
  std::vector<std::uint8_t> inside_;
  // A staging buffer with one column for each output row, since a strided write for each row would
  // be slow.
  Index staged_ = 0;
  Matrix staged_states_;
  std::vector<std::uint8_t> staged_inside_;
};

// Calls `compute` for blocks of at most `paths_per_block` paths, from any thread.
void ComputePaths(Index path_count, Index paths_per_block, const OutputTimes& times,
                  Index dimension, const PathSink& sink,
                  const std::function<void(PathBuffer&)>& compute);

// Throws if the current task group has been cancelled.
void ThrowIfTaskCancelled();

}  // namespace driftfield
