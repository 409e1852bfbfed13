#include "core/estimation/boundaries.h"

#include <algorithm>
#include <optional>

#include "core/residuals/boundary_detection.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

// `starts` and `ends` are the coordinate's values before and after each step.
bool IsConsistentWithSteps(const Boundary& boundary, const ExclusionInterval& interval,
                           const Eigen::ArrayXd& starts, const Eigen::ArrayXd& ends) {
  const double sign = boundary.is_upper ? -1 : 1;
  const auto end_distances = sign * (ends - boundary.position);
  if (!boundary.is_absorbing)
    return !(end_distances < -interval.radius / kThresholds.reflecting_radius).any();
  // A path that only approaches the state may also leave its interval, but by little.
  return !(end_distances < -interval.radius).any() &&
         !((starts - boundary.position).abs() <= interval.radius &&
           end_distances > 10 * interval.radius)
              .any();
}

}  // namespace

void UpdateBoundaries(const DatasetSample& sample, const CoordinateBounds& outlier_bounds,
                      const ResidualSettings& previous, SdeIterate& iterate) {
  const std::vector<ExclusionInterval>& intervals =
      iterate.estimator_state.settings.exclusion_intervals;
  for (std::size_t u = 0; u < iterate.units.size() && !intervals.empty(); ++u) {
    Unit& unit = iterate.units[u];
    const std::vector<int>& outputs = unit.sites.front().outputs;
    std::vector<Boundary> boundaries;
    for (const ExclusionInterval& interval : intervals) {
      const auto k =
          static_cast<int>(std::ranges::find(outputs, interval.coordinate) - outputs.begin());
      if (k == std::ssize(outputs) || interval.censoring != Censoring::kNone) continue;
      const auto earlier = std::ranges::find_if(unit.boundaries, [&](const Boundary& boundary) {
        return boundary.output == k && interval.Contains(boundary.position);
      });
      const bool is_new = earlier == unit.boundaries.end();
      if (is_new && IsExcluded(previous, interval.coordinate, interval.center)) continue;
      const Eigen::ArrayXd starts = StackSiteOutputs(sample.states(), unit.sites, k);
      Eigen::ArrayXd ends = starts + StackSiteOutputs(sample.increments(), unit.sites, k).array();
      ends = (ends >= outlier_bounds.lower[interval.coordinate] &&
              ends <= outlier_bounds.upper[interval.coordinate])
                 .select(ends, interval.center);
      const bool is_zero = !interval.is_reflecting && interval.Contains(0);
      const Boundary boundary =
          is_new ? Boundary{k, is_zero ? 0 : interval.center, interval.center > ends.mean(),
                            !interval.is_reflecting}
                 : *earlier;
      const bool is_side_taken = std::ranges::any_of(boundaries, [&](const Boundary& other) {
        return other.output == k && other.is_upper == boundary.is_upper;
      });
      if (!is_side_taken && IsConsistentWithSteps(boundary, interval, starts, ends))
        boundaries.push_back(boundary);
    }
    unit.boundaries = std::move(boundaries);
  }
}

}  // namespace driftfield
