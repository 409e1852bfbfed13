// Fits of noise whose correlation depends on the state, and the drift's weighting by the matrix.
#include "driftfield/dynamics.h"
#include "tests/core/estimation/fitting.h"

namespace driftfield {
namespace {

using NoiseFunction = std::function<Eigen::Matrix2d(const Vector&)>;

// One track of dX = drift(X) dt + noise(X) dW, by Euler's scheme.
Rows SimulateItoTrack(const DriftFunction& drift, const NoiseFunction& noise,
                      const TrackOptions& options) {
  std::mt19937_64 random(options.seed);
  const double h = options.time_step / options.substep_count;
  Rows states(options.row_count, 2);
  Vector x{{1, 0}};
  for (auto row : states.rowwise()) {
    row = x;
    for (int k = 0; k < options.substep_count; ++k)
      x += h * drift(x) + std::sqrt(h) * noise(x) * SampleNormalMatrix(2, 1, random);
  }
  return states;
}

Vector RingDrift(const Vector& x) { return 4 * (1 - x.squaredNorm()) * x; }

// Ten times as large along the ring as across it.
Eigen::Matrix2d ComputeRingNoise(const Vector& x) {
  return Eigen::Matrix2d{{0.1 * x[0], -x[1]}, {0.1 * x[1], x[0]}} / x.norm();
}

// D11 = D22 = 1/2, and D12 = tanh(x1) / 2.
Eigen::Matrix2d ComputeTanhNoise(const Vector& x) {
  return Eigen::Matrix2d{{1, 0}, {std::tanh(x[0]), 1 / std::cosh(x[0])}};
}

double ComputeRadiusSd(const Rows& states) {
  const Eigen::ArrayXd radii = states.rowwise().norm();
  return std::sqrt((radii - radii.mean()).square().mean());
}

TEST(DiffusionMatrixFit, ConfinesNoiseToARing) {
  const Rows states = SimulateItoTrack(RingDrift, ComputeRingNoise, {30'000, 0.01, 0, 10});
  const ModelPtr model = Model::Deserialize(FitTrack(states, 0.01)->Serialize());
  EXPECT_TRUE(model->description().equations[0].state_dependent_correlation);
  const Rows diffusion =
      model->Evaluate(Rows{{0.75, 0.75}, {0.75, -0.75}}, {.diffusion = true}).diffusion;
  // The terms of A only approximate a function of the angle, which docs/noise.md lists as a limit.
  EXPECT_NEAR(diffusion(0, 1) / -0.2475, 1, 0.15);
  EXPECT_NEAR(diffusion(1, 1) / 0.2475, 1, 0.15);
  EXPECT_NEAR(diffusion(0, 1) / std::sqrt(diffusion(0, 0) * diffusion(0, 3)), -0.98, 0.005);

  Rows ends(1000, 2);
  SimulatePaths(*model, Vector{{1, 0}}, {.duration = 2, .step = 2, .paths = ends.rows()},
                [&](const PathPiece& piece) { ends.row(piece.path) = piece.states.row(1); });
  EXPECT_NEAR(ComputeRadiusSd(ends) / ComputeRadiusSd(states), 1, 0.15);

  // Weighted by the diagonal alone, the radial drift's error would be sqrt(2 D / duration) or more
  // with the mean D of 0.25, and not with the radial D of 0.005.
  const Rows points = SubsampleStates(states);
  Rows errors = model->Evaluate(points).drift;
  for (Index i = 0; i < points.rows(); ++i) errors.row(i) -= RingDrift(points.row(i));
  EXPECT_LT(std::sqrt(errors.cwiseProduct(points).rowwise().sum().array().square().mean()),
            std::sqrt(2 * 0.25 / 300));
}

TEST(DiffusionMatrixFit, AppendsKeepTheCorrelation) {
  ModelPtr model =
      FitTrack(SimulateItoTrack(OuDrift, ComputeTanhNoise, {200'000, 0.02, 0, 2}), 0.02);
  for (const Index row_count : {3, 3000}) {
    Observations appended(MakeSystem(2));
    appended.AddTrack(std::to_string(row_count),
                      SimulateItoTrack(OuDrift, ComputeTanhNoise, {row_count, 0.02, 0, 2, 2}),
                      0.02);
    model = Append(*Model::Deserialize(model->Serialize()), std::move(appended));
  }
  const Rows points{{-1, 0.3}, {0, 0}, {0.5, 0}};
  const Rows diffusion = model->Evaluate(points, {.diffusion = true}).diffusion;
  for (Index i = 0; i < points.rows(); ++i) {
    EXPECT_NEAR(diffusion(i, 0), 0.5, 0.025);
    EXPECT_NEAR(diffusion(i, 1), std::tanh(points(i, 0)) / 2, 0.025);
  }
  ExpectTerms(*model, 1, {{"x2", -1}});
}

TEST(DiffusionMatrixFit, ConstantCorrelationStaysConstantAndWeightsTheDrift) {
  // Given the noise of x1, that of x2 has a tenth of its variance, so a wrong slope shows sooner.
  const auto drift = [](const Vector& x) { return Vector{{-x[0], 2 * x[0] - 3 * x[1]}}; };
  const auto noise = [](const Vector&) { return Eigen::Matrix2d{{1, 0}, {-0.95, 0.31}}; };
  const Rows states = SimulateItoTrack(drift, noise, {20'000, 0.02, 0, 10});
  const ModelPtr model = FitTrack(states, 0.02);
  EXPECT_FALSE(model->description().equations[0].state_dependent_correlation);
  ExpectTerms(*model, 1, {{"x1", 2}, {"x2", -3}});
  const double separate_error = 1 / std::sqrt(0.02 * states.col(1).squaredNorm());
  EXPECT_LT(GetTerms(*model, 1)["x2"].standard_error, 0.5 * separate_error);
}

}  // namespace
}  // namespace driftfield
