#include "core/diagnostics/residual_tests.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>

#include "core/diagnostics/inertia_test.h"
#include "core/diagnostics/normal_equations.h"
#include "core/diagnostics/omitted_variable_test.h"
#include "core/diagnostics/time_step_test.h"
#include "core/diagnostics/track_segment_index.h"
#include "core/numerics/products.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

constexpr double kMaxSampledValues = 1 << 18;
constexpr Index kSegmentCount = 3;

// The regressors are those of the state (1, the features and the drift), followed by the
// coordinate's exponentially weighted moving averages over these step counts, minus its value.
constexpr std::array<double, 3> kEwmaStepCounts = {8, 48, 300};
constexpr Index kEwmaCount = kEwmaStepCounts.size();

using SegmentEquations = std::array<NormalEquations, kSegmentCount>;
using SegmentRows = std::array<std::vector<Index>, kSegmentCount>;

// The sufficient statistics of the tests. The vectors have one entry for each coordinate.
struct TestSums {
  std::vector<SegmentEquations> by_dataset_segment;
  std::vector<SegmentEquations> by_track_segment;
  std::vector<ScoreStatistics> omitted_scores;
  std::vector<Eigen::Matrix3d> time_step_moments;
  Matrix covariance;  // Of the innovations.
};

void ComputeEwmaRegressors(const Eigen::Ref<const Vector>& values, const Vector& time_steps,
                           MatrixSpan out) {
  Eigen::Array3d means;
  const Eigen::Array3d rates = Eigen::Array3d(kEwmaStepCounts.data()).inverse();
  for (Index row = 0; row < values.size(); ++row) {
    if (row == 0 || time_steps[row - 1] == 0) means.setConstant(values[row]);
    out.row(row) = means - values[row];
    means += rates * (values[row] - means);
  }
}

SegmentEquations BuildSegmentEquations(const Matrix& columns, const SegmentRows& segment_rows) {
  SegmentEquations equations;
  for (Index segment = 0; segment < kSegmentCount; ++segment) {
    if (segment_rows[segment].empty()) continue;
    const Matrix rows = columns(segment_rows[segment], Eigen::all);
    equations[segment] = {ComputeGram(rows),
                          static_cast<double>((rows.col(0).array() > 0).count())};
  }
  return equations;
}

// A step's position in its track then depends on its own noise, as the last ones move to the edge.
bool DoTrackEndsDependOnState(const ResidualSettings& settings) {
  return std::ranges::count(settings.exclusion_intervals, Censoring::kTrackLoss,
                            &ExclusionInterval::censoring) > 0;
}

// 3 to 128 evenly spaced chunks.
std::vector<Index> SelectTestedChunks(const Dataset& dataset) {
  const auto d = static_cast<int>(dataset.system().dimension());
  const double value_count =
      static_cast<double>(dataset.counts().steps) * std::min(d, 4) * (1 + d / 400.0);
  const double target_count =
      static_cast<double>(dataset.chunk_count()) * kMaxSampledValues / std::max(value_count, 1.0);
  return SampleChunkIndices(dataset, static_cast<Index>(std::clamp(target_count, 3.0, 128.0)));
}

struct TestAccumulator {
  // Chunk `index` represents the fractions of the dataset from `start` to `end`.
  TestSums SumChunk(Index index, double start, double end) const {
    const auto chunk = plan.dataset.chunk(index);
    const Residuals residuals = ComputeResiduals(iterate, plan.outlier_bounds, *chunk);
    const Index row_count = residuals.row_count;
    const Matrix points = residuals.evaluation_points.topRows(row_count);
    const Matrix drift = iterate.ComputeDrift(points);
    const Matrix root_weights = residuals.weights.topRows(row_count).cwiseSqrt();
    const Matrix standardized =
        residuals.drift_residuals.topRows(row_count).cwiseProduct(root_weights);
    const auto d = static_cast<std::size_t>(drift.cols());
    TestSums sums{std::vector<SegmentEquations>(d),
                  std::vector<SegmentEquations>(d),
                  std::vector<ScoreStatistics>(d),
                  {d, Eigen::Matrix3d::Zero()}};
    const Vector time_steps = chunk->steps.head(row_count);
    if (plan.dataset.system().structure.empty())
      sums.covariance = ComputeGram(residuals.GetDiffusiveInnovations().topRows(row_count));

    SegmentRows dataset_rows;
    SegmentRows track_rows;
    for (Index row = 0; row < row_count; ++row) {
      const double fraction =
          start + (end - start) * static_cast<double>(row) / static_cast<double>(row_count);
      dataset_rows[static_cast<Index>(kSegmentCount * fraction)].push_back(row);
    }
    if (!track_segments.is_one_track() &&
        !DoTrackEndsDependOnState(iterate.estimator_state.settings)) {
      Index row = 0;
      for (const Index segment : track_segments.GetSegments(index, *chunk, kSegmentCount))
        track_rows[segment].push_back(row++);
    }
    for (std::size_t unit = 0; unit < iterate.units.size(); ++unit) {
      for (const Site& site : iterate.units[unit].sites) {
        const Matrix features = iterate.ComputeFeatures(unit, {&site, 1}, points);
        Matrix columns(row_count, features.cols() + kEwmaCount + 3);
        for (const int i : site.outputs) {
          columns.leftCols(features.cols() + 2) << Vector::Ones(row_count), features, drift.col(i);
          ComputeEwmaRegressors(points.col(i), chunk->steps,
                                columns.middleCols(features.cols() + 2, kEwmaCount));
          columns.rightCols(1) = residuals.drift_residuals.col(i).head(row_count);
          columns.array().colwise() *= root_weights.col(i).array();
          sums.by_dataset_segment[i] = BuildSegmentEquations(columns, dataset_rows);
          sums.by_track_segment[i] = BuildSegmentEquations(columns, track_rows);
          sums.time_step_moments[i] =
              SumTimeStepMoments(time_steps, root_weights.col(i),
                                 residuals.normalized_squared_residuals.col(i).head(row_count));
          if (omitted_variables.HasCandidates(i)) {
            sums.omitted_scores[i] = omitted_variables.ComputeScores(
                i, points, features, root_weights.col(i), standardized.col(i));
          }
        }
      }
    }
    return sums;
  }

  // Sums the tested chunks, in an order that does not depend on the thread count.
  TestSums SumSampledChunks() const {
    const auto d = static_cast<int>(plan.dataset.system().dimension());
    std::vector<TestSums> chunk_sums(chunks.size());
    const auto count = static_cast<double>(chunks.size());
    tbb::parallel_for(std::size_t{0}, chunks.size(), [&](std::size_t i) {
      chunk_sums[i] =
          SumChunk(chunks[i], static_cast<double>(i) / count, static_cast<double>(i + 1) / count);
    });
    TestSums total = std::move(chunk_sums.front());
    for (std::size_t c = 1; c < chunk_sums.size(); ++c) {
      const TestSums& sums = chunk_sums[c];
      total.covariance += sums.covariance;
      for (int i = 0; i < d; ++i) {
        for (Index segment = 0; segment < kSegmentCount; ++segment) {
          total.by_dataset_segment[i][segment].Add(sums.by_dataset_segment[i][segment]);
          total.by_track_segment[i][segment].Add(sums.by_track_segment[i][segment]);
        }
        total.time_step_moments[i] += sums.time_step_moments[i];
        total.omitted_scores[i].Add(sums.omitted_scores[i]);
      }
    }
    return total;
  }

  const DatasetSample& sample;
  const SdeIterate& iterate;
  const PassPlan& plan;
  std::vector<Index> chunks = SelectTestedChunks(plan.dataset);
  OmittedVariableTest omitted_variables{iterate, sample};
  TrackSegmentIndex track_segments{plan.dataset};
};

// The tests of one output of one unit, pooled over its sites.
class OutputTests {
 public:
  OutputTests(const Unit& unit, std::size_t output, const TestSums& sums,
              const ResidualMoments& moments)
      : moments_(moments) {
    for (const Site& site : unit.sites) {
      const int i = site.outputs[output];
      NormalEquations& site_equations = by_site_.emplace_back(NormalEquations{}, i).first;
      for (Index segment = 0; segment < kSegmentCount; ++segment) {
        for (NormalEquations* total : {&by_dataset_segment_[segment], &site_equations, &pooled_})
          total->Add(sums.by_dataset_segment[i][segment]);
        by_track_segment_[segment].Add(sums.by_track_segment[i][segment]);
      }
      time_step_moments_ += sums.time_step_moments[i];
    }
    state_regressor_count_ = pooled_.regressor_count() - kEwmaCount;
  }

  // For an append, `previous_inflation` is the variance inflation of the earlier rows.
  OutputTestResults Run(std::optional<double> previous_inflation,
                        bool has_measurement_noise) const {
    if (pooled_.row_count < kSegmentCount * kThresholds.moments_min_step_count ||
        !(pooled_.ComputeMeanSquaredResidual() > 0))
      return {};
    std::optional<StructuralBreak> found;
    if (previous_inflation) found = TestBreakAtAppend(*previous_inflation, has_measurement_noise);
    if (!found) found = CompareSegments(by_dataset_segment_, Segments::kThirdsOfDataset);
    if (!found) found = CompareSegments(by_track_segment_, Segments::kThirdsOfEachTrack);
    return {found, TestLagDependence(), FindHeterogeneousSites(), CompareWithLinearRegression(),
            TestVarianceDeficit(time_step_moments_)};
  }

 private:
  using Segments = StructuralBreak::Segments;

  // Tests a chi-square that is the sum of `regression_count` regressions on the state.
  TestResult TestStateDependence(double chi_square, double regression_count) const {
    return TestChiSquare(chi_square, regression_count * static_cast<double>(state_regressor_count_),
                         kThresholds.segment_chi_square, pooled_.row_count);
  }

  TestResult TestVarianceRatio(double ratio) const {
    const double log_standard_error = std::sqrt(
        2 * kSegmentCount * moments_.ComputeSquaredResidualVariance() / pooled_.row_count);
    return {ratio,
            std::exp(std::max(kThresholds.break_min_log_variance_ratio,
                              kThresholds.break_variance_z_score * log_standard_error)),
            pooled_.row_count};
  }

  static std::optional<StructuralBreak> SelectBreak(Segments segments, const TestResult& drift,
                                                    const TestResult& diffusion) {
    using enum StructuralBreak::Quantity;
    if (drift.IsSignificant()) return StructuralBreak{segments, kDrift, drift};
    if (diffusion.IsSignificant()) return StructuralBreak{segments, kDiffusion, diffusion};
    return {};
  }

  double ComputeScaledChiSquare(const NormalEquations& segment) const {
    if (segment.row_count == 0) return 0;
    return segment.ComputeExplainedChiSquare(state_regressor_count_) /
           (std::max(segment.ComputeMeanSquaredResidual(), pooled_.ComputeMeanSquaredResidual()) *
            moments_.ComputeVarianceInflation());
  }

  // A Chow test of the drift, and the ratio of the largest residual variance to the smallest.
  std::optional<StructuralBreak> CompareSegments(const SegmentEquations& equations,
                                                 Segments segments) const {
    double chi_square = -ComputeScaledChiSquare(pooled_);
    double min_variance = HUGE_VAL;
    double max_variance = 0;
    for (const NormalEquations& segment : equations) {
      chi_square += ComputeScaledChiSquare(segment);
      if (segment.row_count < kThresholds.moments_min_step_count) continue;
      min_variance = std::min(min_variance, segment.ComputeMeanSquaredResidual());
      max_variance = std::max(max_variance, segment.ComputeMeanSquaredResidual());
    }
    return SelectBreak(segments, TestStateDependence(chi_square, kSegmentCount - 1),
                       TestVarianceRatio(max_variance / min_variance));
  }

  // The estimate is fitted to the earlier and the new rows together, so any dependence of the new
  // residuals on the state measures the disagreement between the two.
  std::optional<StructuralBreak> TestBreakAtAppend(double inflation,
                                                   bool has_measurement_noise) const {
    const double variance = pooled_.ComputeMeanSquaredResidual();
    const double chi_square = pooled_.ComputeExplainedChiSquare(state_regressor_count_) /
                              (kThresholds.append_break_margin * variance * inflation);
    return SelectBreak(
        Segments::kBeforeAndAfterAppend, TestStateDependence(chi_square, 1),
        has_measurement_noise ? TestResult{} : TestVarianceRatio(std::max(variance, 1 / variance)));
  }

  // The regression's target is the drift plus the residual, on 1 and the features.
  TestResult CompareWithLinearRegression() const {
    const Index drift = state_regressor_count_ - 1;
    const Index residual = pooled_.regressor_count();
    NormalEquations linear = pooled_;
    linear.gram.col(residual) += linear.gram.col(drift);
    linear.gram.row(residual) += linear.gram.row(drift);
    const double linear_sum =
        linear.gram(residual, residual) - linear.ComputeExplainedChiSquare(drift);
    const double degrees_of_freedom = pooled_.row_count - static_cast<double>(drift);
    if (degrees_of_freedom < kThresholds.moments_min_step_count) return {};
    const double chance_gain = TestStateDependence(0, 1).threshold *
                               moments_.ComputeVarianceInflation() / degrees_of_freedom;
    return {pooled_.gram(residual, residual) / linear_sum,
            kThresholds.poor_fit_residual_ratio + chance_gain, pooled_.row_count};
  }

  TestResult TestLagDependence() const {
    const Matrix& gram = pooled_.gram;
    const Index drift = state_regressor_count_ - 1;
    const double drift_sum_of_squares =
        gram(drift, drift) - std::pow(gram(0, drift), 2) / gram(0, 0);
    const double explained = pooled_.ComputeExplainedChiSquare(pooled_.regressor_count()) -
                             pooled_.ComputeExplainedChiSquare(state_regressor_count_);
    const double variance =
        pooled_.ComputeMeanSquaredResidual() * moments_.ComputeCrossSiteVarianceRatio();
    return {explained / variance,
            std::max(kThresholds.lag_dependence_chi_square,
                     kThresholds.lag_dependence_drift_fraction * drift_sum_of_squares / variance),
            pooled_.row_count};
  }

  // A deviating site inflates its own residual variance, and many deviating sites inflate the
  // long-run variance. So each site is scaled by the pooled variance, and the joint test omits the
  // long-run variance ratio.
  SiteHeterogeneity FindHeterogeneousSites() const {
    constexpr std::size_t kJointlyReportedSites = 3;
    if (by_site_.size() == 1) return {};
    std::vector<std::pair<double, int>> chi_squares;
    double total = 0;
    for (const auto& [equations, coordinate] : by_site_) {
      chi_squares.emplace_back(equations.ComputeExplainedChiSquare(state_regressor_count_) /
                                   pooled_.ComputeMeanSquaredResidual(),
                               coordinate);
      total += chi_squares.back().first;
    }
    std::sort(chi_squares.rbegin(), chi_squares.rend());
    const auto site_count = static_cast<double>(by_site_.size());
    const TestResult joint = TestStateDependence(total, site_count);
    SiteHeterogeneity result{{}, joint};
    for (const auto& [chi_square, coordinate] : chi_squares) {
      TestResult single =
          TestStateDependence(chi_square / moments_.ComputeLongRunVarianceRatio().value, 1);
      single.threshold += kThresholds.site_multiplicity_factor * std::log(site_count);
      if (single.IsSignificant() ||
          (joint.IsSignificant() && result.coordinates.size() < kJointlyReportedSites)) {
        result.coordinates.push_back(coordinate);
        if (!result.test.IsSignificant()) result.test = single;
      }
    }
    return result;
  }

  const ResidualMoments& moments_;
  SegmentEquations by_dataset_segment_;
  SegmentEquations by_track_segment_;
  std::vector<std::pair<NormalEquations, int>> by_site_;  // With the site's coordinate.
  NormalEquations pooled_;
  Eigen::Matrix3d time_step_moments_ = Eigen::Matrix3d::Zero();
  Index state_regressor_count_;
};

}  // namespace

ResidualTestResults RunResidualTests(const DatasetSample& sample, const SdeIterate& iterate,
                                     const PassPlan& plan, const PassStatistics& statistics,
                                     const ResidualSettings* previous_settings) {
  ResidualTestResults results;
  for (const Unit& unit : iterate.units) results.outputs.emplace_back(unit.drift.output_count());
  const auto pair_count = static_cast<double>((sample.time_steps().col(1).array() > 0).count());
  results.has_too_few_step_pairs =
      pair_count <
      std::max(kThresholds.min_pair_count,
               kThresholds.min_pair_fraction * static_cast<double>(sample.states().rows()));
  if (plan.dataset.chunk_count() == 0) return results;
  const TestAccumulator accumulator{sample, iterate, plan};
  const TestSums sums = accumulator.SumSampledChunks();
  const std::vector<TestResult> inertia = TestInertia(iterate, plan);

  results.noise_correlation = ComputeShrunkCorrelation(sums.covariance);
  for (std::size_t u = 0; u < iterate.units.size(); ++u) {
    for (std::size_t k = 0; k < results.outputs[u].size(); ++k) {
      const int coordinate = iterate.units[u].sites.front().outputs[k];
      std::optional<double> previous_inflation;
      if (previous_settings) previous_inflation = previous_settings->variance_inflation[coordinate];
      OutputTestResults& output = results.outputs[u][k];
      const OutputTests tests(iterate.units[u], k, sums, statistics.units[u].moments[k]);
      output = tests.Run(previous_inflation,
                         iterate.estimator_state.settings.measurement_variance[coordinate] > 0);
      if (inertia[coordinate].IsSignificant()) output.lag_dependence = inertia[coordinate];
      results.has_break_at_append |=
          output.structural_break &&
          output.structural_break->segments == StructuralBreak::Segments::kBeforeAndAfterAppend;
    }
  }
  const OmittedVariableTest& omitted = accumulator.omitted_variables;
  results.missing_inputs = omitted.FindMissingInputs(sums.omitted_scores, statistics);
  results.misses_many_weak_inputs =
      omitted.TestJointly(sums.omitted_scores, statistics).IsSignificant();
  return results;
}

}  // namespace driftfield
