#include "core/residuals/boundary_detection.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>

#include "core/numerics/order_statistics.h"
#include "core/residuals/reflecting_boundary.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

constexpr int kMaxAbsorbingCandidates = 4;

// The median of the window of `width` that contains the most of `sorted_values`, if it contains at
// least absorbing_min_step_count.
std::optional<double> FindDensestWindowMedian(const std::vector<double>& sorted_values,
                                              double width) {
  std::optional<double> median;
  std::ptrdiff_t max_count = kThresholds.absorbing_min_step_count - 1;
  for (auto first = sorted_values.begin(), last = first; last != sorted_values.end(); ++last) {
    while (*last - *first > width) ++first;
    if (last - first < max_count) continue;
    max_count = last - first + 1;
    median = first[max_count / 2];
  }
  return median;
}

// The absorbing and sticky states of one coordinate. `step_sizes` are the |increments|.
std::vector<ExclusionInterval> DetectAbsorbingStates(const Eigen::ArrayXd& values,
                                                     const Eigen::ArrayXd& step_sizes,
                                                     double radius) {
  std::vector<double> stationary_values;
  for (Index i = 0; i < values.size(); ++i) {
    if (step_sizes[i] <= radius) stationary_values.push_back(values[i]);
  }
  std::sort(stationary_values.begin(), stationary_values.end());
  std::vector<ExclusionInterval> sticky_states;
  std::vector<ExclusionInterval> absorbing_states;  // The sticky states that no step leaves.
  Eigen::ArrayX<bool> is_outside = Eigen::ArrayX<bool>::Constant(values.size(), true);
  for (int candidate = 0; candidate < kMaxAbsorbingCandidates; ++candidate) {
    const std::optional<double> center = FindDensestWindowMedian(stationary_values, radius);
    if (!center) break;
    const ExclusionInterval interval{0, *center, radius};
    const auto stay_count = static_cast<double>(
        std::erase_if(stationary_values, [&](double value) { return interval.Contains(value); }));
    const Eigen::ArrayX<bool> is_inside = (values - *center).abs() <= radius;
    const auto visit_count = static_cast<double>(is_inside.count());
    if (stay_count < kThresholds.absorbing_min_stay_fraction * visit_count) continue;
    sticky_states.push_back(interval);
    if (stay_count == visit_count) absorbing_states.push_back(interval);
    is_outside = is_outside && !is_inside;
  }
  // Every value of a count or a switch is sticky, and the jumps between them are its dynamics.
  const Index moving_count = (is_outside && step_sizes > 0).count();
  const bool diffuses_outside =
      moving_count >= kThresholds.absorbing_min_step_count && 2 * moving_count > is_outside.count();
  return diffuses_outside ? sticky_states : absorbing_states;
}

// The median nonzero |increment| outside `absorbing_states`, or 0 unless the coordinate only jumps.
double ComputeMedianJumpSize(const Eigen::ArrayXd& values, const Eigen::ArrayXd& increments,
                             const std::vector<ExclusionInterval>& absorbing_states) {
  std::vector<double> jump_sizes;
  std::size_t step_count = 0;
  for (Index i = 0; i < values.size(); ++i) {
    if (std::ranges::any_of(absorbing_states, [&](const ExclusionInterval& interval) {
          return interval.Contains(values[i]);
        }))
      continue;
    ++step_count;
    if (increments[i] != 0) jump_sizes.push_back(std::abs(increments[i]));
  }
  if (jump_sizes.empty() ||
      kThresholds.pure_jump_min_steps_per_jump * jump_sizes.size() > step_count)
    return 0;
  return SelectMedian(jump_sizes);
}

struct OutputBehavior {
  double median_jump_size = 0;
  std::vector<ExclusionInterval> new_intervals;
};

// Nothing if the output cannot be tested.
std::optional<OutputBehavior> DetectOutputBehavior(const DatasetSample& sample,
                                                   const EstimatorState& state, const Unit& unit,
                                                   Index output) {
  const bool is_append = state.step_count > 0;
  const std::optional<int> self_input = FindSelfInputIndex(unit, output);
  if (!self_input || unit.input_map.inputs[*self_input].periodic) return {};
  const double radius = kThresholds.absorbing_radius * unit.input_map.inputs[*self_input].scale;
  const Eigen::ArrayXd values = StackSiteOutputs(sample.states(), unit.sites, output);
  const Eigen::ArrayXd increments = StackSiteOutputs(sample.increments(), unit.sites, output);
  // A constant coordinate has no diffusive steps to compare with, unless a fit had them.
  if (!is_append && (increments.abs() > radius).count() < kThresholds.absorbing_min_step_count)
    return {};
  std::vector<ExclusionInterval> intervals =
      DetectAbsorbingStates(values, increments.abs(), radius);
  const int coordinate = unit.sites.front().outputs[output];
  const double jump_size = is_append ? state.settings.median_jump_size[coordinate]
                                     : ComputeMedianJumpSize(values, increments, intervals);
  if (intervals.empty() && 2 * (increments == 0).count() < increments.size())
    intervals = DetectReflectingBoundaries(sample.dataset(), coordinate, values, increments);
  std::erase_if(intervals, [&](const ExclusionInterval& interval) {
    return IsExcluded(state.settings, coordinate, interval.center);
  });
  return OutputBehavior{jump_size, std::move(intervals)};
}

}  // namespace

ResidualSettings DetectNonDiffusiveBehavior(const DatasetSample& sample,
                                            const SdeIterate& iterate) {
  ResidualSettings settings = iterate.estimator_state.settings;
  for (const Unit& unit : iterate.units) {
    std::vector<std::optional<OutputBehavior>> behaviors(unit.drift.output_count());
    tbb::parallel_for(Index{0}, std::ssize(behaviors), [&](Index k) {
      behaviors[k] = DetectOutputBehavior(sample, iterate.estimator_state, unit, k);
    });
    for (std::size_t k = 0; k < behaviors.size(); ++k) {
      if (!behaviors[k]) continue;
      for (const Site& site : unit.sites) {
        settings.median_jump_size[site.outputs[k]] = behaviors[k]->median_jump_size;
        for (const ExclusionInterval& interval : behaviors[k]->new_intervals)
          settings.exclusion_intervals.emplace_back(interval).coordinate = site.outputs[k];
      }
    }
  }
  return settings;
}

bool IsExcluded(const ResidualSettings& settings, int coordinate, double value) {
  return std::ranges::any_of(settings.exclusion_intervals, [&](const ExclusionInterval& interval) {
    return interval.coordinate == coordinate && interval.Contains(value);
  });
}

}  // namespace driftfield
