#include "core/filtering/schedule.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace driftfield {
namespace {

constexpr Index kMaxLaneCount = 32;
constexpr Index kMaxExposedSubstepCount = 64;
constexpr double kMaxGroupValues = 1 << 20;  // Lanes x ticks x state size^2.

Index CountSubsteps(double duration, double max_substep) {
  if (duration <= 0) return 0;
  return static_cast<Index>(std::clamp(std::ceil(duration / max_substep), 1.0, 1e15));
}

// The ticks that lead to one row: first those before its exposure, then those within it.
struct StepPlan {
  double exposed = 0;
  Index unexposed_count = 0;
  Index exposed_count = 0;
  double unexposed_substep = 0;
  double exposed_substep = 0;

  // `step` is 0 at the start of a segment.
  StepPlan(double step, double exposure, double max_substep) {
    exposed = step > 0 && step < (1 + kFullExposureTolerance) * exposure ? step : exposure;
    const double unexposed = std::max(step - exposed, 0.0);
    exposed_count = std::min(CountSubsteps(exposed, max_substep), kMaxExposedSubstepCount);
    unexposed_count = std::max<Index>(CountSubsteps(unexposed, max_substep), exposed_count == 0);
    if (unexposed_count > 0) unexposed_substep = unexposed / static_cast<double>(unexposed_count);
    if (exposed_count > 0) exposed_substep = exposed / static_cast<double>(exposed_count);
  }
};

// Most steps equal the one before, and so reuse its plan.
class StepPlanner {
 public:
  StepPlanner(const RowBlock& block, const Segment& segment, double exposure, double max_substep)
      : block_(block), first_row_(segment.begin), exposure_(exposure), max_substep_(max_substep) {}

  const StepPlan& PlanStep(Index row) {
    const double step = row == first_row_ ? 0 : block_.steps[row];
    if (step != std::exchange(step_, step)) plan_ = StepPlan(step, exposure_, max_substep_);
    return plan_;
  }

 private:
  const RowBlock& block_;
  Index first_row_;
  double exposure_;
  double max_substep_;
  double step_ = 0;
  StepPlan plan_{0, exposure_, max_substep_};
};

Index CountTicks(const RowBlock& block, const Segment& segment, double exposure,
                 double max_substep) {
  StepPlanner planner(block, segment, exposure, max_substep);
  Index count = 0;
  for (Index row = segment.begin; row < segment.end; ++row) {
    const StepPlan& plan = planner.PlanStep(row);
    count += plan.unexposed_count + plan.exposed_count;
  }
  return count;
}

// Interpolates the covariates over the ticks from `first_tick` to `end_tick`, which lead to `row`.
void FillCovariates(const RowBlock& block, Index row, Index lane, Index first_tick, Index end_tick,
                    LaneGroup& group) {
  const bool is_first = row == group.segments[lane].begin;
  for (Index k = 0; k < group.covariate_count; ++k) {
    double value = block.covariates(is_first ? row : row - 1, k);
    const double rate = is_first ? 0 : (block.covariates(row, k) - value) / block.steps[row];
    for (Index tick = first_tick; tick < end_tick; ++tick) {
      group.covariates[tick](k, 0)[lane] = value;
      value += group.covariates[tick](k, 1)[lane] = rate * group.durations.storage()(lane, tick);
    }
  }
}

void FillLane(const RowBlock& block, Index lane, double exposure, double max_substep,
              LaneGroup& group) {
  const Segment& segment = group.segments[lane];
  const Index d = block.values.cols();
  std::vector<double> value_counts(d);
  StepPlanner planner(block, segment, exposure, max_substep);
  Index tick = 0;
  for (Index row = segment.begin; row < segment.end; ++row) {
    const StepPlan& plan = planner.PlanStep(row);
    for (Index i = -plan.unexposed_count; i < plan.exposed_count; ++i, ++tick) {
      group.durations.storage()(lane, tick) = i < 0 ? plan.unexposed_substep : plan.exposed_substep;
      group.is_scored.storage()(lane, tick) =
          row >= segment.scored_begin && row < segment.scored_end;
      if (i >= 0) group.inverse_exposures.storage()(lane, tick) = 1 / plan.exposed;
      if (i == 0) group.continues_exposure.storage()(lane, tick) = 0;
    }
    group.rows(lane, tick - 1) = row;
    FillCovariates(block, row, lane, tick - plan.unexposed_count - plan.exposed_count, tick, group);
    for (Index j = 0; j < d; ++j) {
      const double value = block.values(row, j);
      if (std::isnan(value)) continue;
      const Index column = (tick - 1) * d + j;
      if (value_counts[j] == 0) group.first_values(lane, j) = value;
      group.values.storage()(lane, column) = value;
      group.value_numbers.storage()(lane, column) = ++value_counts[j];
      if (block.error_variances.size() > 0)
        group.error_variances.storage()(lane, column) = block.error_variances(row, j);
    }
  }
}

}  // namespace

std::vector<Segment> CutSegments(const RowBlock& block, const ScheduleOptions& options) {
  const Index row_count = block.steps.size();
  const double max_step = options.max_substep * static_cast<double>(options.max_substep_count);
  std::vector<Segment> segments;
  std::vector<Index> observed_rows;
  for (Index begin = 0, end = 0; begin < row_count; begin = end) {
    observed_rows.clear();
    do {
      if (!block.values.row(end).array().isNaN().all()) observed_rows.push_back(end);
    } while (++end < row_count && block.steps[end] > 0 && block.steps[end] <= max_step);

    const Index count = std::ssize(observed_rows);
    const auto find_row = [&](Index i) {
      return i <= 0 ? begin : i < count ? observed_rows[i] : end;
    };
    const Index part_count =
        std::max<Index>((count + options.segment_rows - 1) / options.segment_rows, 1);
    for (Index part = 0; part < part_count; ++part) {
      const Index first = part * count / part_count;
      const Index last = std::max<Index>((part + 1) * count / part_count, 1);
      segments.push_back({find_row(first - options.leading_rows), find_row(first), find_row(last),
                          find_row(last + options.trailing_rows)});
    }
  }
  return segments;
}

std::vector<std::vector<Segment>> GroupSegments(const RowBlock& block,
                                                std::vector<Segment> segments,
                                                const StateLayout& layout, double max_substep) {
  std::vector<std::pair<Index, std::size_t>> lengths;
  for (const Segment& segment : segments)
    lengths.emplace_back(-CountTicks(block, segment, 0, max_substep), lengths.size());
  std::sort(lengths.begin(), lengths.end());

  std::vector<std::vector<Segment>> groups;
  double longest = 0;
  for (const auto& [negative_length, index] : lengths) {
    const auto length = static_cast<double>(-negative_length);
    const Index lane_count = groups.empty() ? kMaxLaneCount : std::ssize(groups.back());
    const double value_count =
        longest * static_cast<double>(lane_count * layout.size() * layout.size());
    if (lane_count == kMaxLaneCount || (lane_count % kLaneMultiple == 0 &&
                                        (value_count > kMaxGroupValues || 2 * length < longest))) {
      groups.emplace_back();
      longest = length;
    }
    groups.back().push_back(segments[index]);
  }
  return groups;
}

LaneGroup BuildLaneGroup(const RowBlock& block, std::vector<Segment> segments, double exposure,
                         double max_substep) {
  LaneGroup group{std::move(segments)};
  const Index used_lane_count = std::ssize(group.segments);
  group.lane_count = (used_lane_count + kLaneMultiple - 1) / kLaneMultiple * kLaneMultiple;
  for (const Segment& segment : group.segments)
    group.tick_count =
        std::max(group.tick_count, CountTicks(block, segment, exposure, max_substep));

  const Index d = block.values.cols();
  const auto make_array = [&](Index rows, double value) {
    BatchArray array(group.lane_count, rows, 1, group.tick_count);
    array.storage().setConstant(value);
    return array;
  };
  group.rows.setConstant(group.lane_count, group.tick_count, -1);
  for (BatchArray* array : {&group.durations, &group.is_scored, &group.inverse_exposures})
    *array = make_array(1, 0);
  group.continues_exposure = make_array(1, 1);
  for (BatchArray* array : {&group.values, &group.error_variances, &group.value_numbers})
    *array = make_array(d, 0);
  group.first_values.setZero(group.lane_count, d);
  group.covariate_count = block.covariates.cols();
  group.covariates = BatchArray(group.lane_count, group.covariate_count, 2, group.tick_count);
  group.covariates.storage().setZero();
  for (Index lane = 0; lane < used_lane_count; ++lane)
    FillLane(block, lane, exposure, max_substep, group);
  return group;
}

}  // namespace driftfield
