#include "core/diagnostics/linearity_test.h"

#include <tbb/blocked_range.h>
#include <tbb/parallel_reduce.h>

#include <algorithm>
#include <cmath>

#include "core/numerics/linear_algebra.h"
#include "core/numerics/order_statistics.h"
#include "core/numerics/products.h"
#include "core/residuals/pass_statistics.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

constexpr Index kScreeningChunkCount = 4;
constexpr double kScreeningMargin = 1.3;
constexpr double kMaxDispersion = 1.15;
constexpr Index kProbeBlockRows = 256;    // The probes of this many rows stay in the cache.
constexpr Index kMaxCubicDimension = 16;  // Above it, the d^2 mixed cubics would dominate the cost.
constexpr Index kAxisProbeCount = 5;
constexpr Index kSelfBinCount = 32;
constexpr double kSelfBinsPerDeviation = 5;

// The sum of compute(i) for i < count, in an order that does not depend on the thread count.
template <class Compute>
Matrix SumMatrices(Index count, const Compute& compute) {
  const auto add = [](const Matrix& a, const Matrix& b) -> Matrix {
    return a.size() > 0 ? a + b : b;
  };
  return tbb::parallel_deterministic_reduce(
      tbb::blocked_range<Index>(0, count), Matrix(),
      [&](const tbb::blocked_range<Index>& range, const Matrix& sum) {
        return add(sum, compute(range.begin()));
      },
      add);
}

// Regresses the increments on (1, z), where z is the standardized state, and then tests whether the
// residuals or their squares correlate with nonlinear functions of z, the "probes".
class LinearityTest {
 public:
  LinearityTest(const DatasetSample& sample, const Progress& progress)
      : dataset_(sample.dataset()),
        progress_(progress),
        d_(dataset_.system().dimension()),
        means_(sample.states().colwise().mean()),
        inverse_scales_(
            (sample.states().rowwise() - means_).cwiseAbs2().colwise().mean().array().rsqrt()) {
    Vector time_steps = sample.time_steps().col(0);
    median_time_step_ = SelectMedian(AsSpan(time_steps));
  }

  // Each chi-square is divided by `margin`.
  bool Passes(const std::vector<Index>& chunk_indices, double margin) {
    const Matrix gram = SumMatrices(std::ssize(chunk_indices), [&](Index i) {
      return ComputeGram(ReadSteps(chunk_indices[i]));
    });
    const std::optional<Matrix> root = ComputeInverseCholesky(gram.topLeftCorner(1 + d_, 1 + d_));
    if (!root) return false;
    slopes_ = root->transpose() * (*root * gram.topRightCorner(1 + d_, d_));
    whitener_ = std::sqrt(gram(0, 0)) * root->bottomRows(d_).transpose();
    // A record of T relaxation times overfits a slope on each coordinate by about 1 / T.
    const double relaxation_count = gram.diagonal().tail(d_).mean() / 2;
    dispersion_ = margin * std::min(1 + static_cast<double>(d_) / relaxation_count, kMaxDispersion);
    // Correlated noises make the coordinates' chi-squares vary together.
    correlation_factor_ =
        ComputeShrunkCorrelation(gram.bottomRightCorner(d_, d_)).norm() / std::sqrt(d_);
    const Matrix sums = SumMatrices(std::ssize(chunk_indices), [&](Index i) {
      const Matrix steps = ReadSteps(chunk_indices[i]);
      Matrix total = SumProducts(steps.topRows(std::min(kProbeBlockRows, steps.rows())));
      for (Index first = kProbeBlockRows; first < steps.rows(); first += kProbeBlockRows)
        total +=
            SumProducts(steps.middleRows(first, std::min(kProbeBlockRows, steps.rows() - first)));
      return total;
    });
    return sums.allFinite() && !HasSignificantScore(sums, *root);
  }

 private:
  // The rows (1, z, increment / time step), each times the root of its weight.
  Matrix ReadSteps(Index chunk_index) const {
    if (progress_) progress_("testing for nonlinearity", 0);
    const auto chunk = dataset_.chunk(chunk_index);
    const Index n = std::min(chunk->owned_row_count, chunk->states.rows() - 1);
    const Eigen::ArrayXd ratios = chunk->steps.head(n) / median_time_step_;
    const Vector roots =
        (ratios > kThresholds.linearity_max_time_step_ratio).select(0, ratios.sqrt());
    const Vector inverse_roots = (roots.array() > 0).select(roots.cwiseInverse(), 0);
    Matrix steps(n, 1 + 2 * d_);
    steps.col(0) = roots;
    for (Index j = 0; j < d_; ++j) {
      const auto values = chunk->states.col(j).array();
      steps.col(1 + j) = (values.head(n) - means_[j]) * inverse_scales_[j] * roots.array();
      steps.col(1 + d_ + j) =
          (values.segment(1, n) - values.head(n)) * inverse_scales_[j] * inverse_roots.array();
    }
    return steps;
  }

  // The sizes of the groups of probes, in the order of ComputeProbes.
  std::vector<Index> GetProbeGroupSizes() const {
    std::vector<Index> sizes(kAxisProbeCount, d_);
    sizes.push_back(d_ * (d_ + 1) / 2);
    if (d_ <= kMaxCubicDimension) sizes.push_back(d_ * (d_ - 1));
    return sizes;
  }

  // Functions of each coordinate, and then products of the principal coordinates u, which show a
  // nonlinearity in the difference of two nearly equal coordinates.
  Matrix ComputeProbes(const Eigen::ArrayXXd& z, const Eigen::ArrayXXd& u) const {
    Index count = 0;
    for (const Index size : GetProbeGroupSizes()) count += size;
    Matrix probes(z.rows(), count);
    probes.leftCols(kAxisProbeCount * d_) << z.square(), z.abs(), z.cube(), z.max(-1).min(1),
        z.max(-0.25).min(0.25);
    Index column = kAxisProbeCount * d_;
    for (Index i = 0; i < d_; ++i) {
      for (Index j = i; j < d_; ++j) probes.col(column++) = u.col(i) * u.col(j);
    }
    for (Index i = 0; i < d_ && column < count; ++i) {
      for (Index j = 0; j < d_; ++j) {
        if (j != i) probes.col(column++) = u.col(i) * (u.col(j).square() - 1);
      }
    }
    return probes;
  }

  // Three blocks of rows, with 2 d + 2 columns.
  // - For each probe: its products with (1, z) and with the residuals, and its sum of squares.
  // - For each of 1, z and z^2, unweighted: its products with 1 and the squared residuals, and its
  //   sum of squares. The row of 1 also has the residuals' fourth powers.
  // - For each bin of a coordinate's own value: the sums of its weights and of its residuals.
  Matrix SumProducts(MatrixView steps) const {
    const Index n = steps.rows();
    const Eigen::ArrayXd roots = steps.col(0);
    const Eigen::ArrayXd inverse_roots = (roots > 0).select(roots.inverse(), 0);
    const Eigen::ArrayXXd z = steps.middleCols(1, d_).array().colwise() * inverse_roots;
    Matrix probes = ComputeProbes(
        z, Multiply(steps.leftCols(1 + d_), whitener_).array().colwise() * inverse_roots);
    probes.array().colwise() *= roots;
    Matrix factors = steps;
    auto residuals = factors.rightCols(d_);
    residuals -= Multiply(steps.leftCols(1 + d_), slopes_);

    Matrix sums = Matrix::Zero(probes.cols() + 1 + 2 * d_ + kSelfBinCount, 2 * d_ + 2);
    sums.topRows(probes.cols()) << MultiplyTransposed(probes, factors),
        probes.colwise().squaredNorm().transpose();

    Matrix variance_probes(n, 1 + 2 * d_);
    variance_probes << roots.sign(), z, z.square();
    const Matrix squares = residuals.cwiseAbs2();
    auto variance_sums = sums.middleRows(probes.cols(), 1 + 2 * d_);
    variance_sums.leftCols(1 + d_) << variance_probes.colwise().sum().transpose(),
        MultiplyTransposed(variance_probes, squares);
    variance_sums.row(0).segment(1 + d_, d_) = squares.colwise().squaredNorm();
    variance_sums.rightCols(1) = variance_probes.colwise().squaredNorm().transpose();

    auto bin_sums = sums.bottomRows(kSelfBinCount);
    for (Index j = 0; j < d_; ++j) {
      for (Index row = 0; row < n; ++row) {
        const double position = kSelfBinsPerDeviation * z(row, j) + kSelfBinCount / 2.0;
        const auto bin =
            static_cast<Index>(position > 0 ? std::min(position, kSelfBinCount - 1.0) : 0);
        bin_sums(bin, j) += roots[row] * roots[row];
        bin_sums(bin, d_ + j) += roots[row] * residuals(row, j);
      }
    }
    return sums;
  }

  bool IsSumSignificant(double chi_square, Index degrees_of_freedom) const {
    ChiSquareThreshold threshold = kThresholds.linearity_joint_chi_square;
    threshold.z_score *= correlation_factor_;
    return TestChiSquare(chi_square / dispersion_, static_cast<double>(degrees_of_freedom),
                         threshold, 0)
        .IsSignificant();
  }

  bool IsMaxSignificant(const Eigen::ArrayXXd& chi_squares) const {
    return TestMaxChiSquare(chi_squares.maxCoeff() / dispersion_,
                            static_cast<double>(chi_squares.size()),
                            kThresholds.linearity_chi_square, 0)
        .IsSignificant();
  }

  // `root` is the inverse Cholesky factor of the Gram matrix of (1, z).
  bool HasSignificantScore(const Matrix& sums, const Matrix& root) const {
    const Index probe_count = sums.rows() - 1 - 2 * d_ - kSelfBinCount;
    const auto variance_sums = sums.middleRows(probe_count, 1 + 2 * d_);
    const double step_count = variance_sums(0, 0);
    const Eigen::RowVectorXd mean_squares = variance_sums.row(0).segment(1, d_) / step_count;
    const Eigen::RowVectorXd variances =
        mean_squares * step_count / (step_count - static_cast<double>(1 + d_));
    if (!(variances.array() > 0).all() || !variances.allFinite()) return true;

    const auto probe_sums = sums.topRows(probe_count);
    const Vector unexplained =
        (probe_sums.rightCols(1) -
         Multiply(probe_sums.leftCols(1 + d_), root.transpose()).rowwise().squaredNorm())
            .cwiseMax(1e-9 * probe_sums.rightCols(1) + Vector::Constant(probe_count, 1e-100));
    const Eigen::ArrayXXd chi_squares =
        probe_sums.middleCols(1 + d_, d_).array().square() / (unexplained * variances).array();
    if (IsMaxSignificant(chi_squares)) return true;
    Index first = 0;
    for (const Index size : GetProbeGroupSizes()) {
      if (IsSumSignificant(chi_squares.middleRows(first, size).sum(), size * d_)) return true;
      first += size;
    }

    const auto bin_sums = sums.bottomRows(kSelfBinCount).array();
    for (Index j = 0; j < d_; ++j) {
      const double sum = (bin_sums.col(d_ + j).square() / (bin_sums.col(j) + 1e-100)).sum();
      if (IsSumSignificant(sum / variances[j], kSelfBinCount)) return true;
    }

    const auto rows = variance_sums.bottomRows(2 * d_);
    const Eigen::RowVectorXd square_variances =
        variance_sums.row(0).segment(1 + d_, d_) / step_count - mean_squares.cwiseAbs2();
    const Vector centred_norms = rows.rightCols(1) - rows.col(0).cwiseAbs2() / step_count;
    return IsMaxSignificant((rows.middleCols(1, d_) - rows.col(0) * mean_squares).array().square() /
                            ((centred_norms * square_variances).array() + 1e-300));
  }

  const Dataset& dataset_;
  const Progress& progress_;
  Index d_;
  Eigen::RowVectorXd means_;
  Eigen::RowVectorXd inverse_scales_;
  double median_time_step_;
  double dispersion_ = 1;
  double correlation_factor_ = 1;
  Matrix slopes_;    // (1 + d) x d: the increments' regression on (1, z).
  Matrix whitener_;  // (1 + d) x d: maps (1, z) to u, whose covariance is I.
};

}  // namespace

bool IsConsistentWithLinearModel(const DatasetSample& sample, const Progress& progress) {
  const Dataset& dataset = sample.dataset();
  const System& system = dataset.system();
  if (!system.structure.empty() || sample.states().rows() == 0 ||
      sample.states().cols() != system.dimension() ||
      std::ranges::any_of(system.coordinates, [](const Coordinate& c) { return c.period > 0; }))
    return false;
  LinearityTest test(sample, progress);
  // Most nonlinear systems are rejected on a few chunks, at little cost.
  return (dataset.chunk_count() <= 4 * kScreeningChunkCount ||
          test.Passes(SampleChunkIndices(dataset, kScreeningChunkCount), kScreeningMargin)) &&
         test.Passes(SampleChunkIndices(dataset, dataset.chunk_count()), 1);
}

}  // namespace driftfield
