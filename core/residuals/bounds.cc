#include "core/residuals/bounds.h"

#include <tbb/blocked_range.h>
#include <tbb/parallel_reduce.h>

#include <algorithm>
#include <cmath>

#include "core/numerics/order_statistics.h"
#include "core/residuals/thresholds.h"
#include "core/residuals/units.h"

namespace driftfield {
namespace {

// Each coordinate's range over the values within `outlier_bounds`.
CoordinateBounds ComputeInlierRange(const Dataset& dataset,
                                    const CoordinateBounds& outlier_bounds) {
  const Index dimension = outlier_bounds.lower.size();
  return tbb::parallel_reduce(
      tbb::blocked_range<Index>(0, dataset.chunk_count(), 16),
      CoordinateBounds{Vector::Constant(dimension, HUGE_VAL),
                       Vector::Constant(dimension, -HUGE_VAL)},
      [&](const tbb::blocked_range<Index>& chunk_indices, CoordinateBounds range) {
        for (Index i = chunk_indices.begin(); i < chunk_indices.end(); ++i) {
          const auto chunk = dataset.chunk(i);
          for (Index c = 0; c < dimension; ++c) {
            const auto values = chunk->states.col(c).array();
            auto [min, max] = ComputeRange(&chunk->states(0, c), values.size());
            if (min < outlier_bounds.lower[c] || max > outlier_bounds.upper[c]) {
              const auto is_inlier =
                  values >= outlier_bounds.lower[c] && values <= outlier_bounds.upper[c];
              min = is_inlier.select(values, HUGE_VAL).minCoeff();
              max = is_inlier.select(values, -HUGE_VAL).maxCoeff();
            }
            range.lower[c] = std::min(range.lower[c], min);
            range.upper[c] = std::max(range.upper[c], max);
          }
        }
        return range;
      },
      [](const CoordinateBounds& a, const CoordinateBounds& b) {
        return CoordinateBounds{a.lower.cwiseMin(b.lower), a.upper.cwiseMax(b.upper)};
      });
}

void ExpandUnitFeatureBounds(const Unit& unit, const CoordinateBounds& range,
                             const UnitSnapshots* snapshots, UnitState& state) {
  Index feature = 0;
  for (Index j = 0; j < std::ssize(unit.input_map.inputs); ++j) {
    const InputScale& input = unit.input_map.inputs[j];
    if (input.periodic) {
      state.feature_min.segment(feature, 2).setConstant(-1);
      state.feature_max.segment(feature, 2).setConstant(1);
      feature += 2;
      continue;
    }
    const auto expand = [&](double min, double max) {
      state.feature_min[feature] =
          std::min(state.feature_min[feature], (min - input.origin) / input.scale);
      state.feature_max[feature] =
          std::max(state.feature_max[feature], (max - input.origin) / input.scale);
    };
    for (const Site& site : unit.sites)
      expand(range.lower[site.inputs[j]], range.upper[site.inputs[j]]);
    if (snapshots != nullptr)
      expand(snapshots->inputs.col(j).minCoeff(), snapshots->inputs.col(j).maxCoeff());
    ++feature;
  }
}

}  // namespace

Range ComputeQuantileBounds(Vector values) {
  const double tail_probability = std::clamp(2.0 / static_cast<double>(values.size()), 0.02, 0.1);
  const double lower = SelectQuantile(AsSpan(values), tail_probability);
  const double upper = SelectQuantile(AsSpan(values), 1 - tail_probability);
  if (upper == lower || values.size() < kThresholds.outlier_bounds_min_value_count)
    return {-HUGE_VAL, HUGE_VAL};
  const double margin = kThresholds.outlier_bounds_margin * (upper - lower);
  return {lower - margin, upper + margin};
}

CoordinateBounds ComputeOutlierBounds(const DatasetSample& sample, const std::vector<Unit>& units) {
  const Matrix& states = sample.states();
  CoordinateBounds bounds{Vector::Constant(states.cols(), -HUGE_VAL),
                          Vector::Constant(states.cols(), HUGE_VAL)};
  if (states.rows() == 0) return bounds;
  for (const Unit& unit : units) {
    const std::vector<int>& outputs = unit.sites.front().outputs;
    for (Index k = 0; k < std::ssize(outputs); ++k) {
      if (sample.dataset().system().coordinates[outputs[k]].period > 0) continue;
      const Range range =
          ComputeQuantileBounds(SubsampleValues(StackSiteOutputs(states, unit.sites, k)));
      for (const Site& site : unit.sites) {
        bounds.lower[site.outputs[k]] = range.min;
        bounds.upper[site.outputs[k]] = range.max;
      }
    }
  }
  return bounds;
}

double ExpandFeatureBounds(const Dataset& dataset, const CoordinateBounds& outlier_bounds,
                           SdeIterate& iterate) {
  const CoordinateBounds range = ComputeInlierRange(dataset, outlier_bounds);
  double max_growth = 0;
  for (std::size_t u = 0; u < iterate.units.size(); ++u) {
    UnitState& state = iterate.estimator_state.units[u];
    const Vector old_widths = state.feature_max - state.feature_min;
    ExpandUnitFeatureBounds(iterate.units[u], range, FindUnitSnapshots(dataset, u), state);
    const Vector growth = state.feature_max - state.feature_min - old_widths;
    max_growth = std::max(max_growth, (growth.array() / (old_widths.array() + 1e-9)).maxCoeff());
  }
  return max_growth;
}

InputScale EstimateInputScale(const Vector& values, double period) {
  if (period > 0) {
    const double scale = period / (2 * M_PI);
    const Eigen::ArrayXd angles = values / scale;
    return {scale * std::atan2(angles.sin().sum(), angles.cos().sum()), scale, true};
  }
  const Range bounds = ComputeQuantileBounds(values);
  const Eigen::ArrayXd is_inlier =
      (values.array() >= bounds.min && values.array() <= bounds.max).cast<double>();
  const double mean = (is_inlier * values.array()).sum() / is_inlier.sum();
  const double deviation =
      (is_inlier * (values.array() - mean)).matrix().stableNorm() / std::sqrt(is_inlier.sum());
  return {mean, deviation > 0 ? deviation : std::max(std::abs(mean), 1.0), false};
}

}  // namespace driftfield
