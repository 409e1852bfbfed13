#include "core/diagnostics/censoring.h"

#include <algorithm>
#include <cmath>

#include "core/numerics/order_statistics.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

// Sampled steps of one coordinate, by their distance from its extreme value on one side.
struct StepsNearLimit {
  Eigen::ArrayXd starts;
  Eigen::ArrayXd ends;
  Eigen::ArrayX<bool> is_last;  // The track ends, or has a gap, after the step.

  // The RMS size of the steps that start nearest to the limit, but not at it.
  double ComputeLocalStepSize() const {
    Eigen::ArrayXd distances = (starts > 0).select(starts, HUGE_VAL);
    const Index rank = std::min<Index>(kThresholds.reflecting_min_step_count, starts.size() - 1);
    const double max_distance = SelectOrderStatistic(AsSpan(distances), rank);
    const auto is_near = starts > 0 && starts <= max_distance;
    return std::sqrt(is_near.select((ends - starts).square(), 0).sum() /
                     static_cast<double>(is_near.count()));
  }

  double FindNextValue() const { return (ends > 0).select(ends, HUGE_VAL).minCoeff(); }

  // The count at the limit over that at the next value, plus one.
  double ComputeMassRatio() const {
    return static_cast<double>((ends == 0).count()) /
           static_cast<double>((ends > 0 && ends < 1.5 * FindNextValue()).count() + 1);
  }

  // A continuous distribution has no point mass, and that of a rounded one falls towards its edge.
  bool IsClipped(double step_size) const {
    return (starts > 0 && ends == 0).count() >= kThresholds.clipping_min_arrival_count &&
           FindNextValue() < step_size && ComputeMassRatio() > kThresholds.clipping_min_mass_ratio;
  }

  // Discrete values that pile up at their extreme, as the fraction of a population does at 1.
  bool IsCountBound() const {
    const double spacing = FindNextValue();
    const Eigen::ArrayXd multiples = ends / spacing;
    return (starts > 0 && ends == 0).count() >= kThresholds.reflecting_min_step_count &&
           multiples.maxCoeff() >= kThresholds.count_bound_min_range &&
           (multiples - multiples.round()).abs().mean() < 0.1 &&
           ComputeMassRatio() > kThresholds.count_bound_min_mass_ratio;
  }

  // Tracks end far more often next to the limit than elsewhere, although they do not converge to
  // it.
  bool LosesTracks(double step_size) const {
    const auto is_near = ends < step_size;
    const auto near_count = static_cast<double>(is_near.count());
    const auto lost_count = static_cast<double>((is_near && is_last).count());
    const double other_rate = (static_cast<double>(is_last.count()) - lost_count + 1) /
                              (static_cast<double>(ends.size()) - near_count + 1);
    return lost_count >= kThresholds.edge_min_track_count &&
           lost_count > near_count * std::max(kThresholds.edge_min_loss_fraction,
                                              kThresholds.edge_min_loss_ratio * other_rate);
  }
};

std::optional<ExclusionInterval> DetectLowerLimit(const Eigen::ArrayXd& values,
                                                  const Eigen::ArrayXd& increments,
                                                  const Eigen::ArrayX<bool>& is_last) {
  const double limit = values.min(values + increments).minCoeff();
  // The sum of a value and its increment has a rounding error.
  const double tolerance = 1e-14 * (std::abs(limit) + increments.abs().maxCoeff());
  if ((values + increments <= limit + tolerance).count() < kThresholds.clipping_min_arrival_count &&
      is_last.count() < kThresholds.edge_min_track_count)
    return {};
  const auto snap = [&](const Eigen::ArrayXd& distances) -> Eigen::ArrayXd {
    return (distances > tolerance).select(distances, 0);
  };
  const StepsNearLimit steps{snap(values - limit), snap(values + increments - limit), is_last};
  const double step_size = steps.ComputeLocalStepSize();
  // A smooth flow has no noise that could cross a limit: its tracks just end at their extreme.
  const auto is_near = steps.starts > 0 && steps.starts < 3 * step_size;
  if (!(step_size > 0) || (is_near && increments > 0).count() * 5 < is_near.count()) return {};
  const Censoring censoring = steps.IsClipped(step_size)     ? Censoring::kClipped
                              : steps.LosesTracks(step_size) ? Censoring::kTrackLoss
                                                             : Censoring::kNone;
  if (censoring == Censoring::kNone) {
    if (!steps.IsCountBound()) return {};
    // Where the noise falls towards the bound, as a population's does, few steps are reflected, and
    // those near it are the most informative. One value fewer is then excluded.
    const bool has_vanishing_noise = step_size < kThresholds.reflecting_min_increment_ratio *
                                                     std::sqrt(increments.square().mean());
    const double spacing_count = kThresholds.count_bound_radius - (has_vanishing_noise ? 1 : 0);
    return ExclusionInterval{0, limit, spacing_count * steps.FindNextValue(), true};
  }

  // Next to the limit, the steps are shortened.
  const auto is_clear = steps.starts > 2 * step_size && steps.starts < 5 * step_size;
  const double clear_step_size = std::sqrt(is_clear.select(increments.square(), 0).sum() /
                                           (static_cast<double>(is_clear.count()) + 1e-9));
  std::vector<double> distances;
  std::ranges::copy_if(steps.starts, std::back_inserter(distances), [](double x) { return x > 0; });
  const double radius =
      std::min(kThresholds.reflecting_radius * std::max(step_size, clear_step_size),
               SelectQuantile(distances, kThresholds.censoring_max_excluded_fraction));
  return ExclusionInterval{0, limit, radius, true, censoring};
}

}  // namespace

std::vector<ExclusionInterval> DetectCensoring(const DatasetSample& sample,
                                               const SdeIterate& iterate) {
  const ResidualSettings& settings = iterate.estimator_state.settings;
  std::vector<ExclusionInterval> intervals = settings.exclusion_intervals;
  if (sample.states().rows() == 0) return intervals;
  const auto next_steps = sample.time_steps().col(1).array();
  const Eigen::ArrayX<bool> is_last =
      next_steps == 0 || next_steps > kThresholds.gap_time_step_ratio * settings.median_time_step;
  for (const Unit& unit : iterate.units) {
    for (Index k = 0; k < unit.drift.output_count(); ++k) {
      const int coordinate = unit.sites.front().outputs[k];
      if (sample.dataset().system().coordinates[coordinate].period > 0 ||
          settings.median_jump_size[coordinate] > 0)
        continue;
      const Eigen::ArrayXd values = StackSiteOutputs(sample.states(), unit.sites, k);
      const Eigen::ArrayXd increments = StackSiteOutputs(sample.increments(), unit.sites, k);
      const Eigen::ArrayX<bool> is_site_last = is_last.replicate(std::ssize(unit.sites), 1);
      for (const double sign : {1.0, -1.0}) {
        std::optional<ExclusionInterval> limit =
            DetectLowerLimit(sign * values, sign * increments, is_site_last);
        if (!limit) continue;
        limit->center *= sign;
        for (const Site& site : unit.sites) {
          limit->coordinate = site.outputs[k];
          const auto known = std::ranges::find_if(intervals, [&](const ExclusionInterval& other) {
            return other.coordinate == limit->coordinate && other.Contains(limit->center);
          });
          if (known == intervals.end()) {
            intervals.push_back(*limit);
          } else if (known->is_reflecting && known->censoring == Censoring::kNone &&
                     limit->censoring != Censoring::kNone) {
            *known = *limit;
          }
        }
      }
    }
  }
  return intervals;
}

}  // namespace driftfield
