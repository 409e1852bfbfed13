#include "core/estimation/diffusion_matrix/joint_drift.h"

#include <tbb/blocked_range.h>
#include <tbb/parallel_reduce.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/basis/field_compiler.h"
#include "core/estimation/diffusion_matrix/noise_sample.h"
#include "core/estimation/marginalization.h"
#include "core/model/diffusion_matrix.h"
#include "core/numerics/linear_algebra.h"
#include "core/numerics/products.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

constexpr int kMaxJointPasses = 4;
constexpr int kJointPartitionDepth = 11;
constexpr std::size_t kJointShardCount = 8;

// Sums over the steps in each bin, of 1, the features, the precision P and P x the residual.
struct JointSums {
  Rows bins;
  // Of |S P residual|^2 over the time step, and of its expected value. Their ratio is the factor by
  // which P overstates the precision in its most precise directions.
  double squared_scores = 0;
  double expected_squared_scores = 0;
};

void AddChunkToJointSums(const SdeIterate& iterate, const DiffusionMatrix& matrix,
                         const PassPlan& plan, const KdPartition& partition, const Chunk& chunk,
                         JointSums& sums) {
  const Residuals residuals = ComputeResiduals(iterate, plan.outlier_bounds, chunk);
  const Index m = residuals.weights.cols();
  const Matrix features =
      iterate.ComputeFeatures(0, iterate.units.front().sites, residuals.evaluation_points);
  const Matrix inverse_sds =
      (chunk.steps / 2).cwiseSqrt().asDiagonal() *
      EvaluateDiffusion(matrix.log_scales, features).array().rsqrt().matrix();
  Matrix precisions = EvaluateMatrixPower(matrix, features, -1);
  const Matrix scores =
      MultiplyAtPoints(precisions, residuals.drift_residuals.cwiseProduct(inverse_sds));
  Vector traces = Vector::Zero(features.rows());
  for (Index i = 0; i < m; ++i) traces += precisions.col(i * m + i);
  for (Index i = 0; i < m * m; ++i)
    precisions.col(i).array() *= inverse_sds.col(i / m).array() * inverse_sds.col(i % m).array();
  Rows values(features.rows(), sums.bins.cols());
  values << Vector::Ones(features.rows()), features, precisions, scores.cwiseProduct(inverse_sds);
  const std::vector<int> bins = partition.Locate(features);
  for (Index row = 0; row < residuals.row_count; ++row) {
    if (!(residuals.weights.row(row).minCoeff() > 0)) continue;
    sums.bins.row(bins[row]) += values.row(row);
    sums.squared_scores += scores.row(row).squaredNorm();
    sums.expected_squared_scores += traces[row];
  }
}

// The non-empty bins of `sums`, laid out as JointSums::bins, as samples of `drift` + residual.
JointSamples ExtractJointSamples(const Rows& sums, const Field& drift) {
  const Index m = drift.output_count();
  std::vector<Index> bins;
  for (Index bin = 0; bin < sums.rows(); ++bin) {
    if (sums(bin, 0) > 0) bins.push_back(bin);
  }
  const Matrix packed = sums(bins, Eigen::all);
  const Index feature_count = sums.cols() - 1 - m * m - m;
  JointSamples samples{
      packed.col(0).cwiseInverse().asDiagonal() * packed.middleCols(1, feature_count),
      packed.middleCols(1 + feature_count, m * m), packed.rightCols(m)};
  samples.weighted_targets +=
      MultiplyAtPoints(samples.precisions, EvaluateField(drift, samples.features));
  return samples;
}

// The inverse of ExtractJointSamples, into the cells of `partition`.
void AddJointSamples(const JointSamples& samples, const Field& drift, const KdPartition& partition,
                     double count_per_sample, Rows& sums) {
  if (samples.features.rows() == 0) return;
  Rows values(samples.features.rows(), sums.cols());
  values << Vector::Constant(values.rows(), count_per_sample), count_per_sample * samples.features,
      samples.precisions,
      samples.weighted_targets -
          MultiplyAtPoints(samples.precisions, EvaluateField(drift, samples.features));
  Index row = 0;
  for (const int bin : partition.Locate(samples.features)) sums.row(bin) += values.row(row++);
}

JointSamples AccumulateJointSamples(const IterationContext& context, const SdeIterate& iterate,
                                    const DiffusionMatrix& matrix, const KdPartition& partition) {
  const Unit& unit = iterate.units.front();
  const Index m = unit.drift.output_count();
  const std::vector<Index>& chunks = context.plan.chunk_indices;
  JointSums sums = tbb::parallel_deterministic_reduce(
      tbb::blocked_range<std::size_t>(0, chunks.size(), 8 + chunks.size() / kJointShardCount),
      JointSums{Rows::Zero(partition.size(), 1 + unit.input_map.feature_count() + m * m + m)},
      [&](const tbb::blocked_range<std::size_t>& range, JointSums part) {
        for (std::size_t i = range.begin(); i < range.end(); ++i) {
          context.checkpoint();
          AddChunkToJointSums(iterate, matrix, context.plan, partition,
                              *context.plan.dataset.chunk(chunks[i]), part);
        }
        return part;
      },
      [](const JointSums& left, const JointSums& right) {
        return JointSums{left.bins + right.bins, left.squared_scores + right.squared_scores,
                         left.expected_squared_scores + right.expected_squared_scores};
      });
  sums.bins.rightCols(m * m + m) /=
      std::max(sums.squared_scores / (sums.expected_squared_scores + 1e-300), 1.0) *
      iterate.estimator_state.settings.variance_inflation.maxCoeff();
  const JointSamples& previous = context.previous.units.front().joint_drift;
  AddJointSamples(previous, unit.drift, partition,
                  context.previous.step_count / static_cast<double>(previous.features.rows() + 1),
                  sums.bins);
  return ExtractJointSamples(sums.bins, unit.drift);
}

// Tests the chi-square of the mean residuals of up to 64 regions.
bool HasJointLackOfFit(const JointSamples& samples, const Field& drift) {
  const Index m = drift.output_count();
  const Matrix scores =
      samples.weighted_targets -
      MultiplyAtPoints(samples.precisions, EvaluateField(drift, samples.features));
  const auto regions = GroupRowsByCell(samples.features, /*min_row_count=*/8, /*max_depth=*/6);
  double chi_square = 0;
  for (const std::vector<Index>& rows : regions) {
    const Vector score = scores(rows, Eigen::all).colwise().sum();
    const Vector precision = samples.precisions(rows, Eigen::all).colwise().sum();
    const std::optional<Vector> mean = SolvePositiveDefinite(precision.reshaped(m, m), score);
    chi_square += mean ? mean->dot(score) : HUGE_VAL;
  }
  return !std::isfinite(chi_square) ||
         TestChiSquare(chi_square, static_cast<double>(m * std::ssize(regions)),
                       kThresholds.lack_of_fit_chi_square, 0)
             .IsSignificant();
}

class JointRegression {
 public:
  JointRegression(const Unit& unit, const std::vector<RegressionResult>& separate)
      : prior_(unit.input_map), results_(separate), equations_(separate.size()) {
    for (std::size_t i = 0; i < separate.size(); ++i) {
      std::vector<Term>& terms = equations_[i].terms;
      terms = prior_.MakeBaseTerms();
      AddMissingTerms(separate[i].candidates.terms, terms);
      AddMissingTerms(prior_.MakeWideSigmoidTerms(), terms);
      AddDivisors(terms);
      offsets_.push_back(offsets_.back() + CountColumns(terms));
    }
  }

  // Selects each output's terms in turn, with the others' coefficients integrated out.
  void Solve(const JointSamples& samples) {
    constexpr int kSweepCount = 2;
    const LinearSystem system = BuildSystem(samples);
    for (int sweep = 1; sweep <= kSweepCount; ++sweep) {
      for (Index i = 0; i < std::ssize(results_); ++i) {
        LinearSystem marginal =
            Marginalize(system, ListRange(offsets_[i], offsets_[i + 1]), ListOtherColumns(i));
        const Vector weights = samples.precisions.col(i * (std::ssize(results_) + 1));
        const BinnedSamples scales{samples.features,
                                   weights * (std::abs(marginal.gram(0, 0)) / weights.sum()),
                                   results_[i].mean.Evaluate(samples.features)};
        equations_[i].gram = std::move(marginal.gram);
        equations_[i].moments = std::move(marginal.moments);
        results_[i] = SelectAmongGivenTerms(scales, prior_, equations_[i], results_[i].candidates,
                                            /*computes_errors=*/true);
      }
    }
  }

  const std::vector<RegressionResult>& results() const { return results_; }
  const std::vector<GivenEquations>& equations() const { return equations_; }

 private:
  LinearSystem BuildSystem(const JointSamples& samples) const {
    const Index m = std::ssize(results_);
    LinearSystem system{Matrix(offsets_.back(), offsets_.back()), Vector(offsets_.back())};
    std::vector<Matrix> bases;
    for (Index i = 0; i < m; ++i) {
      const Matrix& basis =
          bases.emplace_back(EvaluateBasis(equations_[i].terms, samples.features));
      system.moments.segment(offsets_[i], basis.cols()) =
          MultiplyTransposed(basis, samples.weighted_targets.col(i));
      for (Index j = 0; j <= i; ++j) {
        const Matrix block = MultiplyTransposed(
            basis, Matrix(samples.precisions.col(i * m + j).asDiagonal() * bases[j]));
        system.gram.block(offsets_[i], offsets_[j], block.rows(), block.cols()) = block;
        system.gram.block(offsets_[j], offsets_[i], block.cols(), block.rows()) = block.transpose();
      }
    }
    return system;
  }

  // Those of the best model of each other output.
  NuisanceColumns ListOtherColumns(Index excluded) const {
    NuisanceColumns nuisance;
    for (Index i = 0; i < std::ssize(results_); ++i) {
      const CandidateModels& candidates = results_[i].candidates;
      for (const auto& [term, variance] : i == excluded ? ActiveSet{} : candidates.models.front()) {
        for (const Index column : FindColumns({candidates.terms[term]}, equations_[i].terms)) {
          nuisance.columns.push_back(offsets_[i] + column);
          nuisance.precisions.push_back(1 / variance);
        }
      }
    }
    return nuisance;
  }

  Prior prior_;
  std::vector<RegressionResult> results_;
  std::vector<GivenEquations> equations_;
  std::vector<Index> offsets_ = {0};
};

}  // namespace

void FitDriftJointly(const IterationContext& context, const DiffusionMatrix& matrix,
                     FitState& state) {
  Unit& unit = state.iterate.units.front();
  UnitState& unit_state = state.iterate.estimator_state.units.front();
  const KdPartition partition(unit_state.drift.front().samples.features, kJointPartitionDepth);
  const Field separate_drift = unit.drift;
  JointRegression regression(unit, state.drift.front());
  JointSamples& samples = unit_state.joint_drift;
  for (int pass = 0; pass < kMaxJointPasses; ++pass) {
    samples = AccumulateJointSamples(context, state.iterate, matrix, partition);
    if (samples.features.rows() == 0) return;
    regression.Solve(samples);
    std::vector<Expansion> means;
    for (const RegressionResult& result : regression.results()) means.push_back(result.mean);
    const Matrix before = EvaluateField(unit.drift, samples.features);
    unit.drift = CompileField(means, unit_state.feature_min, unit_state.feature_max);
    const Matrix change = EvaluateField(unit.drift, samples.features) - before;
    // The next change would be under a tenth of this one.
    if (change.cwiseProduct(MultiplyAtPoints(samples.precisions, change)).sum() <
        100 * kThresholds.convergence_chi_square)
      break;
  }
  if (HasJointLackOfFit(samples, unit.drift)) {
    unit.drift = separate_drift;
    return;
  }
  state.drift.front() = regression.results();
  state.joint_equations = regression.equations();
}

Matrix ComputeImpliedCorrelation(const JointSamples& samples) {
  const Index m = samples.weighted_targets.cols();
  const Vector precision = samples.precisions.colwise().sum();
  const std::optional<Matrix> root = ComputeInverseCholesky(precision.reshaped(m, m));
  return root ? ComputeShrunkCorrelation(ComputeGram(*root)) : Matrix::Identity(m, m);
}

}  // namespace driftfield
