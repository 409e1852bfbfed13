#include "core/residuals/reflecting_boundary.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <optional>

#include "core/data/system.h"
#include "core/numerics/order_statistics.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

constexpr Index kMinExtremeStepCount = 30;
constexpr Index kMinBandStepCount = 8;
constexpr Index kMaxOscillationTestChunks = 8;
constexpr double kSdPerMeanAbsolute = 1.2533;  // Of a normal distribution.

// Log likelihood ratio of a sharp edge of the density to an exponential tail. A smooth potential
// exceeds it at under 1 edge in 500, and it rises with the number of coordinates.
// kMinEdgeEvidencePerStep adds to kMinEdgeEvidence for each step that the test uses, since the tail
// of a smooth potential is only approximately exponential.
constexpr double kMinEdgeEvidence = 8;
constexpr double kMinEdgeEvidencePerStep = 0.05;
// A uniform density has 0.5. A few values that cluster at the extreme by chance have more.
constexpr double kMaxMeanEdgeDepth = 0.55;
// Fraction of those steps that may end beyond the edge, through measurement noise or glitches.
constexpr double kMaxBeyondEdgeFraction = 0.125;
// Windows in the coordinate's range. A wider window could hold a whole peak of a smooth density.
constexpr double kMinEdgeWindowCount = 7;
// Fraction of the steps next to the edge that move towards it. None does in a transient.
constexpr double kMinApproachFraction = 0.1;
// With a lower lag-2 partial autocorrelation than kMinPartialAutocorrelation, a coordinate may
// oscillate. A range under kMinOscillatorRange times a step's noise then does not distinguish a
// reflection from a turning point.
constexpr double kMinOscillatorRange = 14;
constexpr double kMinPartialAutocorrelation = -0.25;
// Fraction of the steps that a coordinate's boundaries may exclude.
constexpr double kMaxExcludedFraction = 0.85;
// The comparison of a reflection with vanishing noise. Distances are in units of a step's noise.
constexpr double kMaxEdgeStepDistance = 6;
constexpr double kMaxEdgeStepSize = 8;  // A larger step is a glitch or a jump.
constexpr Index kMaxEdgeStepCount = 3000;
constexpr int kReflectionIterationCount = 8;
// Distances beyond the edge at which the noise may vanish, since the data do not reach that point.
constexpr std::array kVanishingPointOffsets = {0.02, 0.1, 0.5};

// The increments of the steps that start in a range of values. Sizes are mean absolute values,
// scaled to the standard deviation of a normal distribution, since glitches would dominate an RMS.
struct BandIncrements {
  Index count = 0;
  double size = 0;   // About 0.
  double noise = 0;  // About their mean.
  double downward_fraction = 0;
};

BandIncrements SummarizeBandIncrements(const Eigen::ArrayXd& values,
                                       const Eigen::ArrayXd& increments, double min, double max) {
  std::vector<double> selected;
  for (Index i = 0; i < values.size(); ++i) {
    if (values[i] >= min && values[i] <= max) selected.push_back(increments[i]);
  }
  if (std::ssize(selected) < kMinBandStepCount) return {};
  const auto band = Eigen::ArrayXd::Map(selected.data(), std::ssize(selected));
  return {band.size(), kSdPerMeanAbsolute * band.abs().mean(),
          kSdPerMeanAbsolute * (band - band.mean()).abs().mean(), (band < 0).cast<double>().mean()};
}

// Spreads equal entries of `sorted_values` evenly over one spacing of the values, and returns it.
double DequantizeValues(std::vector<double>& sorted_values, double tolerance) {
  double spacing = HUGE_VAL;
  for (std::size_t i = 1; i < sorted_values.size(); ++i) {
    const double gap = sorted_values[i] - sorted_values[i - 1];
    if (gap > tolerance) spacing = std::min(spacing, gap);
  }
  if (std::isinf(spacing)) return spacing;
  for (auto first = sorted_values.begin(); first != sorted_values.end();) {
    const auto last = std::upper_bound(first, sorted_values.end(), *first + tolerance);
    const auto count = static_cast<double>(last - first);
    for (double rank = 0.5; first != last; ++rank) *first++ += spacing * (rank / count - 0.5);
  }
  std::sort(sorted_values.begin(), sorted_values.end());
  return spacing;
}

// The log likelihood ratio of a density that is uniform over `width` from the value of index
// `rank`, to an exponential tail. Both are censored below that value, where measurement noise or
// glitches may put a few. With k values in the window, n = k + rank, and their depths u in (0, 1]
// from its inner end, it is k (1 + log((rank + sum u) / n)) + rank log(rank / n).
double ComputeEdgeEvidence(const std::vector<double>& sorted_values, Index rank, double width) {
  const double end = sorted_values[rank] + width;
  double count = 0;
  double depth_sum = 0;
  for (Index i = rank + 1; i < std::ssize(sorted_values) && sorted_values[i] < end; ++i, ++count)
    depth_sum += (end - sorted_values[i]) / width;
  const auto outside_count = static_cast<double>(rank);
  const double total = count + outside_count;
  if (count == 0 || outside_count > kMaxBeyondEdgeFraction * total) return 0;
  return count * (1 + std::log(std::min((outside_count + depth_sum) / total, kMaxMeanEdgeDepth))) +
         (rank > 0 ? outside_count * std::log(outside_count / total) : 0) -
         kMinEdgeEvidencePerStep * total;
}

// The most significant edge among the `ends` up to `max_value`, in windows of up to `noise`.
std::optional<double> FindSharpLowerEdge(const Eigen::ArrayXd& ends, double max_value, double noise,
                                         double min_evidence) {
  std::vector<double> tail;
  std::copy_if(ends.begin(), ends.end(), std::back_inserter(tail),
               [&](double value) { return value <= max_value; });
  std::sort(tail.begin(), tail.end());
  std::vector<double> spread_tail = tail;
  const double spacing = DequantizeValues(spread_tail, 1e-9 * noise);
  const double max_width =
      std::min(noise, (ends.maxCoeff() - ends.minCoeff()) / kMinEdgeWindowCount);
  std::optional<double> edge;
  double max_evidence = min_evidence;
  for (Index rank = 0; rank < std::ssize(tail); rank += 1 + rank / 2) {
    for (const double width : {max_width, max_width / 2, max_width / 4}) {
      // Within one spacing, the dequantized values are uniform by construction.
      if (width < 2.5 * spacing || tail[rank] + width > max_value) continue;
      const double evidence = ComputeEdgeEvidence(spread_tail, rank, width);
      if (evidence <= max_evidence) continue;
      max_evidence = evidence;
      edge = tail[rank];
    }
  }
  // If few values lie below the edge, and all close to it, the boundary is at the lowest.
  if (edge && *edge - tail.front() < 0.1 * noise) return tail.front();
  return edge;
}

// The steps that start near an edge, as distances from it in units of a step's noise.
struct EdgeSteps {
  Eigen::ArrayXd starts;
  Eigen::ArrayXd ends;
  double range;  // The distance of the opposite extreme. All ends are in (0, range).
};

EdgeSteps SelectEdgeSteps(const Eigen::ArrayXd& values, const Eigen::ArrayXd& increments,
                          double edge, double noise) {
  const Eigen::ArrayXd starts = (values - edge) / noise;
  const Eigen::ArrayXd ends = (values + increments - edge) / noise;
  // The extremes of rounded values lie half a spacing inside the boundaries.
  const double margin = (ends > 1e-9).select(ends, HUGE_VAL).minCoeff() / 2;
  std::vector<Index> rows;
  for (Index i = 0; i < starts.size() && std::ssize(rows) < kMaxEdgeStepCount; ++i) {
    if (starts[i] > -margin && starts[i] <= kMaxEdgeStepDistance && ends[i] > -margin &&
        std::abs(ends[i] - starts[i]) < kMaxEdgeStepSize)
      rows.push_back(i);
  }
  return {starts(rows) + margin, ends(rows) + margin, ends.maxCoeff() + 2 * margin};
}

// The fitted values of the least-squares line.
Eigen::ArrayXd PredictFromLine(const Eigen::ArrayXd& inputs, const Eigen::ArrayXd& outputs) {
  const Eigen::ArrayXd centered = inputs - inputs.mean();
  return outputs.mean() + centered * ((centered * outputs).sum() / centered.square().sum());
}

// The mean log likelihood of normal steps with a linear mean and a constant variance, reflected at
// 0 and at `range`. Expectation maximization weights each end and its two mirror images.
double ComputeReflectedLogLikelihood(const EdgeSteps& steps) {
  Eigen::ArrayX3d images(steps.ends.size(), 3);
  images << steps.ends, -steps.ends, 2 * steps.range - steps.ends;
  Eigen::ArrayX3d weights = Eigen::ArrayX3d::Zero(images.rows(), 3);
  weights.col(0) = 1;
  for (int iteration = 1;; ++iteration) {
    const Eigen::ArrayXd means = PredictFromLine(steps.starts, (weights * images).rowwise().sum());
    const Eigen::ArrayX3d squares = (images.colwise() - means).square();
    const double variance = (weights * squares).rowwise().sum().mean();
    weights = (-squares / (2 * variance)).max(-200).exp();  // The limit prevents underflow.
    const Eigen::ArrayXd totals = weights.rowwise().sum();
    if (iteration == kReflectionIterationCount)
      return totals.log().mean() - std::log(2 * std::numbers::pi * variance) / 2;
    weights.colwise() /= totals;
  }
}

// The mean log likelihood of positive `ends` whose square roots are normal with a constant
// variance, as approximately in a square-root diffusion.
double ComputeSquareRootLogLikelihood(const Eigen::ArrayXd& ends, const Eigen::ArrayXd& means) {
  const Eigen::ArrayXd residuals = ends.sqrt() - means.sqrt();
  const double variance = (residuals - residuals.mean()).square().mean();
  return -(1 + std::log(8 * std::numbers::pi * variance) + ends.log().mean()) / 2;
}

// The mean log likelihood of `ends` in (0, 1) under beta distributions with a common concentration,
// as approximately in a Wright-Fisher diffusion, whose noise vanishes at both extremes.
double ComputeBetaLogLikelihood(const Eigen::ArrayXd& ends, const Eigen::ArrayXd& means) {
  const auto compute_log_gamma = [](double value) {
    int sign = 0;
    return lgamma_r(value, &sign);  // std::lgamma writes a global variable.
  };
  const double concentration =
      std::max(1 / ((ends - means).square() / (means * (1 - means))).mean() - 1, 0.1);
  const Eigen::ArrayXd alpha = concentration * means;
  const Eigen::ArrayXd beta = concentration - alpha;
  return compute_log_gamma(concentration) +
         ((alpha - 1) * ends.log() + (beta - 1) * (1 - ends).log() -
          alpha.unaryExpr(compute_log_gamma) - beta.unaryExpr(compute_log_gamma))
             .mean();
}

// Whether noise that vanishes at the edge explains the steps better than a reflection. At a coarse
// time step, both give a sharp edge and about the same spread of the nearest increments.
bool HasVanishingNoise(const EdgeSteps& steps) {
  if (steps.ends.size() < kMinBandStepCount) return false;
  const double reflected_log_likelihood = ComputeReflectedLogLikelihood(steps);
  const Eigen::ArrayXd means = PredictFromLine(steps.starts, steps.ends).max(0).min(steps.range);
  return std::ranges::any_of(kVanishingPointOffsets, [&](double offset) {
    const double range = steps.range + 2 * offset;
    return ComputeSquareRootLogLikelihood(steps.ends + offset, means + offset) >
               reflected_log_likelihood ||
           ComputeBetaLogLikelihood((steps.ends + offset) / range, (means + offset) / range) >
               reflected_log_likelihood + std::log(range);
  });
}

struct LowerBoundary {
  double position;
  double noise;       // Of a step that is not reflected.
  double near_count;  // Of the sampled steps that start within about that distance.
};

std::optional<LowerBoundary> DetectLowerBoundary(const Eigen::ArrayXd& values,
                                                 const Eigen::ArrayXd& increments,
                                                 double min_evidence) {
  // The lowest quarter of the extreme values may be glitches.
  const Index extreme_count = std::max(kMinExtremeStepCount, values.size() / 100);
  Eigen::ArrayXd reordered = values;
  const double upper = SelectOrderStatistic(AsSpan(reordered), extreme_count);
  const double lower =
      SelectOrderStatistic(AsSpan(reordered).first(extreme_count), extreme_count / 4);
  // Reflection reduces the noise of the nearest steps by about a third.
  const double width = 1.5 * SummarizeBandIncrements(values, increments, lower, upper).noise;
  if (!(width > 0)) return {};
  const std::optional<double> edge =
      FindSharpLowerEdge(values + increments, upper + 1.5 * width, width, min_evidence);
  if (!edge) return {};
  const BandIncrements nearest = SummarizeBandIncrements(values, increments, *edge, *edge + width);
  const BandIncrements interior =
      SummarizeBandIncrements(values, increments, *edge + 2 * width, *edge + 6 * width);
  if (interior.count == 0 || nearest.downward_fraction < kMinApproachFraction ||
      nearest.size < kThresholds.reflecting_min_increment_ratio * interior.noise ||
      HasVanishingNoise(SelectEdgeSteps(values, increments, *edge, width)))
    return {};
  return LowerBoundary{*edge, std::max(nearest.size, std::min(interior.noise, 1.3 * nearest.size)),
                       static_cast<double>(nearest.count)};
}

// The lag-2 partial autocorrelation of the values: -1 for a sinusoid, and 0 for a Markov process
// with a linear drift.
double ComputePartialAutocorrelation(const Dataset& dataset, int coordinate, double mean) {
  Eigen::Matrix3d gram = Eigen::Matrix3d::Zero();
  for (const Index index : SampleChunkIndices(dataset, kMaxOscillationTestChunks)) {
    const auto chunk = dataset.chunk(index);
    for (Index row = 0; row < chunk->owned_row_count; ++row) {
      if (chunk->steps[row] == 0 || chunk->steps[row + 1] == 0) continue;
      const Eigen::Vector3d triple = chunk->states.col(coordinate).segment<3>(row).array() - mean;
      gram += triple * triple.transpose();
    }
  }
  const Eigen::Matrix3d partial = gram - gram.col(1) * gram.row(1) / gram(1, 1);
  return partial(0, 2) / std::sqrt(partial(0, 0) * partial(2, 2));
}

// The mean reflection of a step that starts r standard deviations from the boundary is
// 2 (phi(r) - r Phi(-r)) of them. Beyond `min_radius` it is under a third of the standard error of
// the nearest steps' mean. A wider range is excluded if that costs few steps, for later appends.
double ComputeExclusionRadius(const LowerBoundary& boundary, Eigen::ArrayXd distances,
                              double max_excluded_fraction) {
  const double min_radius = (1.2 + 0.17 * std::log(boundary.near_count)) * boundary.noise;
  const double radius =
      std::max(min_radius, std::min(SelectQuantile(AsSpan(distances), max_excluded_fraction / 2),
                                    kThresholds.reflecting_radius * boundary.noise));
  return std::min(radius, SelectQuantile(AsSpan(distances), max_excluded_fraction));
}

}  // namespace

std::vector<ExclusionInterval> DetectReflectingBoundaries(const Dataset& dataset, int coordinate,
                                                          const Eigen::ArrayXd& values,
                                                          const Eigen::ArrayXd& increments) {
  if (values.size() < 3 * kMinExtremeStepCount) return {};
  const double min_evidence =
      kMinEdgeEvidence + 2 * std::log(std::min<double>(dataset.system().dimension(), kMaxInputs));
  std::vector<std::pair<double, LowerBoundary>> boundaries;  // With the sign of the values.
  for (const double sign : {1.0, -1.0}) {
    const std::optional<LowerBoundary> boundary =
        DetectLowerBoundary(sign * values, sign * increments, min_evidence);
    if (!boundary) continue;
    // An oscillation has sharp edges too, but slows down towards them.
    const bool could_be_turning_point =
        values.maxCoeff() - values.minCoeff() < kMinOscillatorRange * boundary->noise ||
        boundary->noise < kThresholds.reflecting_min_increment_ratio * kSdPerMeanAbsolute *
                              increments.abs().mean();
    if (could_be_turning_point &&
        ComputePartialAutocorrelation(dataset, coordinate, values.mean()) <
            kMinPartialAutocorrelation)
      continue;
    boundaries.emplace_back(sign, *boundary);
  }
  std::vector<ExclusionInterval> intervals;
  for (const auto& [sign, boundary] : boundaries) {
    const double radius =
        ComputeExclusionRadius(boundary, sign * values - boundary.position,
                               kMaxExcludedFraction / static_cast<double>(boundaries.size()));
    intervals.push_back({coordinate, sign * boundary.position, radius, true});
  }
  return intervals;
}

}  // namespace driftfield
