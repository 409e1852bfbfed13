#include "core/regression/design_matrix.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "core/basis/term_list.h"
#include "core/errors.h"
#include "core/numerics/columns.h"
#include "core/numerics/products.h"
#include "core/regression/given_equations.h"

namespace driftfield {
namespace {

// Scores are differences of sums up to this size, and must remain accurate to a few decimals.
constexpr double kMaxChiSquare = 3e10;

constexpr double kUnweightedSignalDivisor = 30;

// Variances are tried at `scale` times the powers of 4 from this one down.
constexpr int kMaxVariancePower = 5;
constexpr int kMinVariancePower = -18;

double ComputePowerCost(double power, int collinearity_exponent) {
  return power < 0 ? -0.8 * power * M_LN2
                   : std::max(0.0, (power - collinearity_exponent) * M_LN2 - 1);
}

// For each feature, floor(log4(its variance inflation factor)) - 1, or 0. `weight_fractions` sum to
// 1.
std::vector<int> ComputeCollinearityExponents(const Matrix& features,
                                              const Vector& weight_fractions) {
  const Matrix centred = weight_fractions.cwiseSqrt().asDiagonal() *
                         (features.rowwise() - weight_fractions.transpose() * features);
  Matrix covariance = ComputeGram(centred);
  covariance.diagonal() = covariance.diagonal().array() * (1 + 1e-8) + 1e-200;
  std::vector<int> exponents(features.cols());
  if (const std::optional<Matrix> lower = ComputeCholesky(covariance)) {
    const Matrix root = InvertLowerTriangular(*lower);
    for (Index j = 0; j < root.cols(); ++j)
      exponents[j] = std::max(std::ilogb(root.col(j).squaredNorm() * covariance(j, j)) / 2 - 1, 0);
  }
  return exponents;
}

}  // namespace

Error MakeFactorizationError(const DesignMatrix& design, const ActiveSet& active_set) {
  return FailedPrecondition(
      "the Cholesky factorization of the posterior precision failed ({} terms, {} bins): the "
      "values or their weights overflow double precision; check the data for extreme values",
      active_set.size(), design.samples().size());
}

double ComputeVarianceCost(double variance, double scale, int collinearity_exponent) {
  return ComputePowerCost(std::log2(variance / scale) / 2, collinearity_exponent);
}

PriorVarianceOptimum OptimizePriorVariance(const GroupEvidence& evidence, double scale,
                                           int collinearity_exponent) {
  PriorVarianceOptimum best;
  const int max_power = kMaxVariancePower + collinearity_exponent;
  double variance = std::ldexp(scale, 2 * max_power);
  for (int power = max_power; power >= kMinVariancePower; --power, variance /= 4) {
    const auto [fit, penalty] = evidence.ComputeParts(variance);
    const double log_evidence = fit - penalty;
    const double net = log_evidence - ComputePowerCost(power, collinearity_exponent);
    if (net > best.gain) best = {variance, net};
    if (power < 0 && std::abs(log_evidence) < 0.02) break;  // The term has no effect any more.
    // No smaller variance can reach the best gain.
    if (power <= 0 && penalty < HUGE_VAL &&
        fit - ComputePowerCost(power - 1, collinearity_exponent) <= best.gain)
      break;
  }
  return best;
}

Vector ComputeCappedWeights(const BinnedSamples& samples) {
  const double chi_square = samples.weights.dot(samples.targets.cwiseAbs2());
  return samples.weights * (kMaxChiSquare / std::max(chi_square, kMaxChiSquare));
}

DesignMatrix::DesignMatrix(const BinnedSamples& samples, const Prior& prior)
    : DesignMatrix(samples, prior, static_cast<double>(samples.size())) {}

DesignMatrix::DesignMatrix(const BinnedSamples& samples, const Prior& prior,
                           const GivenEquations& equations)
    : DesignMatrix(samples, prior, 0.0) {
  Add(equations.terms);
  gram_ = equations.gram;
  moments_ = equations.moments;
}

DesignMatrix::DesignMatrix(const BinnedSamples& samples, const Prior& prior,
                           double noise_chi_square)
    : samples_(samples), prior_(prior), root_weights_(ComputeCappedWeights(samples).cwiseSqrt()) {
  noise_deviations_ = root_weights_.cwiseInverse();
  total_weight_ = root_weights_.squaredNorm();
  target_ = root_weights_.cwiseProduct(samples.targets);
  signal_variance_ = std::max(target_.squaredNorm() - noise_chi_square,
                              10 + std::sqrt(2 * static_cast<double>(samples.size()))) /
                     total_weight_;
  const Vector weight_fractions = root_weights_.cwiseAbs2() / total_weight_;
  if (prior.role() == Prior::Role::kDrift && prior.input_count() > 1)
    collinearity_exponents_ = ComputeCollinearityExponents(samples.features, weight_fractions);
  for (const int feature : prior.GetNonPeriodicFeatures()) {
    const auto values = samples.features.col(feature);
    const double mean = weight_fractions.dot(values);
    const Eigen::ArrayXd offsets = values.array() - mean;
    const double variance = weight_fractions.dot(offsets.square().matrix());
    max_squared_origin_offset_ =
        std::max(max_squared_origin_offset_, mean * mean / (variance + 1e-12));

    const double covariance = weight_fractions.dot((offsets * samples.targets.array()).matrix());
    const double significant_square = covariance * covariance - 25 * variance / total_weight_;
    const double unweighted_variance = significant_square / (variance * variance + 1e-40) *
                                       offsets.square().mean() / kUnweightedSignalDivisor;
    if (unweighted_variance > signal_variance_)
      unweighted_signal_variance_ = std::max(unweighted_signal_variance_, unweighted_variance);
  }
}

void DesignMatrix::EvaluateWeightedColumns(const std::vector<Term>& terms, MatrixSpan out) const {
  Index column = 0;
  for (const Term& term : terms) {
    term.Evaluate(samples_.features, out.middleCols(column, term.column_count()));
    for (const Index end = column + term.column_count(); column < end; ++column) {
      double* const values = out.col(column).data();
      MultiplyColumns(std::array<const double*, 2>{values, root_weights_.data()}, values,
                      out.rows());
    }
  }
}

Matrix DesignMatrix::ComputeWeightedColumns(const std::vector<Term>& terms) const {
  Matrix columns(samples_.size(), CountColumns(terms));
  EvaluateWeightedColumns(terms, columns);
  return columns;
}

double DesignMatrix::ComputeVarianceScale(const Term& term, MatrixView weighted_columns) const {
  const double signal = std::max(signal_variance_, unweighted_signal_variance_);
  if (term.kind == Term::Kind::kKernels) return signal;
  if (IsConstant(term)) return std::max(signal_variance_ * max_squared_origin_offset_, signal);
  const auto column = weighted_columns.col(0).array();
  const double mean = (column * root_weights_.array()).sum() / total_weight_;
  const double square = column.square().sum() / total_weight_;
  // The unweighted variance bounds a nonlinear term where the noise is large and weights are small.
  const double unweighted_variance = (column * noise_deviations_.array() - mean).square().mean();
  if (IsLinear(term)) {
    return std::max(signal_variance_ / std::max(square - mean * mean, 1e-12 * square + 1e-14),
                    unweighted_signal_variance_ / std::max(unweighted_variance, 1e-12));
  }
  return signal / std::max({square - mean * mean, unweighted_variance, 1e-6 * square + 1e-12});
}

int DesignMatrix::Add(const std::vector<Term>& terms) {
  const int first_term = size();
  const Index old_count = gram_.cols();
  const Index count = CountColumns(terms);
  if (old_count + count > columns_.cols())
    columns_.conservativeResize(samples_.size(), 2 * old_count + count);
  const auto added = columns_.middleCols(old_count, count);
  EvaluateWeightedColumns(terms, added);

  gram_.conservativeResize(old_count + count, old_count + count);
  gram_.bottomRightCorner(count, count) = ComputeGram(added);
  if (old_count > 0) {
    gram_.topRightCorner(old_count, count) =
        MultiplyTransposed(columns_.leftCols(old_count), added);
    gram_.bottomLeftCorner(count, old_count) = gram_.topRightCorner(old_count, count).transpose();
  }
  moments_.conservativeResize(old_count + count);
  moments_.tail(count) = MultiplyTransposed(added, target_);

  Index first = old_count;
  for (const Term& term : terms) {
    entries_.push_back({term, first, term.column_count(), prior_.ComputeNegativeLogPrior(term),
                        ComputeVarianceScale(term, columns_.middleCols(first, term.column_count())),
                        prior_.GetInputs(term), Prior::GetFamily(term)});
    if (!collinearity_exponents_.empty() && term.kind == Term::Kind::kMonomial &&
        GetDegree(term.monomial) == 1)
      entries_.back().collinearity_exponent = collinearity_exponents_[term.monomial[0]];
    first += term.column_count();
  }
  return first_term;
}

std::optional<int> DesignMatrix::Find(const Monomial& monomial) const {
  for (int i = 0; i < size(); ++i) {
    const Term& term = entries_[i].term;
    if (term.kind == Term::Kind::kMonomial && term.monomial == monomial) return i;
  }
  return {};
}

ActiveSet DesignMatrix::MakeLinearModel() const {
  ActiveSet active_set = MakeConstantModel();
  for (int term = 1; term < size(); ++term) {
    if (IsLinear(entries_[term].term))
      active_set.push_back({term, entries_[term].GetFullVariance()});
  }
  return active_set;
}

InputSet DesignMatrix::GetInputs(const ActiveSet& active_set) const {
  InputSet used = 0;
  for (const ActiveTerm& active_term : active_set) used |= entries_[active_term.term].inputs;
  return used;
}

double DesignMatrix::ComputeNegativeLogPrior(const ActiveSet& active_set) const {
  std::array<int, Prior::kFamilyCount> family_sizes{};
  double cost = active_set.size() > 1 ? prior_.GetFirstTermCost() : 0;
  cost += prior_.ComputeCovariateCost(GetInputs(active_set));
  for (const auto& [term, variance] : active_set) {
    const Entry& entry = entries_[term];
    cost += entry.cost + ComputeVarianceCost(variance, entry.scale, entry.collinearity_exponent) -
            Prior::ComputeMultiplicityCorrection(entry.family, ++family_sizes[entry.family]);
  }
  return cost;
}

std::optional<Posterior> DesignMatrix::Solve(ActiveSet active_set) const {
  std::sort(active_set.begin(), active_set.end(),
            [](const ActiveTerm& a, const ActiveTerm& b) { return a.term < b.term; });
  Posterior posterior;
  Index column_count = 0;
  for (const ActiveTerm& active_term : active_set)
    column_count += entries_[active_term.term].column_count;
  posterior.columns.reserve(column_count);
  Vector deviations(column_count);
  const double cost = ComputeNegativeLogPrior(active_set);
  for (const auto& [term, variance] : active_set) {
    const Entry& entry = entries_[term];
    deviations.segment(std::ssize(posterior.columns), entry.column_count)
        .setConstant(std::sqrt(variance));
    for (Index j = 0; j < entry.column_count; ++j)
      posterior.columns.push_back(entry.first_column + j);
  }
  // An indexed view copies its indices, so it is given a span of them.
  const std::span<const Index> columns(posterior.columns);
  // Scaled by the prior's standard deviations, the precision is I plus a semidefinite matrix.
  Matrix precision = deviations.asDiagonal() * gram_(columns, columns) * deviations.asDiagonal();
  precision.diagonal().array() += 1;
  const std::optional<Matrix> lower = ComputeCholesky(precision);
  if (!lower) return {};
  posterior.active_set = std::move(active_set);
  posterior.covariance_root = InvertLowerTriangular(*lower);
  posterior.covariance_root.array().rowwise() *= deviations.array().transpose();
  posterior.whitened_mean = posterior.covariance_root * Vector(moments_(columns));
  posterior.score =
      posterior.whitened_mean.squaredNorm() / 2 - lower->diagonal().array().log().sum() - cost;
  return posterior;
}

Vector DesignMatrix::ComputeResidual(const Posterior& posterior) const {
  const Vector mean = posterior.ComputeMean();
  Vector residual = target_;
  for (Index j = 0; j < mean.size(); ++j) residual -= mean[j] * columns_.col(posterior.columns[j]);
  return residual;
}

}  // namespace driftfield
