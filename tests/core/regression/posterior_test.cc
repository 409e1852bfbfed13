// The evidence and the posterior, against the n x n Gaussian formulas that they avoid.
#include <gtest/gtest.h>

#include <Eigen/LU>
#include <cmath>
#include <random>

#include "core/regression/error_budget.h"
#include "core/regression/residual_projection.h"
#include "core/regression/stepwise_search.h"
#include "tests/core/simulate.h"

namespace driftfield {
namespace {

Term MakeProductTerm(std::initializer_list<int> features) {
  Monomial monomial = kConstant;
  for (const int feature : features) monomial = MultiplyMonomial(monomial, feature);
  return MakeMonomialTerm(monomial);
}

// log N(y; 0, covariance), without the constant -n/2 log(2 pi).
double ComputeLogDensity(const Vector& y, const Matrix& covariance) {
  return -(y.dot(covariance.inverse() * y) + std::log(covariance.determinant())) / 2;
}

class PosteriorTest : public ::testing::Test {
 protected:
  static constexpr Index kSampleCount = 40;
  static constexpr int kSigmoid = 4;  // The index in `terms_` of the term with three columns.

  // y = 1 + 2 x0 - x0 x1 + noise, with unequal weights.
  PosteriorTest() {
    std::mt19937_64 random(1);
    samples_.features = SampleNormalMatrix(kSampleCount, 2, random);
    samples_.weights = Vector::LinSpaced(kSampleCount, 2, 20);
    const auto x = samples_.features.array();
    samples_.targets =
        1 + 2 * x.col(0) - x.col(0) * x.col(1) +
        SampleNormalMatrix(kSampleCount, 1, random).array() / samples_.weights.array().sqrt();
  }

  Matrix GetNoiseCovariance() const { return samples_.weights.cwiseInverse().asDiagonal(); }

  // The marginal covariance of the targets under `model`.
  Matrix ComputeCovariance(const ActiveSet& model) const {
    Matrix covariance = GetNoiseCovariance();
    for (const auto& [term, variance] : model) {
      const Matrix columns = EvaluateBasis({terms_[term]}, samples_.features);
      covariance += variance * columns * columns.transpose();
    }
    return covariance;
  }

  DesignMatrix MakeDesign() const {
    DesignMatrix design(samples_, prior_);
    // In two batches, which exercises the off-diagonal blocks of the Gram matrix.
    design.Add({terms_.begin(), terms_.begin() + 2});
    design.Add({terms_.begin() + 2, terms_.end()});
    return design;
  }

  BinnedSamples samples_;
  const Prior prior_{InputMap{{{}, {}}}};
  const std::vector<Term> terms_ = {
      MakeProductTerm({}),
      MakeProductTerm({0}),
      MakeProductTerm({1}),
      MakeProductTerm({0, 1}),
      {.kind = Term::Kind::kRidge, .subset = {1}, .parameters = Vector{{1.5, 0.2}}}};
};

TEST_F(PosteriorTest, MeanAndCovarianceMatchGaussianConditioning) {
  const Posterior posterior = MakeDesign().Solve({{kSigmoid, 0.3}, {0, 5}, {1, 2}}).value();
  const Matrix columns = EvaluateBasis({terms_[0], terms_[1], terms_[kSigmoid]}, samples_.features);
  const Matrix prior_covariance = Vector{{5, 2, 0.3, 0.3, 0.3}}.asDiagonal();
  const Matrix cross_covariance = prior_covariance * columns.transpose();
  const Matrix gain = cross_covariance * ComputeCovariance(posterior.active_set).inverse();

  EXPECT_LT((posterior.ComputeMean() - gain * samples_.targets).norm(), 1e-10);
  EXPECT_LT((posterior.covariance_root.transpose() * posterior.covariance_root -
             (prior_covariance - gain * cross_covariance.transpose()))
                .norm(),
            1e-10);
}

TEST_F(PosteriorTest, ScoreIsLogBayesFactorPlusLogPrior) {
  const DesignMatrix design = MakeDesign();
  for (const ActiveSet& model :
       {ActiveSet{{0, 5}}, ActiveSet{{0, 5}, {1, 2}, {3, 0.5}}, ActiveSet{{0, 1}, {kSigmoid, 4}}}) {
    const double log_bayes_factor = ComputeLogDensity(samples_.targets, ComputeCovariance(model)) -
                                    ComputeLogDensity(samples_.targets, GetNoiseCovariance());
    EXPECT_NEAR(design.Solve(model).value().score,
                log_bayes_factor - design.ComputeNegativeLogPrior(model), 1e-8);
  }
}

TEST_F(PosteriorTest, EvidenceOfTermIsRatioOfMarginalLikelihoods) {
  const DesignMatrix design = MakeDesign();
  const ActiveSet base = {{0, 5}, {1, 2}};
  const ResidualProjection projection(design, design.Solve(base).value());
  for (const int term : {3, kSigmoid}) {
    const auto [sparsity, quality] =
        projection.Project(design.ComputeWeightedColumns({terms_[term]}));
    for (const double variance : {1e-4, 0.1, 30.0}) {
      ActiveSet extended = base;
      extended.push_back({term, variance});
      EXPECT_NEAR(GroupEvidence(sparsity, quality)(variance),
                  ComputeLogDensity(samples_.targets, ComputeCovariance(extended)) -
                      ComputeLogDensity(samples_.targets, ComputeCovariance(base)),
                  1e-8)
          << "term " << term << ", variance " << variance;
    }
  }
}

TEST_F(PosteriorTest, CandidateScoreEqualsScoreOfSolvedModel) {
  const DesignMatrix design = MakeDesign();
  // From the constant model, the cost of the first term applies too.
  for (ActiveSet model : {ActiveSet{{0, 5}}, ActiveSet{{0, 5}, {1, 2}}}) {
    const Candidate candidate =
        ScoreCandidate(design, {design, design.Solve(model).value()}, {design, terms_[kSigmoid]});
    model.push_back({kSigmoid, candidate.variance});
    EXPECT_NEAR(candidate.score, design.Solve(model).value().score, 1e-8);
  }
}

TEST_F(PosteriorTest, StepwiseSearchSelectsTrueTerms) {
  const DesignMatrix design = MakeDesign();
  for (const ActiveSet& start : {design.MakeConstantModel(), ActiveSet{{0, 5}, {2, 1}, {4, 1}}}) {
    std::vector<int> selected;
    for (const ActiveTerm& active : StepwiseSearch(design).SelectStepwise(start).active_set)
      selected.push_back(active.term);
    EXPECT_EQ(selected, (std::vector{0, 1, 3}));
  }
}

TEST(PriorVariance, IsGridPointNextToAnalyticOptimum) {
  // For one column the evidence is largest at (q^2 - s) / s^2, which is 4 here.
  constexpr double kSparsity = 100;
  const double quality = std::sqrt(4 * kSparsity * kSparsity + kSparsity);
  const PriorVarianceOptimum optimum = OptimizePriorVariance(
      {Matrix::Constant(1, 1, kSparsity), Vector::Constant(1, quality)}, /*scale=*/4);
  const double ratio = quality * quality / kSparsity;
  EXPECT_EQ(optimum.variance, 4);
  EXPECT_NEAR(optimum.gain, (ratio - 1 - std::log(ratio)) / 2, 1e-10);
}

TEST(ErrorBudget, VariancesOfComponentsAdd) {
  const ErrorBudget budget = {
      {ErrorSource::kPosterior,
       {{MakeProductTerm({}), MakeProductTerm({0})}, Matrix{{1, 0}, {2, 3}}}},
      MakeErrorComponent(ErrorSource::kDiscretization, {{MakeProductTerm({0, 0})}, Vector{{0.5}}}),
      MakeErrorComponent(ErrorSource::kLackOfFit, {{MakeProductTerm({})}, Vector{{4.0}}})};
  const Vector x{{-2, 0, 1.5}};
  Vector standard_errors(x.size());
  CombineErrors(budget).Evaluate(x, standard_errors);
  for (Index i = 0; i < x.size(); ++i) {
    const double variance =
        std::pow(1 + 2 * x[i], 2) + std::pow(3 * x[i], 2) + std::pow(0.5 * x[i] * x[i], 2) + 16;
    EXPECT_NEAR(standard_errors[i], std::sqrt(variance), 1e-12);
  }
}

}  // namespace
}  // namespace driftfield
