#include "core/estimation/diffusion_matrix/matrix_regression.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/basis/field_compiler.h"
#include "core/model/diffusion_matrix.h"
#include "core/numerics/products.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

constexpr int kMatrixPartitionDepth = 9;
constexpr int kCorrelationTestDepth = 5;
constexpr Index kMatrixCellRowsPerCoordinate = 24;

// The noises in the metric of D at the midpoints. In the metric at the start, noise along a curve
// would appear to cross it.
struct WhitenedNoise {
  Matrix values;
  double log_likelihood = 0;
};

WhitenedNoise WhitenNoise(const DiffusionMatrix& matrix, const NoiseSample& sample) {
  constexpr Index kBlockRows = 1024;
  const Index m = sample.noises.cols();
  WhitenedNoise whitened{Matrix(sample.size(), m)};
  for (Index first = 0; first < sample.size(); first += kBlockRows) {
    const Index count = std::min(kBlockRows, sample.size() - first);
    const auto features = sample.midpoint_features.middleRows(first, count);
    const Matrix log_scales = EvaluateLogScales(matrix, features);
    whitened.values.middleRows(first, count) = MultiplyAtPoints(
        EvaluateMatrixPower(matrix, features, -0.5),
        sample.noises.middleRows(first, count).array() * (log_scales.array() / -2).exp());
    const Matrix entries = EvaluateField(matrix.logarithm, features);
    whitened.log_likelihood -= log_scales.sum() / 2;
    for (Index i = 0; i < m; ++i)
      whitened.log_likelihood -= entries.col(GetTriangleIndex(i, i)).sum() / 2;
  }
  whitened.log_likelihood -= whitened.values.squaredNorm() / 2;
  return whitened;
}

class MatrixRegression {
 public:
  MatrixRegression(const IterationContext& context, const SdeIterate& iterate,
                   const NoiseSample& sample)
      : context_(context),
        unit_state_(iterate.estimator_state.units.front()),
        sample_(sample),
        size_(sample.noises.cols()),
        prior_(iterate.units.front().input_map, Prior::Role::kLogDiffusion),
        cells_(GroupRowsByCell(sample.start_features, kMatrixCellRowsPerCoordinate * size_,
                               kMatrixPartitionDepth)) {
    centres_.resize(std::ssize(cells_), sample.start_features.cols());
    for (Index cell = 0; cell < centres_.rows(); ++cell)
      centres_.row(cell) = sample.start_features(cells_[cell], Eigen::all).colwise().mean();
  }

  // One scoring step. Returns the effective number of parameters.
  double Iterate(SearchMode search_mode, DiffusionMatrixFit& fit) const {
    const std::vector<BinnedSamples> samples = BuildSamples(fit.matrix);
    const std::vector<RegressionState>& previous =
        context_.previous.units.front().log_diffusion_matrix;
    std::vector<Expansion> entries(samples.size());
    Vector parameter_counts(samples.size());
    fit.states.resize(samples.size());
    tbb::parallel_for(Index{0}, std::ssize(samples), [&](Index k) {
      RegressionState& state = fit.states[k];
      state.samples = Rebin(
          ConcatenateSamples(previous.empty() ? BinnedSamples{} : previous[k].samples, samples[k]),
          [&](const Matrix& features) -> Vector {
            return EvaluateField(fit.matrix.logarithm, features).col(k);
          },
          kMatrixPartitionDepth);
      BinnedSamples centred = state.samples;
      const double mean = centred.weights.dot(centred.targets) / centred.weights.sum();
      centred.targets.array() -= mean;
      const RegressionResult regression =
          FitSparseRegression(centred, prior_, state.candidates, search_mode, context_.checkpoint);
      state.candidates = regression.candidates;
      entries[k] = regression.mean;
      entries[k].coefficients[0] += mean;
      parameter_counts[k] = regression.effective_parameter_count;
    });
    fit.matrix.logarithm = CompileField(entries, unit_state_.feature_min, unit_state_.feature_max);
    return parameter_counts.sum();
  }

 private:
  // In a cell where the whitened noise has the covariance Z, the target is log(R Z R), with R =
  // exp(A / 2) at its centre. For n degrees of freedom, an entry of it has the variance 1 / n, or
  // 2 / n on the diagonal, where it also has the bias -(m + 1) / (2 n).
  std::vector<BinnedSamples> BuildSamples(const DiffusionMatrix& matrix) const {
    const Matrix whitened = WhitenNoise(matrix, sample_).values;
    const Matrix roots = EvaluateMatrixPower(matrix, centres_, 0.5);
    const double kurtosis =
        whitened.array().square().square().mean() / std::pow(whitened.array().square().mean(), 2);
    const double inflation = std::clamp((kurtosis - 1) / 2, 1.0, 4.0);
    const Index cell_count = centres_.rows();
    std::vector<BinnedSamples> samples(matrix.logarithm.output_count(),
                                       {centres_, Vector(cell_count), Vector(cell_count)});
    for (Index cell = 0; cell < cell_count; ++cell) {
      Matrix values = whitened(cells_[cell], Eigen::all);
      // A small cell's logarithm would be far from normal, so its target is linear in Z.
      const bool is_small = values.rows() < 6 * size_;
      // The mean is the difference between the drifts of Ito and Stratonovich.
      if (!is_small) values.rowwise() -= Eigen::RowVectorXd(values.colwise().mean());
      const auto count = static_cast<double>(values.rows() - (is_small ? 0 : 1));
      const double gain = is_small ? kLinearizationGain : 1;
      const Matrix identity = Matrix::Identity(size_, size_);
      const Matrix root = roots.row(cell).reshaped(size_, size_);
      const auto compute_logarithm = [&](const Matrix& covariance) {
        return ApplyToEigenvalues(Multiply(root, Multiply(covariance, root)),
                                  [](double value) { return std::log(std::max(value, 1e-7)); });
      };
      Matrix target = compute_logarithm(gain * ComputeGram(values) / count + (1 - gain) * identity);
      if (is_small) {
        target = (target - (1 - gain) * compute_logarithm(identity)) / gain;
      } else {
        target += identity * (static_cast<double>(size_ + 1) / (2 * count));
      }
      for (Index i = 0; i < size_; ++i) {
        for (Index j = 0; j <= i; ++j) {
          BinnedSamples& entry = samples[GetTriangleIndex(i, j)];
          entry.targets[cell] = target(i, j);
          entry.weights[cell] = count / (i == j ? 2 : 1) / inflation;
        }
      }
    }
    return samples;
  }

  static constexpr double kLinearizationGain = 1e-3;

  const IterationContext& context_;
  const UnitState& unit_state_;
  const NoiseSample& sample_;
  Index size_;
  Prior prior_;
  std::vector<std::vector<Index>> cells_;
  Matrix centres_;
};

DiffusionMatrix MakeInitialMatrix(Field log_scales, const NoiseSample& sample) {
  const Matrix scaled = sample.noises.array() *
                        EvaluateDiffusion(log_scales, sample.midpoint_features).array().rsqrt();
  return MakeDiffusionMatrix(std::move(log_scales),
                             ComputeGram(scaled) / static_cast<double>(sample.size()));
}

}  // namespace

// Fisher's z transform of a correlation over n rows has the variance 1 / (n - 3).
bool HasStateDependentCorrelation(const NoiseSample& sample) {
  constexpr Index kMinCellRowCount = 12;
  const Index m = sample.innovations.cols();
  std::vector<std::vector<Index>> cells =
      GroupRowsByCell(sample.start_features, 4 * kMinCellRowCount, kCorrelationTestDepth);
  std::erase_if(cells, [](const auto& rows) { return std::ssize(rows) < kMinCellRowCount; });
  if (cells.size() < 2) return false;
  Eigen::ArrayXXd sums = Eigen::ArrayXXd::Zero(m, m);
  Eigen::ArrayXXd squares = sums;
  double total_weight = 0;
  for (const std::vector<Index>& rows : cells) {
    const Eigen::ArrayXXd z_values =
        ComputeShrunkCorrelation(ComputeGram(Matrix(sample.innovations(rows, Eigen::all))))
            .unaryExpr([](double value) { return value < 1 ? std::atanh(value) : 0; });
    const auto weight = static_cast<double>(rows.size() - 3);
    sums += weight * z_values;
    squares += weight * z_values.square();
    total_weight += weight;
  }
  const double chi_square = (squares - sums.square() / total_weight).maxCoeff();
  const auto degrees_of_freedom = static_cast<double>(cells.size() - 1);
  return chi_square - degrees_of_freedom >
             std::pow(kThresholds.correlation_min_variation, 2) * total_weight &&
         TestChiSquare(chi_square, degrees_of_freedom, kThresholds.correlation_chi_square,
                       total_weight)
             .IsSignificant();
}

std::optional<DiffusionMatrixFit> FitDiffusionMatrix(const IterationContext& context,
                                                     const SdeIterate& iterate,
                                                     const NoiseSample& sample) {
  constexpr double kNatsPerParameter = 3;
  const Field& log_diffusion = iterate.units.front().log_diffusion;
  std::vector<Field> scale_candidates = {log_diffusion};
  double scale_parameter_count = 0;
  for (const RegressionState& state : iterate.estimator_state.units.front().log_diffusion) {
    for (const ActiveTerm& active_term : state.candidates.models.front()) {
      const Term& term = state.candidates.terms[active_term.term];
      scale_parameter_count += IsConstant(term) ? 0 : static_cast<double>(term.column_count());
    }
  }
  if (scale_parameter_count > 0) {
    scale_candidates.push_back(
        MakeConstantField(sample.noises.array().square().colwise().mean().log().transpose()));
  }
  const MatrixRegression regression(context, iterate, sample);
  double best_score =
      WhitenNoise(MakeInitialMatrix(log_diffusion, sample), sample).log_likelihood +
      std::pow(kThresholds.correlation_min_variation, 2) / 2 * static_cast<double>(sample.size());
  std::optional<DiffusionMatrixFit> best;
  for (Field& log_scales : scale_candidates) {
    // The baseline has the fitted scales too, so the constant ones gain what those cost.
    const double saved_count = &log_scales == &scale_candidates.front() ? 0 : scale_parameter_count;
    DiffusionMatrixFit fit{MakeInitialMatrix(std::move(log_scales), sample)};
    double parameter_count = 0;
    for (const SearchMode mode : {SearchMode::kPolynomial, SearchMode::kPolynomial,
                                  SearchMode::kSearch, SearchMode::kRefit})
      parameter_count = regression.Iterate(mode, fit);
    const double score = WhitenNoise(fit.matrix, sample).log_likelihood -
                         kNatsPerParameter * (parameter_count - saved_count);
    if (!(score > best_score)) continue;
    best_score = score;
    best = std::move(fit);
  }
  return best;
}

DiffusionMatrixFit ExtendDiffusionMatrix(const IterationContext& context, const SdeIterate& iterate,
                                         const DiffusionMatrix& matrix, const NoiseSample& sample) {
  DiffusionMatrixFit fit{matrix, context.previous.units.front().log_diffusion_matrix};
  if (sample.size() == 0) return fit;
  const EstimatorState& state = iterate.estimator_state;
  const MatrixRegression regression(context, iterate, sample);
  if (state.searched_step_count == state.step_count) regression.Iterate(SearchMode::kSearch, fit);
  regression.Iterate(SearchMode::kRefit, fit);
  return fit;
}

}  // namespace driftfield
