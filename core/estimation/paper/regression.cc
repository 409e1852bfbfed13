#include "core/estimation/paper/regression.h"

#include <tbb/parallel_for.h>

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "core/numerics/gaussian.h"
#include "core/numerics/products.h"
#include "core/numerics/sampling.h"

namespace driftfield::paper {
namespace {

constexpr Index kBlockRows = 504;  // Not a power of two, whose columns would collide in the cache.
constexpr Index kMarkovRows = 1000;
constexpr Index kCholeskyPanel = 48;
constexpr Index kProbeRows = 1000;

// The held-out error is itself noisy, so its minimum over many settings tends to overfit. This
// multiple of the variance favors the more stable of two fits with similar errors.
constexpr double kVariancePenalty = 3;

template <class Work>
void ForEachFold(const Work& work) {
  tbb::parallel_for(0, kFolds, work);
}

Matrix ComputeKernelMatrix(const Matrix& points, const Matrix& centres, double bandwidth) {
  Matrix kernel(points.rows(), centres.rows());
  ComputeGaussianKernels(points, centres, bandwidth, kernel);
  return kernel;
}

// The lower Cholesky factor, in place. Eigen factors the panels, and the vector products, which are
// several times quicker than its own, do the bulk of the work.
bool FactorCholesky(Matrix& matrix) {
  const Index n = matrix.rows();
  for (Index done = 0; done < n; done += kCholeskyPanel) {
    const Index width = std::min(kCholeskyPanel, n - done);
    auto panel = matrix.block(done, done, n - done, width);
    panel -= Multiply(matrix.bottomLeftCorner(n - done, done),
                      matrix.block(done, 0, width, done).transpose());
    const Eigen::LLT<Matrix> corner(panel.topRows(width));
    if (corner.info() != Eigen::Success) return false;
    panel.topRows(width) = corner.matrixL();
    corner.matrixU().solveInPlace<Eigen::OnTheRight>(panel.bottomRows(n - done - width));
  }
  return true;
}

}  // namespace

Problem::Problem(const Samples& all, const Matrix& validation_targets,
                 std::optional<double> smoothing_bandwidth, Checkpoint check)
    : samples(all), checkpoint(std::move(check)) {
  const Vector weights = samples.weights / samples.weights.sum();
  Field smoother{.coefficients = Matrix(0, samples.targets.cols())};
  if (smoothing_bandwidth) {
    std::vector<int> features(samples.features.cols());
    std::iota(features.begin(), features.end(), 0);
    smoother.kernel_sums = {{features, samples.features, *smoothing_bandwidth,
                             weights.asDiagonal() * samples.targets, weights}};
  }
  ForEachFold([&](int fold) {
    std::vector<Index> members;
    for (Index i = 0; i < samples.size(); ++i) {
      if (samples.folds[i] == fold) members.push_back(i);
    }
    for (auto first = members.begin(); first != members.end();) {
      checkpoint();
      const auto last = first + std::min(kBlockRows, members.end() - first);
      const std::vector<Index> rows(std::exchange(first, last), last);
      Block block{samples.features(rows, Eigen::all), validation_targets(rows, Eigen::all),
                  samples.targets(rows, Eigen::all), weights(rows)};
      if (smoothing_bandwidth) smoother.Evaluate(block.features, block.smoothed);
      folds[fold].push_back(std::move(block));
    }
  });
}

Matrix Problem::Subsample(Index count) const {
  Matrix rows(std::min(count, samples.size()), samples.features.cols());
  for (Index i = 0; i < rows.rows(); ++i) {
    rows.row(i) = samples.features.row(ComputeStratifiedIndex(i, rows.rows(), samples.size()));
  }
  return rows;
}

Regression::Regression(const Problem& problem, const Settings& settings) : problem_(problem) {
  ComputeKernelRows(problem.Subsample(settings.centres), settings.kernel_bandwidth);
  SampleProbeRows();
  const Index markov_count = std::max<Index>(kMarkovRows, settings.centres);
  const Matrix markov_rows = problem.Subsample(settings.markov_bandwidth > 0 ? markov_count : 0);
  std::array<Sums, kFolds> sums;
  ForEachFold(
      [&](int fold) { sums[fold] = SumFold(fold, markov_rows, settings.markov_bandwidth); });
  tbb::parallel_for(0, kFolds + 1, [&](int fold) { equations_[fold] = CombineFolds(sums, fold); });
}

// k(x, c) = g(x, c) / (l(x) r(c)), where r(c) is the mean of g(c, .) over the samples, and l(x)
// the sum of g(x, c) / r(c) over the centres.
void Regression::ComputeKernelRows(const Matrix& centres, double bandwidth) {
  Matrix density = Matrix::Zero(centres.rows(), kFolds);
  ForEachFold([&](int fold) {
    for (const Problem::Block& block : problem_.folds[fold]) {
      problem_.checkpoint();
      kernels_[fold].push_back(ComputeKernelMatrix(block.features, centres, bandwidth));
      density.col(fold) += MultiplyTransposed(kernels_[fold].back(), block.weights);
    }
  });
  basis_ = {.subset = std::vector<int>(centres.cols()),
            .centres = centres,
            .eps = bandwidth,
            .normaliser = density.rowwise().sum().cwiseInverse()};
  std::iota(basis_.subset.begin(), basis_.subset.end(), 0);

  ForEachFold([&](int fold) {
    for (std::size_t b = 0; b < kernels_[fold].size(); ++b) {
      Matrix& kernel = kernels_[fold][b];
      Vector totals = Multiply(kernel, basis_.normaliser);
      for (Index i = 0; i < totals.size(); ++i) {
        if (totals[i] > 0) continue;
        // Every value underflowed: the limit is the nearest centre alone.
        Index nearest = 0;
        const auto point = problem_.folds[fold][b].features.row(i);
        (centres.rowwise() - point).rowwise().squaredNorm().minCoeff(&nearest);
        kernel(i, nearest) = 1;
        totals[i] = basis_.normaliser[nearest];
      }
      totals = totals.cwiseInverse();
      for (Index j = 0; j < kernel.cols(); ++j) {
        kernel.col(j).array() *= basis_.normaliser[j] * totals.array();
      }
    }
  });
}

void Regression::SampleProbeRows() {
  const Index stride = problem_.samples.size() / kProbeRows + 1;
  probes_.resize(problem_.samples.size() / stride + 1, basis_.centres.rows());
  probes_.setZero();
  Index seen = 0;
  double weight = 0;
  for (int fold = 0; fold < kFolds; ++fold) {
    for (std::size_t b = 0; b < kernels_[fold].size(); ++b) {
      const Vector& weights = problem_.folds[fold][b].weights;
      for (Index i = 0; i < weights.size(); ++i, ++seen) {
        if (seen % stride != 0) continue;
        probes_.row(seen / stride) = std::sqrt(weights[i]) * kernels_[fold][b].row(i);
        weight += weights[i];
      }
    }
  }
  probes_ /= std::sqrt(weight);
}

Regression::Sums Regression::SumFold(int fold, const Matrix& markov_rows,
                                     double markov_bandwidth) const {
  const Index centres = basis_.centres.rows();
  const Index rows = markov_rows.rows() > 0 ? markov_rows.rows() : centres;
  Sums sums{Matrix::Zero(rows, centres), Matrix::Zero(rows, problem_.samples.targets.cols()),
            Vector::Zero(markov_rows.rows())};
  for (std::size_t b = 0; b < kernels_[fold].size(); ++b) {
    problem_.checkpoint();
    const Problem::Block& block = problem_.folds[fold][b];
    const Matrix& kernel = kernels_[fold][b];
    if (markov_rows.rows() == 0) {
      const Vector root = block.weights.cwiseSqrt();
      sums.left += ComputeGram(root.asDiagonal() * kernel);
      sums.right += MultiplyTransposed(kernel, block.weights.asDiagonal() * block.smoothed);
    } else {
      Matrix markov = ComputeKernelMatrix(markov_rows, block.features, markov_bandwidth);
      markov = markov * block.weights.asDiagonal();
      sums.left += Multiply(markov, kernel);
      sums.right += Multiply(markov, block.smoothed);
      sums.mass += Multiply(markov, Vector::Ones(markov.cols()));
    }
  }
  return sums;
}

Regression::Equations Regression::CombineFolds(const std::array<Sums, kFolds>& sums, int held_out) {
  Sums total = sums[held_out == 0 ? 1 : 0];
  for (int fold = held_out == 0 ? 2 : 1; fold < kFolds; ++fold) {
    if (fold == held_out) continue;
    total.left += sums[fold].left;
    total.right += sums[fold].right;
    total.mass += sums[fold].mass;
  }
  if (total.mass.size() == 0) return {std::move(total.left), std::move(total.right)};
  const double root = std::sqrt(static_cast<double>(total.mass.size()));
  const Vector scale = (total.mass.array() > 0).select((root * total.mass).cwiseInverse(), 0);
  const Matrix left = scale.asDiagonal() * total.left;
  return {ComputeGram(left), MultiplyTransposed(left, scale.asDiagonal() * total.right)};
}

std::optional<Matrix> Regression::SolveCoefficients(int held_out, double ridge) const {
  problem_.checkpoint();
  Matrix factor = equations_[held_out].gram;
  factor.diagonal().array() += ridge / static_cast<double>(factor.rows());
  if (!FactorCholesky(factor)) return std::nullopt;
  Matrix solution = equations_[held_out].moments;
  factor.triangularView<Eigen::Lower>().solveInPlace(solution);
  factor.transpose().triangularView<Eigen::Upper>().solveInPlace(solution);
  if (!solution.allFinite()) return std::nullopt;
  return solution;
}

Vector Regression::ComputeLosses(const std::vector<double>& ridges) const {
  const Index outputs = problem_.samples.targets.cols();
  const Index count = std::ssize(ridges);
  Matrix errors = Matrix::Zero(count * outputs, kFolds);
  std::array<Matrix, kFolds> all_solutions;
  ForEachFold([&](int fold) {
    Matrix& solutions = all_solutions[fold];
    solutions.setZero(basis_.centres.rows(), count * outputs);
    for (Index r = 0; r < count; ++r) {
      if (const auto solution = SolveCoefficients(fold, ridges[r])) {
        solutions.middleCols(r * outputs, outputs) = *solution;
      } else {
        errors(r * outputs, fold) = std::numeric_limits<double>::infinity();
      }
    }
    // From the rows of K, since a' K' K a would lose all its digits under a wide kernel.
    for (std::size_t b = 0; b < kernels_[fold].size(); ++b) {
      const Problem::Block& block = problem_.folds[fold][b];
      const Matrix predicted = Multiply(kernels_[fold][b], solutions);
      for (Index j = 0; j < predicted.cols(); ++j) {
        errors(j, fold) += (predicted.col(j) - block.validation_targets.col(j % outputs))
                               .cwiseAbs2()
                               .dot(block.weights);
      }
    }
  });
  errors.col(0) += kVariancePenalty * ComputeVariances(all_solutions);
  Vector losses = Vector::Zero(count);
  for (Index j = 0; j < errors.rows(); ++j) {
    losses[j / outputs] += std::log(errors.row(j).sum() + std::numeric_limits<double>::min());
  }
  return losses;
}

std::optional<KernelSum> Regression::Solve(double ridge) const {
  const auto solution = SolveCoefficients(kFolds, ridge);
  if (!solution) return std::nullopt;
  KernelSum sum = basis_;
  sum.weights = sum.normaliser.asDiagonal() * *solution;
  return sum;
}

Vector Regression::ComputeVariances(double ridge) const {
  const Matrix none = Matrix::Zero(basis_.centres.rows(), problem_.samples.targets.cols());
  std::array<Matrix, kFolds> solutions;
  ForEachFold([&](int fold) { solutions[fold] = SolveCoefficients(fold, ridge).value_or(none); });
  return ComputeVariances(solutions);
}

Vector Regression::ComputeVariances(const std::array<Matrix, kFolds>& solutions) const {
  Matrix mean = Matrix::Zero(solutions[0].rows(), solutions[0].cols());
  for (const Matrix& solution : solutions) mean += solution / kFolds;
  Vector squares = Vector::Zero(mean.cols());
  for (const Matrix& solution : solutions) {
    squares += Multiply(probes_, solution - mean).colwise().squaredNorm();
  }
  return squares * (kFolds - 1.0) / kFolds;
}

}  // namespace driftfield::paper
