// The default estimator, through the public interface, on data with a known answer.
#include <tbb/global_control.h>

#include <numbers>

#include "tests/core/estimation/fitting.h"

namespace driftfield {
namespace {

TEST(Auto, RecoversPolynomialCoefficientsInInputUnits) {
  const ModelPtr model = FitTrack(SimulateLorenzTrack(), 0.01);
  ExpectTerms(*model, 0, {{"x1", -10}, {"x2", 10}});
  ExpectTerms(*model, 1, {{"x1", 28}, {"x2", -1}, {"x1*x3", -1}});
  ExpectTerms(*model, 2, {{"x3", -8.0 / 3}, {"x1*x2", 1}});
  EXPECT_THAT(GetVerdictKinds(*model), IsEmpty());
  for (const Equation& equation : model->description().equations) {
    EXPECT_FALSE(equation.state_dependent_diffusion);
    EXPECT_NEAR(equation.mean_diffusion, 0.125, 0.01);
  }
}

TEST(Auto, FitsNonPolynomialDrifts) {
  const std::map<std::string, DriftFunction> systems = {
      {"saturating",
       [](const Vector& x) {
         return Vector{{-2 * std::tanh(2 * x[0]) + x[1], -x[1]}};
       }},
      {"ridge",
       [](const Vector& x) {
         return Vector{{-x[0] + 2 * std::sin(2 * x[0] - 3 * x[1]), -x[1] + x[0]}};
       }},
      {"kink",
       [](const Vector& x) {
         return Vector{{2 * x[1], -x[1] - x[0] - 5 * std::max(x[0], 0.0)}};
       }},
      {"potential", [](const Vector& x) -> Vector {
         const Vector a = x - Vector{{0.6, 0}};
         const Vector b = x + Vector{{0.5, 0.4}};
         return -x - 5 * std::exp(-3 * a.squaredNorm()) * a -
                5 * std::exp(-3 * b.squaredNorm()) * b;
       }}};
  for (const auto& [name, drift] : systems) {
    const Rows states = SimulateTrack(drift, Vector::Zero(2), {30'000, 0.04, 0.8, 4});
    const ModelPtr model = FitTrack(states, 0.04);
    EXPECT_LT(ComputeDriftError(*model, drift, states), name == "potential" ? 0.3 : 0.1) << name;
    const Equation& equation = model->description().equations[name == "kink" ? 1 : 0];
    const std::map<std::string, std::string> functions = {
        {"saturating", "tanh("}, {"ridge", "sin("}, {"kink", "Abs(x1)"}};
    EXPECT_EQ(equation.closed_form, functions.contains(name)) << equation.drift_formula.sympy;
    if (functions.contains(name)) {
      EXPECT_THAT(equation.drift_formula.sympy, HasSubstr(functions.at(name)));
    }
    EXPECT_THAT(GetVerdictKinds(*model), IsEmpty()) << name;
  }
}

TEST(Auto, FitsASigmoidTimesAnOffsetCoordinate) {
  const auto drift = [](const Vector& x) {
    return Vector{{-4 * std::tanh(3 * x[0]) * (x[1] - 48), 50 - x[1]}};
  };
  const Rows states = SimulateTrack(drift, Vector{{0, 50}}, {40'000, 0.005, 1, 2});
  const ModelPtr model = FitTrack(states, 0.005);
  const Rows points{{0.3, 50}, {-0.3, 49.3}, {0.2, 51}, {-0.6, 49}};
  const Evaluation evaluation = model->Evaluate(points, {.standard_errors = true});
  for (Index i = 0; i < points.rows(); ++i) {
    EXPECT_NEAR(evaluation.drift(i, 0), drift(points.row(i))[0],
                3 * evaluation.standard_errors(i, 0))
        << i;
    EXPECT_LT(evaluation.standard_errors(i, 0), 0.4) << i;
  }
}

// The fraction of true values within the 95% intervals, averaged over the seeds.
double ComputeCoverage(const DriftFunction& drift, Index dimension, TrackOptions track,
                       int seed_count) {
  double coverage_sum = 0;
  for (int run = 0; run < seed_count; ++run, ++track.seed) {
    const Rows states = SimulateTrack(drift, Vector::Ones(dimension), track);
    const Rows points = SubsampleStates(states);
    const Evaluation evaluation =
        FitTrack(states, track.time_step)->Evaluate(points, {.standard_errors = true});
    Rows errors = evaluation.drift;
    for (Index i = 0; i < points.rows(); ++i) errors.row(i) -= drift(points.row(i));
    coverage_sum +=
        (errors.array().abs() < 1.96 * evaluation.standard_errors.array()).cast<double>().mean();
  }
  return coverage_sum / seed_count;
}

TEST(Auto, IntervalsHaveNominalCoverage) {
  EXPECT_THAT(ComputeCoverage(HopfDrift, 2, {4000, 0.05, 0.4}, 8),
              testing::AllOf(Gt(0.88), Lt(0.995)));
}

TEST(Auto, IntervalsCoverTheWeakCouplingsOfADenseNetwork) {
  std::mt19937_64 random(3);
  const Matrix weights = SampleNormalMatrix(6, 6, random);
  const auto drift = [&](const Vector& x) -> Vector {
    return weights * Vector(x.array().tanh()) - x;
  };
  EXPECT_GT(ComputeCoverage(drift, 6, {5000, 0.05, 0.6}, 2), 0.88);
}

TEST(Auto, RarelySelectsASpuriousTerm) {
  int false_walk_count = 0;
  int false_decay_count = 0;
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    const TrackOptions track{2000, 0.1, 1, 2, seed};
    const ModelPtr walk_model = FitTrack(SimulateTrack(ZeroDrift, Vector::Zero(2), track), 0.1);
    const std::vector<Verdict>& verdicts = walk_model->description().verdicts;
    false_walk_count +=
        verdicts.size() == 1 && verdicts[0].kind == kNoDrift && verdicts[0].subjects.size() == 2
            ? 0
            : 1;
    const ModelPtr ou_model = FitTrack(SimulateTrack(OuDrift, Vector::Zero(1), track), 0.1);
    false_decay_count +=
        GetTerms(*ou_model, 0).size() == 1 && GetTerms(*ou_model, 0).contains("x1") ? 0 : 1;
  }
  EXPECT_LE(false_walk_count, 1);
  EXPECT_LE(false_decay_count, 1);
}

TEST(Auto, DoesNotDependOnUnitsOrOrder) {
  const DriftFunction drift = [](const Vector& x) {
    return Vector{{3 / (1 + x[1] * x[1]) - x[0], std::tanh(x[0] - 1) - x[1]}};
  };
  const Rows states = SimulateTrack(drift, Vector::Ones(2), {6000, 0.05, 0.6});
  const Eigen::RowVector2d scales(-1e4, 1e-3);
  const auto convert = [&](const Rows& x) -> Rows {
    return ((x.array() + 70).rowwise() * scales.array()).rowwise().reverse();
  };
  Observations original(MakeSystem(2));
  Observations transformed(MakeSystem(2));
  for (const Index first : {0, 3000}) {
    original.AddTrack("", states.middleRows(first, 3000), 0.05);
    transformed.AddTrack("", convert(states.middleRows(3000 - first, 3000)), 3.0);
  }
  const Evaluation a =
      Fit(std::move(original))->Evaluate(SubsampleStates(states), {.standard_errors = true});
  const Rows b = Fit(std::move(transformed))
                     ->Evaluate(convert(SubsampleStates(states)))
                     .drift.rowwise()
                     .reverse();
  const Rows restored = 60 * (b.array().rowwise() / scales.array());
  EXPECT_LT((restored - a.drift).norm(), 0.05 * a.standard_errors.norm());
}

TEST(Auto, IsIndependentOfTheThreadCount) {
  const Rows states =
      AddMeasurementNoise(SimulateTrack(HopfDrift, Vector::Ones(2), {20'000}), 0.05);
  const std::string parallel_bytes = FitTrack(states, 0.05)->Serialize();
  const tbb::global_control single_thread(tbb::global_control::max_allowed_parallelism, 1);
  EXPECT_TRUE(FitTrack(states, 0.05)->Serialize() == parallel_bytes);
}

TEST(Auto, CorrectsForMeasurementNoise) {
  const Rows states = SimulateDoubleWellTrack();
  const ModelPtr model = FitTrack(AddMeasurementNoise(states, 0.2), 0.05);
  EXPECT_THAT(GetVerdictKinds(*model), ElementsAre(kMeasurementNoise));
  EXPECT_NEAR(model->description().equations[0].measurement_variance, 0.04, 0.003);
  EXPECT_NEAR(model->description().equations[0].mean_diffusion, 0.245, 0.03);
  EXPECT_LT(ComputeDriftError(*model, DoubleWellDrift, states), 0.35);
}

TEST(Auto, IntegratesTheFlowOverLongTimeSteps) {
  const Rows states = SimulateTrack(Lorenz63Drift, kLorenzInitialState, {3000, 0.09, 0.5, 90});
  const ModelPtr model = FitTrack(states, 0.09);
  EXPECT_LT(ComputeDriftError(*model, Lorenz63Drift, states), 0.003);
  EXPECT_THAT(GetVerdictKinds(*model), ElementsAre(kCoarseSampling));

  const ModelPtr ou_model =
      FitTrack(SimulateTrack(OuDrift, Vector::Zero(1), {10'000, 1, 1, 20}), 1);
  ExpectTerms(*ou_model, 0, {{"x1", -1}});
  EXPECT_THAT(GetVerdictKinds(*ou_model), ElementsAre(kCoarseSampling));
}

TEST(Auto, QuadratureIsUnbiasedAtLowNoise) {
  const Rows states = SimulateTrack(Lorenz63Drift, kLorenzInitialState, {4000, 0.01, 0.005, 400});
  const ModelPtr model = FitTrack(states, 0.01);
  ExpectTerms(*model, 1, {{"x1", 28}, {"x2", -1}, {"x1*x3", -1}});
  EXPECT_NEAR(model->description().equations[1].mean_diffusion / 1.25e-5, 1, 0.1);
  EXPECT_THAT(GetVerdictKinds(*model), IsEmpty());
}

TEST(Auto, DiscretizationErrorDoesNotMakeTheDiffusionStateDependent) {
  const Rows states = SimulateTrack(Lorenz63Drift, kLorenzInitialState, {2'000'000, 0.016, 2, 4});
  const ModelPtr model = FitTrack(states, 0.016);
  for (const Equation& equation : model->description().equations)
    EXPECT_FALSE(equation.state_dependent_diffusion);
}

TEST(Auto, InflatesErrorsForIndependentRows) {
  const ModelPtr model = FitTrack(SimulateTrack(OuDrift, Vector::Zero(1), {5000, 6, 1, 60}), 6);
  EXPECT_THAT(GetVerdictKinds(*model), Contains(kCoarseSampling));
  const Evaluation evaluation = model->Evaluate(Rows::Ones(1, 1), {.standard_errors = true});
  EXPECT_NEAR(evaluation.drift(0, 0), -1, 2.5 * evaluation.standard_errors(0, 0));
}

TEST(Auto, UsesUnevenTimesAndSnapshots) {
  const Rows dense_states =
      SimulateTrack(Lorenz63Drift, kLorenzInitialState, {30'000, 0.002, 0.5, 2});
  std::mt19937_64 random(3);
  std::vector<Index> retained_rows;
  std::vector<double> times;
  for (Index row = 0; row < dense_states.rows(); row += 1 + static_cast<Index>(random() % 9)) {
    retained_rows.push_back(row);
    times.push_back(0.002 * static_cast<double>(row));
  }
  Observations uneven(MakeSystem(3));
  uneven.AddTrack("", dense_states(retained_rows, Eigen::all), times);
  EXPECT_LT(ComputeDriftError(*Fit(std::move(uneven)), Lorenz63Drift, dense_states), 0.006);

  Observations snapshots(MakeSystem(1));
  snapshots.AddSnapshots(SimulateTrack(OuDrift, Vector::Zero(1), {16'000, 0.125, 1}), 0.125);
  ExpectTerms(*Fit(std::move(snapshots)), 0, {{"x1", -1}});
}

TEST(Auto, ExcludesOutlierRows) {
  const Rows states = SimulateLorenzTrack();
  Rows corrupted = states;
  corrupted(500, 0) = 1e9;
  corrupted.middleRows(900, 3).setConstant(-9999);
  corrupted(3000, 2) += 5;
  const ModelPtr model = FitTrack(corrupted, 0.01);
  EXPECT_THAT(GetVerdictKinds(*model), ElementsAre(kOutliers));
  EXPECT_LT(ComputeDriftError(*model, Lorenz63Drift, states), 0.005);
}

TEST(Auto, FitsADiffusionThatSpansDecades) {
  // The exponential of a decaying coordinate has the drift x (1/2 - log x), and D = x^2 / 2.
  const Rows states = SimulateTrack(OuDrift, Vector::Zero(1), {60'000, 0.02, 1, 1}).array().exp();
  const ModelPtr model = FitTrack(states, 0.02);
  const Rows points = Vector{{0.2, 0.5, 1, 2, 4}};
  const Evaluation evaluation =
      model->Evaluate(points, {.standard_errors = true, .diffusion = true});
  for (Index i = 0; i < points.rows(); ++i) {
    const double x = points(i, 0);
    EXPECT_NEAR(evaluation.diffusion(i, 0) / (x * x / 2), 1, 0.1) << x;
    EXPECT_NEAR(evaluation.drift(i, 0), x * (0.5 - std::log(x)),
                3.5 * evaluation.standard_errors(i, 0))
        << x;
    EXPECT_LT(evaluation.standard_errors(i, 0), 0.2 * x) << x;
  }
  EXPECT_THAT(GetVerdictKinds(*model), IsEmpty());
}

TEST(Auto, EstimatesNoiseCorrelation) {
  const Rows states =
      SimulateTrack(OuDrift, Vector::Zero(2), {10'000, 0.05, 1, 1}) * Rows{{1, 0.6}, {0, 0.8}};
  const Rows diffusion =
      FitTrack(states, 0.05)->Evaluate(Rows::Zero(1, 2), {.diffusion = true}).diffusion;
  EXPECT_LT((diffusion - Rows{{0.5, 0.3, 0.3, 0.5}}).cwiseAbs().maxCoeff(), 0.03);
}

TEST(Auto, FitsHarmonicsOfPeriodicCoordinates) {
  const DriftFunction drift = [](const Vector& x) {
    return Vector{{1 + std::sin(x[1] - x[0]), 3 - std::sin(2 * x[1])}};
  };
  System system = MakeSystem(2);
  for (Coordinate& coordinate : system.coordinates) coordinate.period = 2 * std::numbers::pi;
  const Rows wrapped = SimulateTrack(drift, Vector::Zero(2), {}).unaryExpr([](double x) {
    return std::remainder(x, 2 * std::numbers::pi);
  });
  const ModelPtr model = FitTrack(wrapped, 0.05, system);
  ExpectTerms(*model, 0, {{"1", 1}, {"sin(x1 - x2)", -1}});
  ExpectTerms(*model, 1, {{"1", 3}, {"sin(2*x2)", -1}});
}

// A drift of zero has the error 1, and least squares on the true cubic about 0.5.
TEST(Auto, EstimatesADoubleWellWhoseTermsAreNotSignificantSingly) {
  constexpr int kRecordCount = 60;
  double error_sum = 0;
  for (std::uint64_t seed = 0; seed < kRecordCount; ++seed) {
    const Rows states = SimulateTrack(DoubleWellDrift, Vector::Ones(1),
                                      {.row_count = 500, .noise_amplitude = 0.7, .seed = seed});
    error_sum += ComputeRelativeDriftError(FitTrack(states, 0.05)->Evaluate(states).drift,
                                           DoubleWellDrift, states);
  }
  EXPECT_LT(error_sum / kRecordCount, 0.65);
}

TEST(Auto, FitsThirtyRows) {
  const Evaluation evaluation =
      FitTrack(SimulateTrack(OuDrift, Vector::Zero(1), {30, 0.2}), 0.2)
          ->Evaluate(Rows::Constant(1, 1, 0.2), {.standard_errors = true});
  EXPECT_NEAR(evaluation.drift(0, 0), -0.2, 3 * evaluation.standard_errors(0, 0));
}

TEST(Auto, IncrementalAppendsMatchOneFit) {
  constexpr Index kBatchRowCount = 150'000;
  const Rows states = SimulateDoubleWellTrack(6 * kBatchRowCount);
  ModelPtr model = FitTrack(states.topRows(kBatchRowCount), 0.05);
  for (Index first = kBatchRowCount; first < states.rows(); first += kBatchRowCount) {
    Observations appended(MakeSystem(1));
    appended.AddTrack("", states.middleRows(first, kBatchRowCount), 0.05);
    model = Model::Deserialize(Append(*model, std::move(appended))->Serialize());
  }
  const Rows points = SubsampleStates(SubsampleStates(states));
  const Evaluation single_fit = FitTrack(states, 0.05)->Evaluate(points, {.standard_errors = true});
  const Evaluation incremental_fit = model->Evaluate(points, {.standard_errors = true});
  EXPECT_LT((incremental_fit.drift - single_fit.drift).norm(), single_fit.standard_errors.norm());
  EXPECT_NEAR(incremental_fit.standard_errors.norm() / single_fit.standard_errors.norm(), 1, 0.4);
}

TEST(Auto, IsStableUnderLargeMeasurementNoise) {
  for (std::uint64_t seed = 1; seed <= 5; ++seed) {
    const Rows states =
        SimulateTrack(DoubleWellDrift, Vector::Ones(1), {20'000, 0.05, 0.7, 5, seed});
    const ModelPtr model = FitTrack(AddMeasurementNoise(states, 0.3), 0.05);
    EXPECT_LT(ComputeDriftError(*model, DoubleWellDrift, states), 0.45) << seed;
    EXPECT_THAT(GetVerdictKinds(*model), ElementsAre(kMeasurementNoise)) << seed;
  }
}

TEST(Auto, FitsASlowCoordinateCoupledToAnUnresolvedOne) {
  const DriftFunction drift = [](const Vector& x) {
    return Vector{{x[0] - std::pow(x[0], 3), 60 * (std::tanh(x[0]) - x[1])}};
  };
  const Rows states = SimulateTrack(drift, Vector::Ones(2), {20'000, 0.1, 0.7, 40});
  const ModelPtr model = FitTrack(states, 0.1);
  EXPECT_THAT(GetVerdictKinds(*model), Contains(kCoarseSampling));
  const Rows points = SubsampleStates(states);
  const Rows evaluation = model->Evaluate(points).drift;
  const Vector expected = points.col(0).array() - points.col(0).array().cube();
  EXPECT_LT((evaluation.col(0) - expected).norm(), 0.3 * expected.norm());
}

TEST(Auto, FitsAFastLowNoiseCoordinateWithTheFlow) {
  const DriftFunction drift = [](const Vector& x) {
    return Vector{{-x[1] - x[2], x[0] + 0.2 * x[1], 0.2 + x[2] * (x[0] - 5.7)}};
  };
  const Rows states = SimulateTrack(drift, Vector{{5, 0, 0}}, {3000, 0.4, 0.01, 80});
  EXPECT_LT(ComputeDriftError(*FitTrack(states, 0.4), drift, states), 0.05);
}

TEST(Auto, FitsExponentialGrowthOverFourDecades) {
  for (std::uint64_t seed = 1; seed <= 4; ++seed) {
    const DriftFunction log_drift = [](const Vector&) { return Vector{{0.5 - 0.3 * 0.3 / 2}}; };
    const Rows prices =
        SimulateTrack(log_drift, Vector::Zero(1), {5000, 0.004, 0.3, 1, seed}).array().exp();
    const ModelPtr model = FitTrack(prices, 0.004);
    ExpectTerms(*model, 0, {{"x1", 0.5}});
    const Rows middle = prices.row(2500);
    const double diffusion = model->Evaluate(middle, {.diffusion = true}).diffusion(0, 0);
    EXPECT_NEAR(diffusion / std::pow(0.3 * middle(0, 0), 2), 0.5, 0.1) << seed;
  }
}

TEST(Auto, CoefficientErrorsCoverAnOmittedLowerPower) {
  const DriftFunction drift = [](const Vector& x) {
    return Vector{{-x[0] - 2 * std::pow(x[0], 3)}};
  };
  int covered_count = 0;
  int selected_count = 0;
  for (std::uint64_t seed = 1; seed <= 30; ++seed) {
    const auto terms = GetTerms(
        *FitTrack(SimulateTrack(drift, Vector::Zero(1), {8000, 0.02, 1, 2, seed}), 0.02), 0);
    if (!terms.contains("x1^3")) continue;
    ++selected_count;
    covered_count +=
        std::abs(terms.at("x1^3").coefficient + 2) < 3 * terms.at("x1^3").standard_error;
  }
  EXPECT_GT(selected_count, 10);
  EXPECT_GE(covered_count, 0.8 * selected_count);
}

TEST(Auto, ReportsTheExplainedVarianceFraction) {
  const ModelPtr model = FitTrack(SimulateTrack(OuDrift, Vector::Zero(1), {20'000, 0.1, 1}), 0.1);
  EXPECT_NEAR(model->description().equations[0].explained_share, (1 - std::exp(-0.1)) / 2, 0.01);
}

}  // namespace
}  // namespace driftfield
