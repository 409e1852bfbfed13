#include <gmock/gmock.h>

#include <Eigen/Cholesky>
#include <cmath>
#include <numbers>
#include <random>

#include "core/estimation/paper/search.h"
#include "core/estimation/paper/windows.h"
#include "core/numerics/forward_stencil.h"
#include "driftfield/fit.h"
#include "tests/core/error_matchers.h"
#include "tests/core/simulate.h"

namespace driftfield::paper {
namespace {

const FitOptions kPaper{Method::kPaper};

double ComputeModelError(const Model& model, const DriftFunction& drift, const Rows& points) {
  return ComputeRelativeDriftError(model.Evaluate(points).drift, drift, points);
}

Samples MakeNoisySineSamples(Index count) {
  std::mt19937_64 random(2);
  Samples samples{SampleNormalMatrix(count, 2, random), SampleNormalMatrix(count, 2, random),
                  Vector::Ones(count)};
  samples.targets = 0.1 * samples.targets.array() + samples.features.array().sin();
  for (Index i = 0; i < count; ++i) samples.folds.push_back(static_cast<int>(i % kFolds));
  return samples;
}

Matrix ComputeReferenceKernel(const Matrix& a, const Matrix& b, double eps) {
  return Matrix::NullaryExpr(a.rows(), b.rows(), [&](Index i, Index j) {
    return std::exp(-(a.row(i) - b.row(j)).squaredNorm() / eps);
  });
}

Matrix NormalizeRows(const Matrix& kernel) {
  return Vector(kernel.rowwise().sum()).cwiseInverse().asDiagonal() * kernel;
}

TEST(PaperTest, StencilMatchesThePaperAndIsThirdOrder) {
  EXPECT_THAT(ForwardStencil(1, 1, 1).weights,
              testing::Pointwise(testing::DoubleNear(1e-15), {11.0 / 6, -7.0 / 6, 2.0 / 6}));
  const auto error = [](double h) {
    const auto w = ForwardStencil(h, 3 * h, 2 * h).weights;
    return w[0] * (std::exp(h) - 1) + w[1] * (std::exp(4 * h) - std::exp(h)) +
           w[2] * (std::exp(6 * h) - std::exp(4 * h)) - 1;
  };
  EXPECT_NEAR(error(0.002) / error(0.001), 8, 0.1);
}

TEST(PaperTest, RegressionMatchesReferenceAlgorithm1) {
  const Samples samples = MakeNoisySineSamples(300);
  const Matrix& x = samples.features;
  const Problem problem(samples, samples.targets, 0.05, [] {});
  const Matrix g = ComputeReferenceKernel(x, problem.Subsample(60), 1.5);
  const Matrix k = NormalizeRows(g * Vector(g.colwise().mean()).cwiseInverse().asDiagonal());
  const Matrix y = NormalizeRows(ComputeReferenceKernel(x, x, 0.05)) * samples.targets;
  for (const double eps3 : {0.0, 0.2}) {
    const Matrix p =
        eps3 > 0 ? NormalizeRows(ComputeReferenceKernel(x, x, eps3)) : Matrix::Identity(300, 300);
    const Matrix pk = p * k;
    const Matrix gram = pk.transpose() * pk / 300 + 1e-4 / 60 * Matrix::Identity(60, 60);
    const Matrix expected = k * gram.llt().solve(pk.transpose() * (p * y) / 300);

    const auto sum = Regression(problem, {1.5, eps3, 1e-4, 60}).Solve(1e-4);
    ASSERT_TRUE(sum);
    Matrix found(300, 2);
    Field{.coefficients = Matrix(0, 2), .kernel_sums = {*sum}}.Evaluate(x, found);
    EXPECT_LT((found - expected).norm(), 1e-8 * expected.norm());
  }
}

TEST(PaperTest, BandwidthRuleKeepsFractionEtaOfTheKernel) {
  const Samples samples = MakeNoisySineSamples(3000);
  const double eps =
      ComputeRuleBandwidth(Problem(samples, samples.targets, std::nullopt, [] {}), 0.2);
  const Matrix kernel =
      ComputeReferenceKernel(samples.features.topRows(300), samples.features, eps);
  EXPECT_NEAR((kernel.array() > 1e-14).cast<double>().mean(), 0.2, 0.03);
}

// Theorem 1. The largest size goes through the cells.
TEST(PaperTest, ErrorDecreasesWithSampleSize) {
  const Rows states =
      SimulateTrack(HopfDrift, Vector{{1, 0}}, {.row_count = 100'000, .noise_amplitude = 0.3});
  double previous = 1;
  for (const Index rows : {400, 6000, 100'000}) {
    Observations observations(MakeSystem(2));
    observations.AddTrack("", states.topRows(rows), 0.05);
    const double error = ComputeModelError(*Fit(std::move(observations), kPaper), HopfDrift,
                                           states.bottomRows(5000));
    EXPECT_LT(error, 0.6 * previous) << rows << " rows";
    previous = error;
  }
}

TEST(PaperTest, SupportsAnglesGapsAndLongSteps) {
  constexpr double kTurn = 2 * std::numbers::pi;
  const auto rotor = [](const Vector& x) { return Vector(1.5 + x.array().sin()); };
  Rows states = SimulateTrack(rotor, Vector{{0}}, {.row_count = 8000, .noise_amplitude = 0.2});
  for (double& angle : states.reshaped()) angle = std::remainder(angle, kTurn);
  std::mt19937_64 random(1);
  for (int gap = 0; gap < 400; ++gap) states(random() % 8000) = NAN;
  states.middleRows(4000, 50).setConstant(NAN);
  Observations observations({{{"phi", kTurn}}});
  observations.AddTrack("", states, 0.05);
  const auto model = Fit(std::move(observations), kPaper);
  EXPECT_LT(ComputeModelError(*model, rotor, Vector::LinSpaced(100, -20, 20)), 0.05);
  EXPECT_EQ(model->description().long_steps, 1);
  EXPECT_NEAR(model->description().equations.at(0).mean_diffusion, 0.02, 0.002);
}

TEST(PaperTest, ReportsMeasurementNoiseAndReducesItsBias) {
  const Rows states = SimulateTrack(DoubleWellDrift, Vector{{1}}, {});
  std::mt19937_64 random(4);
  for (const double noise : {0.0, 0.1}) {
    Observations observations(MakeSystem(1));
    observations.AddTrack("", states + noise * SampleNormalMatrix(states.rows(), 1, random), 0.05);
    const auto model = Fit(std::move(observations), kPaper);
    EXPECT_EQ(model->description().verdicts.size(), noise > 0 ? 1 : 0);
    EXPECT_LT(ComputeModelError(*model, DoubleWellDrift, states), noise > 0 ? 1 : 0.3);
  }
}

TEST(PaperTest, ReportsCoarseSampling) {
  for (const double step : {0.05, 0.5}) {
    Observations observations(MakeSystem(2));
    observations.AddTrack("", SimulateTrack(HopfDrift, Vector{{1, 0}}, {1000, step, 0.1}), step);
    const auto verdicts = Fit(std::move(observations), kPaper)->description().verdicts;
    EXPECT_EQ(verdicts.size() == 1 && verdicts[0].kind == VerdictKind::kCoarseSampling,
              step == 0.5);
  }
}

TEST(PaperTest, FitsARingFromFullStatesOrPartialObservations) {
  constexpr int kSites = 10;
  const Rows states = SimulateTrack(Lorenz96Drift, Vector::LinSpaced(kSites, -3, 8),
                                    {.row_count = 1000, .time_step = 0.01, .noise_amplitude = 0.2});
  const System ring{MakeSystem(kSites).coordinates, Structure::Ring(kSites, {-2, -1, 0, 1})};
  Observations whole(ring);
  whole.AddTrack("", states, 0.01);
  Observations partial(ring);
  for (Index row = 0; row + 4 <= states.rows(); ++row) {
    for (int i = 0; i < kSites; ++i) {
      partial.AddUnitSnapshots(0, states(Eigen::seqN(row, 1), ring.structure.inputs[i]),
                               states.col(i).segment(row, 4).transpose(), 0.01);
    }
  }
  for (Observations* observations : {&whole, &partial}) {
    const auto model = Fit(std::move(*observations), {Method::kPaper, {.centres = 100}});
    EXPECT_LT(ComputeModelError(*model, Lorenz96Drift, states), 0.02);
    EXPECT_EQ(model->Evaluate(states, {.diffusion = true}).diffusion.cols(), kSites);
  }
}

TEST(PaperTest, UsesExplicitSettingsAndRejectsInvalidOnes) {
  const Rows states = SimulateTrack(DoubleWellDrift, Vector{{1}}, {.row_count = 400});
  const auto fit = [&](const FitOptions& options, Index track_rows = 400) {
    Observations observations(MakeSystem(1));
    for (Index row = 0; row < 400; row += track_rows) {
      observations.AddTrack("", states.middleRows(row, track_rows), 0.05);
    }
    return Fit(std::move(observations), options);
  };
  const PaperOptions all{0.01, 2, 0.1, std::nullopt, 1e-5, 30};
  const auto model = fit({Method::kPaper, all});
  EXPECT_EQ(model->description().paper_settings, all);
  const PaperOptions ruled = fit({Method::kPaper, {.eta = 0.5}})->description().paper_settings;
  EXPECT_EQ(ruled.kernel_bandwidth, ruled.markov_bandwidth);

  EXPECT_THAT([&] { model->Evaluate(states, {.standard_errors = true}); },
              ThrowsErrorContaining("no standard errors"));
  EXPECT_THAT([&] { fit({Method::kPaper, {.eta = 2}}); }, ThrowsErrorContaining("`eta` is 2"));
  EXPECT_THAT(
      [&] {
        fit({Method::kPaper, {.kernel_bandwidth = 100, .ridge = 1e-40}});
      },
      ThrowsErrorContaining("too small"));
  EXPECT_THAT([&] { fit({Method::kAuto, {.ridge = 1}}); }, ThrowsErrorContaining("`method=paper`"));
  EXPECT_THAT([&] { fit(kPaper, 2); }, ThrowsErrorContaining("four consecutive rows"));
}

}  // namespace
}  // namespace driftfield::paper
