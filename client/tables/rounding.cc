#include "client/tables/rounding.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "client/tables/increments.h"

namespace driftfield::tables {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A few isolated irregular steps also fit some grid, so rounding needs this many, and this
// fraction.
constexpr double kMinIrregularCount = 8;
constexpr double kMinIrregularFraction = 0.02;

// Assigns rows to the runs of a TimeGrid.
class RunIndexer {
 public:
  struct Position {
    int run = -1;
    double row = 0;  // Within the run.
    double time = 0;
  };

  explicit RunIndexer(double max_step) : max_step_(max_step) {}

  Position Advance(int track, double time) {
    Position& position = GetTrackState(positions_, track);
    const bool is_new = position.run < 0 || time - position.time > max_step_;
    return position = is_new ? Position{run_count_++, 0, time}
                             : Position{position.run, position.row + 1, time};
  }

 private:
  double max_step_;
  int run_count_ = 0;
  std::vector<Position> positions_;
};

// The regression of time on row index, with one slope and an intercept for each run, by Welford's
// updates.
class StepRegression {
 public:
  void Add(int run, double row, double time) {
    Means& means = GetTrackState(means_, run);
    const double row_offset = row - means.row;
    means.row += row_offset / ++means.count;
    means.time += (time - means.time) / means.count;
    row_squares_ += row_offset * (row - means.row);
    products_ += row_offset * (time - means.time);
  }

  double slope() const { return products_ / row_squares_; }
  double run_count() const { return means_.size(); }

 private:
  struct Means {
    double count = 0, row = 0, time = 0;
  };
  std::vector<Means> means_;
  double row_squares_ = 0, products_ = 0;
};

// Completes `grid`, if no run deviates from it by more than `resolution`.
std::optional<TimeGrid> FitOrigins(const BlockSource& rows, TimeGrid grid, double resolution) {
  if (!(grid.step > 0)) return std::nullopt;
  struct OriginRange {
    double min_value = kInfinity, max_value = -kInfinity;
  };
  std::vector<OriginRange> ranges;
  RunIndexer indexer(grid.max_step);
  rows([&](Block& block) {
    for (std::size_t i = 0; i < block.size(); ++i) {
      const auto [run, row, time] = indexer.Advance(block.tracks[i], block.times[i]);
      OriginRange& range = GetTrackState(ranges, run);
      range.min_value = std::min(range.min_value, time - grid.step * row);
      range.max_value = std::max(range.max_value, time - grid.step * row);
    }
  });
  for (const OriginRange& range : ranges) {
    // The factor 1.2 allows for the error in the step.
    if (range.max_value - range.min_value > 1.2 * resolution) return std::nullopt;
    grid.origins.push_back((range.min_value + range.max_value) / 2);
  }
  return grid;
}

struct StepQuantization {
  double quotient;    // n
  double resolution;  // q
};

// From the median of the first steps, and the nearest step that differs from it.
std::optional<StepQuantization> EstimateQuantization(const BlockSource& rows) {
  constexpr std::size_t kMaxStepCount = 2000;
  constexpr double kMaxQuotient = 1000;  // Finer rounding has no effect on a fit.
  std::vector<double> steps;
  std::vector<std::optional<double>> last_times;
  double max_time = 0;
  rows([&](Block& block) {
    for (std::size_t i = 0; i < block.size() && steps.size() < kMaxStepCount; ++i) {
      std::optional<double>& last = GetTrackState(last_times, block.tracks[i]);
      if (last) steps.push_back(block.times[i] - *last);
      last = block.times[i];
      max_time = std::max(max_time, std::abs(*last));
    }
  });
  if (steps.empty()) return std::nullopt;
  std::ranges::nth_element(steps, steps.begin() + steps.size() / 2);
  const double median = steps[steps.size() / 2];
  const double tolerance = 8 * std::numeric_limits<double>::epsilon() * max_time;
  double nearest = kInfinity;
  for (const double step : steps) {
    const double distance = std::abs(step - median);
    if (distance > tolerance && distance < std::abs(nearest - median)) nearest = step;
  }
  const double resolution = std::abs(nearest - median);
  const double quotient = std::min(nearest, median) / resolution;
  if (!(quotient < kMaxQuotient) || std::abs(quotient - std::round(quotient)) > 0.05)
    return std::nullopt;
  return StepQuantization{std::round(quotient), resolution};
}

}  // namespace

DuplicateAnalysis ClassifyDuplicateTimestamps(const BlockSource& rows) {
  struct TrackState {
    double row_count = 0;
    double time = 0;
    double time_step = kInfinity;  // From the previous distinct timestamp.
    bool is_repeated = false;
    std::vector<double> last_row;
    std::vector<double> first_row;  // At this timestamp.
  };
  std::vector<TrackState> tracks;
  MeanAbsoluteIncrement within, across;
  StepRegression regression;  // Of each new timestamp on the index of its first row.
  double repeat_count = 0, change_count = 0, resolution = 0;
  double equal_repeat_count = 0, equal_change_count = 0;  // Rows equal to the previous one.
  rows([&](Block& block) {
    const std::size_t width = block.width();
    for (std::size_t i = 0; i < block.size(); ++i) {
      TrackState& track = GetTrackState(tracks, block.tracks[i]);
      const double* row = block.row(i);
      const double time = block.times[i];
      const bool is_repeat = track.row_count > 0 && time == track.time;
      const bool is_equal = std::ranges::equal(track.last_row, std::span(row, width));
      if (is_repeat) {
        ++repeat_count;
        equal_repeat_count += is_equal;
        within.Add(track.last_row.data(), row, width);
      } else if (track.row_count > 0) {
        // A gap on one side of a timestamp does not measure the resolution.
        const double time_step = time - track.time;
        if (track.is_repeated)
          resolution = std::max(resolution, std::min(track.time_step, time_step));
        track.time_step = time_step;
        ++change_count;
        equal_change_count += is_equal;
        regression.Add(block.tracks[i], track.row_count, time);
        across.Add(track.first_row.data(), row, width);
      }
      if (!is_repeat) track.first_row.assign(row, row + width);
      track.last_row.assign(row, row + width);
      track.is_repeated = is_repeat;
      track.time = time;
      ++track.row_count;
    }
  });

  using enum DuplicateCause;
  if (within.SignificantlyExceeds(across)) return {kInterleavedTracks};
  if (repeat_count < std::max(kMinIrregularCount, kMinIrregularFraction * change_count)) return {};
  if (within.IsZero()) return {kCopies};
  if (change_count < 3) return {};
  if (equal_change_count > 0.9 * change_count && equal_repeat_count < 0.5 * repeat_count)
    return {kIntervalEndpoints};
  auto grid = FitOrigins(rows, {regression.slope()}, resolution);
  return {grid ? kRounding : kUnknown, std::move(grid)};
}

std::optional<TimeGrid> DetectRoundedSteps(const BlockSource& rows, int min_quotient,
                                           std::optional<double> decimal_unit) {
  const auto quantization = EstimateQuantization(rows);
  if (!quantization || quantization->quotient < min_quotient) return std::nullopt;
  const double quotient = quantization->quotient, resolution = quantization->resolution;
  if (decimal_unit && std::abs(std::remainder(std::log10(resolution / *decimal_unit), 1)) > 1e-3)
    return std::nullopt;
  const double max_step = (quotient + 1.5) * resolution;

  RunIndexer indexer(max_step);
  StepRegression regression;
  std::vector<std::pair<double, std::vector<double>>> last_rows;
  MeanAbsoluteIncrement increments[2];  // Over the short steps and the long steps.
  double counts[2] = {};
  rows([&](Block& block) {
    for (std::size_t i = 0; i < block.size(); ++i) {
      const auto [run, row, time] = indexer.Advance(block.tracks[i], block.times[i]);
      regression.Add(run, row, time);
      auto& [last_time, last_row] = GetTrackState(last_rows, block.tracks[i]);
      if (row > 0) {
        const bool is_long = time - last_time > (quotient + 0.5) * resolution;
        increments[is_long].Add(last_row.data(), block.row(i), block.width());
        ++counts[is_long];
      }
      last_time = time;
      last_row.assign(block.row(i), block.row(i + 1));
    }
  });
  const double step_count = counts[0] + counts[1];
  // Any steps of two sizes fit a grid if the runs are short.
  constexpr double kMinMeanRunLength = 8;
  if (std::min(counts[0], counts[1]) <
          std::max(kMinIrregularCount, kMinIrregularFraction * step_count) ||
      step_count < kMinMeanRunLength * regression.run_count()) {
    return std::nullopt;
  }
  // Steps that are really longer have larger increments. A logger that loses every k-th row gives
  // n = 1 and a factor of sqrt(2) or more, so there the threshold is midway, at 2^(1/4).
  if (increments[1].SignificantlyExceeds(increments[0]) ||
      (quotient == 1 && increments[1].Exceeds(increments[0], 1.19))) {
    return std::nullopt;
  }
  return FitOrigins(rows, {regression.slope(), max_step}, resolution);
}

BlockSource ApplyTimeGrid(const BlockSource& rows, const TimeGrid& grid) {
  return [rows, grid](const BlockSink& sink) {
    RunIndexer indexer(grid.max_step);
    rows([&](Block& block) {
      for (std::size_t i = 0; i < block.size(); ++i) {
        const auto position = indexer.Advance(block.tracks[i], block.times[i]);
        block.times[i] = grid.origins.at(position.run) + position.row * grid.step;
      }
      sink(block);
    });
  };
}

}  // namespace driftfield::tables
