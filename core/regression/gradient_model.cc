#include "core/regression/gradient_model.h"

#include <tbb/parallel_for.h>

#include <cmath>
#include <deque>

#include "core/regression/kernel_terms.h"
#include "core/regression/residual_projection.h"

namespace driftfield {
namespace {

// The kernel term's derivative along one feature, times its length scale and `factor`. As a central
// difference of the centres, it is itself a kernel term.
Term DifferentiateKernelTerm(const Term& kernels, Index feature, double factor) {
  constexpr double kShift = 0.02;
  const Index count = kernels.centres.rows();
  const double shift = kShift * std::sqrt(kernels.eps / 2);
  Term derivative = kernels;
  derivative.centres = kernels.centres.replicate(2, 1);
  derivative.centres.col(feature).head(count).array() -= shift;
  derivative.centres.col(feature).tail(count).array() += shift;
  derivative.mixing = kernels.mixing.replicate(2, 1) * (factor / (2 * kShift));
  derivative.mixing.bottomRows(count) *= -1;
  return derivative;
}

struct PotentialCandidate {
  std::vector<Term> derivatives;  // One for each output.
  Matrix sparsity;
  Vector quality;
  PriorVarianceOptimum optimum;
};

}  // namespace

void FitGradientModel(const std::vector<RegressionState>& outputs, const Vector& mobilities,
                      const Prior& prior, const std::function<void()>& checkpoint,
                      std::vector<RegressionResult>& results) {
  const std::vector<Term> linear = prior.MakeLinearTerms();
  std::deque<DesignMatrix> designs;
  std::vector<Posterior> models;
  std::vector<ResidualProjection> projections;
  double required_gain = 0;
  double scale = 0;
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    DesignMatrix& design = designs.emplace_back(outputs[k].samples, prior);
    design.Add(linear);
    ActiveSet active_set = design.MakeConstantModel();
    for (int term = 1; term < design.size(); ++term)
      active_set.push_back({term, design[term].scale});
    const std::optional<Posterior> model = design.Solve(active_set);
    if (!model) return;
    models.push_back(*model);
    projections.emplace_back(design, *model);
    required_gain += results[k].score - model->score;
    scale = std::max(scale, design[0].scale / std::pow(mobilities[static_cast<Index>(k)], 2));
  }

  PotentialCandidate best;
  LengthScaleSequence length_scales(outputs.front().samples, prior.GetNonPeriodicFeatures(), false);
  while (const std::optional<Term> kernels = length_scales.Next()) {
    checkpoint();
    PotentialCandidate next{std::vector<Term>(outputs.size()),
                            Matrix::Zero(kernels->column_count(), kernels->column_count()),
                            Vector::Zero(kernels->column_count())};
    std::vector<ResidualProjection::Projection> projected(outputs.size());
    tbb::parallel_for(Index{0}, mobilities.size(), [&](Index k) {
      next.derivatives[k] = DifferentiateKernelTerm(*kernels, k, mobilities[k]);
      projected[k] =
          projections[k].Project(designs[k].ComputeWeightedColumns({next.derivatives[k]}));
    });
    for (const auto& [sparsity, quality] : projected) {
      next.sparsity += sparsity;
      next.quality += quality;
    }
    next.optimum = OptimizePriorVariance({next.sparsity, next.quality}, scale);
    next.optimum.gain -= prior.ComputeNegativeLogPrior(*kernels);
    if (next.optimum.gain < best.optimum.gain - 3) break;
    if (next.optimum.gain > best.optimum.gain) best = std::move(next);
  }
  if (!(best.optimum.gain > required_gain)) return;

  best.sparsity.diagonal().array() += 1 / best.optimum.variance;
  const std::optional<Matrix> inverse_root = ComputeInverseCholesky(best.sparsity);
  if (!inverse_root) return;
  const Matrix factor = inverse_root->transpose();
  const Vector mean = factor * (factor.transpose() * best.quality);
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    // The linear coefficients' conditional mean is linear in the potential's coefficients.
    const Matrix root = models[k].covariance_root.transpose();
    const Matrix response =
        -root * MultiplyTransposed(projections[k].basis,
                                   designs[k].ComputeWeightedColumns({best.derivatives[k]}));
    std::vector<Term> terms = linear;
    terms.push_back(best.derivatives[k]);
    const Index size = root.rows() + mean.size();
    RegressionResult& regression = results[k];
    regression.mean = {terms, Vector(size)};
    regression.mean.coefficients << models[k].ComputeMean() + response * mean, mean;
    regression.uncertainty = {terms, Matrix(size, size)};
    regression.uncertainty.factor << root, response * factor,
        Matrix::Zero(mean.size(), root.cols()), factor;
    regression.reported_terms = std::move(terms);
  }
}

}  // namespace driftfield
