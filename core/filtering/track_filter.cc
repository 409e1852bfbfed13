#include "core/filtering/track_filter.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "core/errors.h"
#include "core/filtering/smoother.h"
#include "core/numerics/progress.h"

namespace driftfield {
namespace {

// After 200 times the fastest motion's time without a row, a track starts again from the prior.
constexpr Index kMaxQuerySubstepCount = 512;
// Ticks x state size^2: the aim for one segment, and the limit.
constexpr double kSegmentValueCount = 1 << 15;
constexpr double kMaxSegmentValueCount = 1 << 21;

class BlockFilter {
 public:
  BlockFilter(const StateSpaceModel& model, const Matrix& states, const RowBlock& block,
              Index max_segment_rows, bool looks_ahead)
      : model_(model), block_(block), layout_(model.layout()) {
    const double max_substep = ComputeMaxSubstep(model, states);
    const Eigen::ArrayXd substep_counts =
        (block.steps / max_substep).array().ceil().max(1).min(kMaxQuerySubstepCount);
    const auto values_per_tick = static_cast<double>(layout_.size() * layout_.size());
    const auto segment_rows = static_cast<Index>(
        std::clamp(kSegmentValueCount / (values_per_tick * substep_counts.mean()), 128.0,
                   static_cast<double>(max_segment_rows)));
    options_ = {max_substep, kMaxQuerySubstepCount, segment_rows, segment_rows / 4,
                looks_ahead ? segment_rows / 4 : 0};
    std::vector<Segment> segments = CutSegments(block, options_);
    for (const Segment& segment : segments) {
      const double tick_count =
          substep_counts.segment(segment.begin, segment.end - segment.begin).sum();
      if (tick_count * values_per_tick <= kMaxSegmentValueCount) continue;
      throw LimitExceeded(
          "rows {} to {} need {:.0f} substeps of the filter, and the limit is {:.0f}; split the "
          "track, or shorten its runs of missing values",
          segment.begin + 1, segment.end, tick_count, kMaxSegmentValueCount / values_per_tick);
    }
    groups_ = GroupSegments(block, std::move(segments), layout_, max_substep);
  }

  // Calls `visit(group, run)` on all cores.
  template <class Visit>
  void ForEachGroup(std::string_view stage, const Progress& progress, const Visit& visit) const {
    ForEachIndex(std::ssize(groups_), stage, progress, [&](Index i) {
      const LaneGroup group = BuildGroup(groups_[i]);
      visit(group, RunFilter(model_, group, {.keeps_states = true}));
    });
  }

  LaneGroup BuildGroup(std::vector<Segment> segments) const {
    return BuildLaneGroup(block_, std::move(segments), model_.measurement.exposure,
                          options_.max_substep);
  }

  // Whether the filter starts from the prior at this row.
  bool IsStart(Index row) const {
    return block_.steps[row] == 0 ||
           block_.steps[row] > options_.max_substep * kMaxQuerySubstepCount;
  }

  double max_substep() const { return options_.max_substep; }

 private:
  const StateSpaceModel& model_;
  const RowBlock& block_;
  StateLayout layout_;
  ScheduleOptions options_;
  std::vector<std::vector<Segment>> groups_;
};

// Calls `visit(row, tick, lane)`.
template <class Visit>
void ForEachScoredRow(const LaneGroup& group, const Visit& visit) {
  for (Index tick = 0; tick < group.tick_count; ++tick) {
    for (Index lane = 0; lane < group.lane_count; ++lane) {
      if (group.rows(lane, tick) >= 0 && group.is_scored.storage()(lane, tick) > 0)
        visit(group.rows(lane, tick), tick, lane);
    }
  }
}

void StorePredictions(const LaneGroup& group, const FilterRun& run, Prediction& prediction) {
  const Index d = prediction.mean.cols();
  ForEachScoredRow(group, [&](Index row, Index tick, Index lane) {
    double sum = 0;
    bool has_value = false;
    for (Index j = 0, column = tick * d; j < d; ++j, ++column) {
      prediction.mean(row, j) = run.predicted_means.storage()(lane, column);
      prediction.sd(row, j) = std::sqrt(run.predicted_variances.storage()(lane, column));
      if (group.value_numbers.storage()(lane, column) == 0) continue;
      has_value = true;
      const double variance = run.variances.storage()(lane, column);
      sum += std::pow(run.innovations.storage()(lane, column), 2) / variance +
             std::log(2 * std::numbers::pi * variance);
    }
    prediction.log_likelihood[row] = has_value ? -sum / 2 : NAN;
  });
}

// Carries each scored row's filtered state `lead` rows forward, and the prior to the rows that have
// no row so far before them. A forecast absorbs the values of its last row alone.
void ForecastFromGroup(const StateSpaceModel& model, const BlockFilter& filter,
                       const std::vector<Index>& start_rows, const LaneGroup& group,
                       const FilterRun& run, Index lead, const std::function<void()>& checkpoint,
                       Prediction& prediction) {
  struct Forecast {
    Segment segment;
    Index tick = -1;  // Of the filtered state, or -1 for the prior.
    Index lane = 0;
  };
  std::vector<Forecast> forecasts;
  ForEachScoredRow(group, [&](Index row, Index tick, Index lane) {
    if (row - start_rows[row] < lead)
      forecasts.push_back({{start_rows[row], row, row + 1, row + 1}});
    const Index target = row + lead;
    if (target < std::ssize(start_rows) && start_rows[target] == start_rows[row])
      forecasts.push_back({{row, target, target + 1, target + 1}, tick, lane});
  });
  const Index n = model.layout().size();
  const Index lane_count = n > 4 || lead > 64 ? kLaneMultiple : 4 * kLaneMultiple;
  tbb::parallel_for(Index{0}, std::ssize(forecasts), lane_count, [&](Index first) {
    checkpoint();
    const auto own =
        std::span(forecasts).subspan(first, std::min(lane_count, std::ssize(forecasts) - first));
    std::vector<Segment> segments;
    Matrix means = Matrix::Constant(std::ssize(own), n, NAN);
    Matrix covariances(means.rows(), n * n);
    for (const auto& [segment, tick, lane] : own) {
      if (tick >= 0) {
        means.row(std::ssize(segments)) = run.means[tick].AsMatrix().row(lane);
        covariances.row(std::ssize(segments)) = run.covariances[tick].AsMatrix().row(lane);
      }
      segments.push_back(segment);
    }
    LaneGroup forecast_group = filter.BuildGroup(std::move(segments));
    for (Index tick = 0; tick < forecast_group.tick_count; ++tick)
      AssignProduct(forecast_group.value_numbers[tick], forecast_group.is_scored[tick],
                    forecast_group.value_numbers[tick]);
    StorePredictions(forecast_group, RunFilter(model, forecast_group, {true, &means, &covariances}),
                     prediction);
  });
}

}  // namespace

Prediction PredictRows(const StateSpaceModel& model, const Matrix& states, const RowBlock& block,
                       Index lead, const Progress& progress, Index max_segment_rows) {
  const Index row_count = block.steps.size();
  Prediction prediction{Rows(row_count, block.values.cols()), Rows(row_count, block.values.cols()),
                        Vector(row_count)};
  if (row_count == 0) return prediction;
  const BlockFilter filter(model, states, block, max_segment_rows, /*looks_ahead=*/false);
  std::vector<Index> start_rows(lead > 1 ? row_count : 0);
  for (Index row = 0; row < std::ssize(start_rows); ++row)
    start_rows[row] = filter.IsStart(row) ? row : start_rows[row - 1];
  filter.ForEachGroup("predicting", progress, [&](const LaneGroup& group, const FilterRun& run) {
    if (lead == 1) return StorePredictions(group, run, prediction);
    const auto checkpoint = [&] {
      if (progress) progress("predicting", 0);
    };
    ForecastFromGroup(model, filter, start_rows, group, run, lead, checkpoint, prediction);
  });
  return prediction;
}

Smoothing SmoothRows(const StateSpaceModel& model, const Matrix& states, const RowBlock& block,
                     const Progress& progress, Index max_segment_rows) {
  const StateLayout layout = model.layout();
  const Index r = layout.input_count();
  Smoothing smoothing{Rows(block.steps.size(), r), Rows(block.steps.size(), r)};
  if (block.steps.size() == 0) return smoothing;
  BlockFilter(model, states, block, max_segment_rows, /*looks_ahead=*/true)
      .ForEachGroup("smoothing", progress, [&](const LaneGroup& group, const FilterRun& run) {
        const SmootherRun smoothed = RunSmoother(layout, group, run, /*computes_variances=*/true);
        ForEachScoredRow(group, [&](Index row, Index tick, Index lane) {
          for (Index j = 0; j < r; ++j) {
            const Index column = tick * layout.size() + j +
                                 (j < layout.coordinate_count ? layout.observed_begin() : 0);
            smoothing.states(row, j) = smoothed.means.storage()(lane, column);
            smoothing.standard_errors(row, j) =
                std::sqrt(std::max(smoothed.variances.storage()(lane, column), 0.0));
          }
        });
      });
  return smoothing;
}

}  // namespace driftfield
