// Fits of jump-diffusions with known parameters, and of data that only resemble them.
#include "driftfield/dynamics.h"
#include "driftfield/filtering.h"
#include "tests/core/estimation/fitting.h"

namespace driftfield {
namespace {

constexpr double kJumpTimeStep = 0.05;

struct JumpOptions {
  Index row_count = 20'000;
  double rate = 0.6;
  double mean_size = 0;
  double size_sd = 0.5;
  double noise_amplitude = 0.3;
  std::uint64_t seed = 1;
};

// One jump's size, times `direction`, moves all coordinates.
Rows SimulateJumpTrack(const DriftFunction& drift, const Vector& direction,
                       const JumpOptions& options) {
  constexpr int kSubstepCount = 10;
  constexpr double kSubstep = kJumpTimeStep / kSubstepCount;
  std::mt19937_64 random(options.seed);
  std::normal_distribution<double> normal;
  std::bernoulli_distribution has_jump(options.rate * kSubstep);
  Rows states(options.row_count, direction.size());
  Vector x = Vector::Ones(direction.size());
  for (auto row : states.rowwise()) {
    row = x;
    for (int k = 0; k < kSubstepCount; ++k) {
      x += kSubstep * drift(x);
      for (double& value : x)
        value += options.noise_amplitude * std::sqrt(kSubstep) * normal(random);
      if (has_jump(random)) x += (options.mean_size + options.size_sd * normal(random)) * direction;
    }
  }
  return states;
}

Rows SimulateOuWithJumps(const JumpOptions& options) {
  return SimulateJumpTrack(OuDrift, Vector::Ones(1), options);
}

void ExpectJumps(const Equation& equation, const JumpOptions& expected) {
  ASSERT_TRUE(equation.jumps.has_value());
  const Jumps jumps = equation.jumps.value_or(Jumps{});
  EXPECT_NEAR(jumps.rate, expected.rate, 4 * jumps.rate_standard_error);
  EXPECT_NEAR(jumps.mean_size, expected.mean_size, 4 * jumps.mean_size_standard_error);
  EXPECT_NEAR(jumps.size_sd, expected.size_sd, 4 * jumps.size_sd_standard_error);
  EXPECT_LT(jumps.rate_standard_error, 0.15 * expected.rate);
  EXPECT_NEAR(equation.mean_diffusion / (std::pow(expected.noise_amplitude, 2) / 2), 1, 0.08);
}

TEST(JumpFit, EstimatesRateSizesDriftAndDiffusion) {
  for (const JumpOptions& options :
       {JumpOptions{}, JumpOptions{.mean_size = 0.4, .size_sd = 0.2}}) {
    const ModelPtr model =
        FitTrack(SimulateJumpTrack(DoubleWellDrift, Vector::Ones(1), options), kJumpTimeStep);
    ExpectJumps(model->description().equations[0], options);
    // Upward jumps keep the track in one well, where the terms are not identifiable.
    if (options.mean_size == 0) ExpectTerms(*model, 0, {{"x1", 1}, {"x1^3", -1}});
    const Evaluation at_well = model->Evaluate(Rows::Ones(1, 1), {.standard_errors = true});
    EXPECT_NEAR(at_well.drift(0, 0), 0, 4 * at_well.standard_errors(0, 0));
    EXPECT_THAT(GetVerdictKinds(*model), ElementsAre(kOutliers));
    EXPECT_LT(model->description().wild_steps, 40);
  }
}

TEST(JumpFit, KeepsGlitchesAsOutliers) {
  const auto add_glitches = [](Rows states) {
    for (Index row = 50; row < states.rows(); row += 100)
      states(row, 0) += std::sin(row * row) + 0.3;
    return states;
  };
  const ModelPtr glitches = FitTrack(add_glitches(SimulateOuWithJumps({.rate = 0})), kJumpTimeStep);
  EXPECT_FALSE(glitches->description().equations[0].jumps.has_value());
  const ModelPtr both = FitTrack(add_glitches(SimulateOuWithJumps({})), kJumpTimeStep);
  ExpectJumps(both->description().equations[0], {});
  EXPECT_GT(both->description().wild_steps, 250);
}

TEST(JumpFit, SeparatesJumpsFromMeasurementNoise) {
  const ModelPtr model =
      FitTrack(AddMeasurementNoise(SimulateOuWithJumps({}), 0.04), kJumpTimeStep);
  ExpectJumps(model->description().equations[0], {});
  ExpectTerms(*model, 0, {{"x1", -1}});
  EXPECT_NEAR(std::sqrt(model->description().equations[0].measurement_variance), 0.04, 0.005);
}

TEST(JumpFit, FindsNoJumpsInVolatilityThatVariesSlowly) {
  std::mt19937_64 random(1);
  const Matrix normals = SampleNormalMatrix(20'000, 1, random);
  Rows states = Rows::Zero(normals.rows(), 1);
  for (Index row = 1; row < states.rows(); ++row)
    states(row, 0) = 0.95 * states(row - 1, 0) + std::exp(std::sin(0.01 * row)) * normals(row, 0);
  const ModelPtr model = FitTrack(states, kJumpTimeStep);
  EXPECT_FALSE(model->description().equations[0].jumps.has_value());
  EXPECT_THAT(GetVerdictKinds(*model), Contains(kChangingDynamics));
}

TEST(JumpFit, ScalesSizesWithMultiplicativeNoise) {
  const Rows logarithms = SimulateOuWithJumps({.size_sd = 0.4});
  const ModelPtr model = FitTrack(logarithms.array().exp(), kJumpTimeStep);
  const Jumps jumps = model->description().equations[0].jumps.value_or(Jumps{});
  EXPECT_GT(jumps.reference_diffusion, 0);
  EXPECT_NEAR(jumps.rate, 0.6, 4 * jumps.rate_standard_error);
  EXPECT_LT(jumps.rate_standard_error, 0.25);
}

TEST(JumpFit, FindsSimultaneousJumpsAndTheCoordinateWithout) {
  const ModelPtr model =
      FitTrack(SimulateJumpTrack(OuDrift, Vector{{1, -1, 0}}, {}), kJumpTimeStep);
  const std::vector<Equation>& equations = model->description().equations;
  ExpectJumps(equations[0], {});
  EXPECT_NEAR(equations[1].jumps.value_or(Jumps{}).shared_rate, 0.6, 0.12);
  EXPECT_FALSE(equations[2].jumps.has_value());
  // The jumps cancel in x1 + x2, whose stationary variance is that of the diffusion alone.
  Rows final_states(2000, 3);
  SimulatePaths(
      *model, Vector::Zero(3), {.duration = 4, .step = 4, .paths = final_states.rows()},
      [&](const PathPiece& piece) { final_states.row(piece.path) = piece.states.bottomRows(1); });
  EXPECT_NEAR((final_states.col(0) + final_states.col(1)).array().square().mean(), 0.09, 0.02);
  EXPECT_NEAR(final_states.col(0).array().square().mean(), 0.045 + 0.075, 0.025);
}

TEST(JumpFit, AppendAddsEvidenceToAStoredModel) {
  ModelPtr model = FitTrack(SimulateOuWithJumps({.row_count = 300'000}), kJumpTimeStep);
  const Jumps before = model->description().equations[0].jumps.value_or(Jumps{});
  Observations appended(MakeSystem(1));
  appended.AddTrack("b", SimulateOuWithJumps({.row_count = 25'000, .seed = 2}), kJumpTimeStep);
  model = Append(*Model::Deserialize(model->Serialize()), std::move(appended));
  ExpectJumps(model->description().equations[0], {});
  const Jumps after = model->description().equations[0].jumps.value_or(Jumps{});
  EXPECT_NEAR(after.rate_standard_error / before.rate_standard_error, std::sqrt(300.0 / 325), 0.02);
}

TEST(JumpFit, PredictionsIncludeTheMeanAndVarianceOfJumps) {
  const Rows states = SimulateOuWithJumps({.mean_size = 0.5, .size_sd = 0.2});
  const Vector times = Vector::LinSpaced(states.rows(), 0, kJumpTimeStep * (states.rows() - 1));
  const std::vector<std::int64_t> lengths = {states.rows()};
  const Prediction prediction = Predict(*FitTrack(states, kJumpTimeStep),
                                        {states, std::span(times.data(), times.size()), lengths});
  const Eigen::ArrayXd z_scores = (states - prediction.mean).array() / prediction.sd.array();
  EXPECT_NEAR(z_scores.mean(), 0, 0.02);
  EXPECT_NEAR(z_scores.square().mean(), 1, 0.06);
}

}  // namespace
}  // namespace driftfield
