// The candidate terms for one function, with their Gram matrix on its samples.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "core/numerics/linear_algebra.h"
#include "core/regression/prior.h"
#include "core/regression/regression_state.h"

namespace driftfield {

// The Gaussian posterior of one model's coefficients.
struct Posterior {
  ActiveSet active_set;
  std::vector<Index> columns;  // Of the design matrix.
  Matrix covariance_root;      // R, where the covariance is R' R.
  Vector whitened_mean;        // w, where the mean is R' w.
  double score = 0;            // The log posterior probability of the model, up to a constant.

  Vector ComputeMean() const { return covariance_root.transpose() * whitened_mean; }
};

// A prior variance, and the term's log evidence with it, less ComputeVarianceCost.
struct PriorVarianceOptimum {
  double variance = 0;
  double gain = -HUGE_VAL;
};

// The columns X and the target y are multiplied by the roots of the samples' weights, so y = X b +
// e with e ~ N(0, I). A model gives its terms' coefficients the prior N(0, A), with A diagonal.
// Then
//
// posterior covariance C = (X' X + A^-1)^-1, and mean m = C X' y;
// score = (m' C^-1 m - log det(I + A X' X)) / 2 - ComputeNegativeLogPrior(model).
//
// Both depend on the samples only through gram() and moments(). A term's index never changes.
class DesignMatrix {
 public:
  struct Entry {
    Term term;
    Index first_column = 0;
    Index column_count = 0;
    double cost = 0;   // Prior::ComputeNegativeLogPrior.
    double scale = 0;  // The prior variance at which the term is as large as the whole function.
    InputSet inputs = 0;
    int family = 0;
    // The prior variance may exceed `scale` by 4 to this power at no cost: the slopes of nearly
    // collinear features can be large and cancel.
    int collinearity_exponent = 0;
    bool is_disabled = false;  // Superseded by a refined version, so never added to a model.

    double GetFullVariance() const { return std::ldexp(scale, 2 * collinearity_exponent); }
  };

  // `samples` and `prior` must outlive the design matrix.
  DesignMatrix(const BinnedSamples& samples, const Prior& prior);

  // Has the terms of `equations`, with their Gram matrix and moments in place of the samples'. The
  // samples are then free of noise, and only set the scales of the prior. No term may be added.
  DesignMatrix(const BinnedSamples& samples, const Prior& prior,
               const struct GivenEquations& equations);

  // Returns the index of the first added term.
  int Add(const std::vector<Term>& terms);
  void DisableTerm(int term) { entries_[term].is_disabled = true; }
  std::optional<int> Find(const Monomial& monomial) const;

  int size() const { return static_cast<int>(entries_.size()); }
  const Entry& operator[](int term) const { return entries_[term]; }
  const BinnedSamples& samples() const { return samples_; }
  const Prior& prior() const { return prior_; }
  const Vector& root_weights() const { return root_weights_; }
  const Vector& target() const { return target_; }
  MatrixView columns() const { return columns_.leftCols(gram_.cols()); }
  const Matrix& gram() const { return gram_; }
  const Vector& moments() const { return moments_; }  // columns' target.

  // These also apply to terms that are not in the design matrix.
  Matrix ComputeWeightedColumns(const std::vector<Term>& terms) const;
  double ComputeVarianceScale(const Term& term, MatrixView weighted_columns) const;

  // The model that has only the constant.
  ActiveSet MakeConstantModel() const { return {{0, 100 * entries_[0].scale}}; }

  // The model with all linear terms, each at its full variance.
  ActiveSet MakeLinearModel() const;

  InputSet GetInputs(const ActiveSet& active_set) const;
  // In nats.
  double ComputeNegativeLogPrior(const ActiveSet& active_set) const;

  // Nothing if the model is singular to working precision.
  std::optional<Posterior> Solve(ActiveSet active_set) const;

  // y - X m.
  Vector ComputeResidual(const Posterior& posterior) const;

 private:
  // `noise_chi_square` is the part of the weighted targets' sum of squares that is not signal.
  DesignMatrix(const BinnedSamples& samples, const Prior& prior, double noise_chi_square);

  void EvaluateWeightedColumns(const std::vector<Term>& terms, MatrixSpan out) const;

  const BinnedSamples& samples_;
  const Prior& prior_;
  Vector root_weights_;
  Vector noise_deviations_;
  double total_weight_;
  Vector target_;
  double signal_variance_;  // The function's mean square.
  // A drift that vanishes with its noise is far larger where the weights are small. This is a
  // fraction of its unweighted mean square, estimated from its significant slopes, or 0.
  double unweighted_signal_variance_ = 0;
  // The largest (weighted mean / weighted standard deviation)^2 of a feature, or 1. The constant's
  // prior must allow it to offset a slope over that distance.
  double max_squared_origin_offset_ = 1;
  std::vector<int> collinearity_exponents_;  // By feature.
  std::vector<Entry> entries_;
  Matrix columns_;  // With spare capacity.
  Matrix gram_;
  Vector moments_;
};

// The error for an `active_set` that had to be solvable, but is not.
Error MakeFactorizationError(const DesignMatrix& design, const ActiveSet& active_set);

// Minus the log hyperprior of a prior variance: 0.55 nats for each factor of 4 below `scale`, and
// 0.69 for each above scale x 4^collinearity_exponent, less 1.
double ComputeVarianceCost(double variance, double scale, int collinearity_exponent);

// Maximizes the evidence less ComputeVarianceCost, over `scale` times powers of 4.
PriorVarianceOptimum OptimizePriorVariance(const GroupEvidence& evidence, double scale,
                                           int collinearity_exponent = 0);

}  // namespace driftfield
