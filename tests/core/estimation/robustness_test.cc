// Data on which a plain fit gives a confident wrong answer: dense, censored, discrete, duplicated
// or unevenly sampled ones, and changes that arrive in small appends.
#include "core/diagnostics/linearity_test.h"
#include "driftfield/dynamics.h"
#include "tests/core/estimation/fitting.h"

namespace driftfield {
namespace {

using ::testing::Not;

constexpr double kStep = 0.02;

// V = -rate x, and D = 1.
Rows SimulateUnitOu(Index row_count, std::uint64_t seed, double rate = 1) {
  return SimulateTrack([rate](const Vector& x) -> Vector { return -rate * x; }, Vector::Zero(1),
                       {row_count, kStep, M_SQRT2, 1, seed});
}

void ExpectUnitOu(const Model& model) {
  ExpectTerms(model, 0, {{"x1", -1}});
  EXPECT_NEAR(model.description().equations[0].mean_diffusion, 1, 0.05);
}

Observations MakeTrack(const Rows& states, double step = kStep) {
  Observations data(MakeSystem(states.cols()));
  data.AddTrack("track", states, step);
  return data;
}

ModelPtr AppendInBatches(ModelPtr model, const Rows& states, Index batch_rows,
                         double step = kStep) {
  for (Index first = 0; first < states.rows(); first += batch_rows)
    model = Append(*Model::Deserialize(model->Serialize()),
                   MakeTrack(states.middleRows(first, batch_rows), step));
  return model;
}

// Too large to retain its rows.
ModelPtr GetLargeOuModel() {
  static const ModelPtr model = Fit(MakeTrack(SimulateUnitOu(300'000, 1)));
  return model;
}

DriftFunction MakeDenseDrift(Index d, double cubic) {
  std::mt19937_64 random(3);
  const Matrix matrix =
      0.5 / std::sqrt(d) * SampleNormalMatrix(d, d, random) - Matrix::Identity(d, d);
  return [=](const Vector& x) -> Vector {
    Vector drift = matrix * x;
    drift[0] -= cubic * std::pow(x[0], 3);
    return drift;
  };
}

TEST(DenseSystem, LinearityTestRejectsOneCubicTermOnly) {
  for (const double cubic : {0.0, 2.0}) {
    const Rows states =
        SimulateTrack(MakeDenseDrift(6, cubic), Vector::Zero(6), {20'000, 0.05, 1, 2});
    EXPECT_EQ(IsConsistentWithLinearModel(DatasetSample(*MakeTrack(states).Finish()), {}),
              cubic == 0);
  }
}

// Least squares on p parameters has the mean squared error p G^2 / T in each coordinate.
void ExpectLeastSquaresAccuracy(const Model& model, const DriftFunction& drift,
                                const Rows& states) {
  const Rows points = SubsampleStates(states);
  const Evaluation result = model.Evaluate(points, {.standard_errors = true});
  Rows errors = result.drift;
  for (Index i = 0; i < points.rows(); ++i) errors.row(i) -= drift(points.row(i));
  const double expected = static_cast<double>(states.cols() + 1) / model.description().duration;
  EXPECT_LT(errors.cwiseAbs2().mean(), 1.6 * expected);
  EXPECT_GT((errors.array().abs() < 1.96 * result.standard_errors.array()).cast<double>().mean(),
            0.88);
  EXPECT_THAT(GetVerdictKinds(model), IsEmpty());
}

TEST(DenseSystem, MatchesLeastSquaresInAFitAndAfterAppends) {
  const DriftFunction drift = MakeDenseDrift(12, 0);
  const Rows states = SimulateTrack(drift, Vector::Zero(12), {90'000, 0.05, 1, 2});
  const ModelPtr model = Fit(MakeTrack(states.topRows(45'000), 0.05));
  ExpectLeastSquaresAccuracy(*model, drift, states);
  ExpectLeastSquaresAccuracy(*AppendInBatches(model, states.bottomRows(45'000), 9000, 0.05), drift,
                             states);
}

TEST(DenseSystem, MatchesLeastSquaresWithANonlinearTerm) {
  const DriftFunction drift = MakeDenseDrift(10, 0.5);
  const Rows states = SimulateTrack(drift, Vector::Zero(10), {60'000, 0.05, 1, 2});
  ExpectLeastSquaresAccuracy(*FitTrack(states, 0.05), drift, states);
}

TEST(Censoring, ExcludesStepsNearAClippedValue) {
  const ModelPtr model = FitTrack(SimulateUnitOu(50'000, 2).cwiseMin(1.5), kStep);
  ExpectUnitOu(*model);
  ASSERT_THAT(GetVerdictKinds(*model), ElementsAre(kWall));
  EXPECT_THAT(model->description().verdicts[0].message, HasSubstr("values are clipped at 1.5"));
}

TEST(Censoring, ExcludesStepsNearTheEdgeOfAFieldOfView) {
  const Rows states = SimulateUnitOu(100'000, 3);
  Observations data(MakeSystem(1));
  for (Index row = 0, first = 0; row < states.rows(); ++row) {
    if (std::abs(states(row, 0)) < 1.5) continue;
    data.AddTrack("", states.middleRows(first, row - first), kStep);
    first = row + 1;
  }
  const ModelPtr model = Fit(std::move(data));
  ExpectUnitOu(*model);
  ASSERT_THAT(GetVerdictKinds(*model), ElementsAre(kWall));
  EXPECT_THAT(model->description().verdicts[0].message, HasSubstr("tracks are lost"));
}

TEST(Duplicates, CopiesOfShortTracksCountOnce) {
  const Rows states = SimulateUnitOu(6000, 4);
  const auto fit_copies = [&](int copy_count) {
    Observations data(MakeSystem(1));
    for (Index first = 0; first < copy_count * states.rows(); first += 4)
      data.AddTrack("", states.middleRows(first % states.rows(), 4), kStep);
    return Fit(std::move(data));
  };
  const ModelPtr single = fit_copies(1), repeated = fit_copies(5);
  EXPECT_THAT(GetVerdictKinds(*single), ::testing::Not(Contains(kDuplicates)));
  EXPECT_THAT(GetVerdictKinds(*repeated), Contains(kDuplicates));
  // The rows at the boundaries between copies remain. Five whole copies would give a ratio of 0.45.
  EXPECT_NEAR(*repeated->description().equations[0].mean_diffusion_se /
                  *single->description().equations[0].mean_diffusion_se,
              1, 0.1);
}

TEST(Duplicates, CopiesOfATrackGiveTheFitOfOne) {
  const Rows states = SimulateUnitOu(2000, 4);
  Observations data(MakeSystem(1));
  for (int copy = 0; copy < 5; ++copy) data.AddTrack("", states, kStep);
  const ModelPtr model = Fit(std::move(data));
  EXPECT_TRUE(model->Evaluate(states).drift == FitTrack(states, kStep)->Evaluate(states).drift);
  EXPECT_THAT(model->description().verdicts.back().message, HasSubstr("8000 rows repeat"));
}

TEST(Duplicates, ShortTracksOfCountsThatCoincideAreKept) {
  const Rows states = (2 * SimulateUnitOu(60'000, 5)).array().round();
  Observations data(MakeSystem(1));
  for (Index first = 0; first < states.rows(); first += 12)
    data.AddTrack("", states.middleRows(first, 12), kStep);
  EXPECT_THAT(GetVerdictKinds(*Fit(std::move(data))), Not(Contains(kDuplicates)));
}

TEST(Duplicates, RowsThatAreAppendedAgainDoNotReduceTheError) {
  const ModelPtr model = AppendInBatches(GetLargeOuModel(), SimulateUnitOu(300'000, 1), 50'000);
  EXPECT_THAT(GetVerdictKinds(*model), Contains(kDuplicates));
  EXPECT_GT(GetTerms(*model, 0)["x1"].standard_error,
            0.99 * GetTerms(*GetLargeOuModel(), 0)["x1"].standard_error);
}

TEST(SmallAppends, EqualOneAppendAndFindAChangeOfRate) {
  const Rows states = SimulateUnitOu(12'000, 6, 2.5);
  const ModelPtr model = AppendInBatches(GetLargeOuModel(), states, 400);
  const ModelPtr expected = Append(*GetLargeOuModel(), MakeTrack(states));
  EXPECT_THAT(GetVerdictKinds(*model), ElementsAre(kChangingDynamics));
  EXPECT_EQ(model->description().steps, expected->description().steps);
  EXPECT_TRUE(model->Evaluate(states).drift.isApprox(expected->Evaluate(states).drift, 0.01));
}

TEST(SmallAppends, DoNotMistakeAFasterRateForMeasurementNoise) {
  const ModelPtr model = AppendInBatches(GetLargeOuModel(), SimulateUnitOu(60'000, 12, 3), 20'000);
  EXPECT_THAT(GetVerdictKinds(*model), ElementsAre(kChangingDynamics));
}

TEST(SmallAppends, CorrectForNewMeasurementNoise) {
  const ModelPtr model = AppendInBatches(
      GetLargeOuModel(), AddMeasurementNoise(SimulateUnitOu(90'000, 7), 0.3), 10'000);
  ExpectUnitOu(*model);
  EXPECT_THAT(GetVerdictKinds(*model), Contains(kMeasurementNoise));
  EXPECT_THAT(GetVerdictKinds(*model), Not(Contains(kMemory)));
}

TEST(SmallAppends, ExcludeARestingValue) {
  const ModelPtr model = AppendInBatches(GetLargeOuModel(), Rows::Constant(3000, 1, 0.5), 500);
  ExpectUnitOu(*model);
  EXPECT_THAT(GetVerdictKinds(*model), Contains(kResting));
}

// Five rows in each seven steps of the calendar.
Observations MakeWeekdayObservations(const Rows& states) {
  std::vector<double> times;
  for (Index row = 0; row < states.rows(); ++row) {
    const Index day = row + 2 * (row / 5);
    times.push_back(kStep * static_cast<double>(day));
  }
  Observations data(MakeSystem(1));
  data.AddTrack("", states, times);
  return data;
}

TEST(UnevenSampling, ReportsCalendarGapsAndGivesTheVariancePerTotalTime) {
  const ModelPtr model = Fit(MakeWeekdayObservations(SimulateUnitOu(5000, 8, 0)));
  EXPECT_THAT(GetVerdictKinds(*model), Contains(kUnevenSampling));
  EXPECT_THAT(GetVerdictKinds(*model), testing::Not(Contains(kChangingDynamics)));
  const Equation& equation = model->description().equations[0];
  EXPECT_NEAR(equation.mean_diffusion, 5.0 / 7, 0.04);
  EXPECT_NEAR(std::stod(equation.diffusion_formula.sympy), equation.mean_diffusion, 1e-4);
}

TEST(UnevenSampling, IsReportedByAFitThatStartsWithTheFilter) {
  const ModelPtr model =
      Fit(MakeWeekdayObservations(SimulateUnitOu(5000, 8, 0)), {.measurement_sds = {{"x1", 0}}});
  EXPECT_THAT(GetVerdictKinds(*model), Contains(kUnevenSampling));
}

TEST(UnevenSampling, OfAFewAppendedRowsDoesNotRescaleTheDiffusion) {
  const ModelPtr base = GetLargeOuModel();
  const ModelPtr model = Append(*base, MakeWeekdayObservations(SimulateUnitOu(1500, 8)));
  EXPECT_NEAR(model->description().equations[0].mean_diffusion,
              base->description().equations[0].mean_diffusion, 0.02);
}

TEST(UnevenSampling, ReportsRowsThatAreRecordedWhenTheValueMoves) {
  const Rows states = SimulateUnitOu(30'000, 11);
  std::vector<Index> rows = {0};
  std::vector<double> times = {0};
  for (Index row = 1; row < states.rows(); ++row) {
    if (std::abs(states(row, 0) - states(rows.back(), 0)) < 0.6) continue;
    rows.push_back(row);
    times.push_back(kStep * static_cast<double>(row));
  }
  Observations data(MakeSystem(1));
  data.AddTrack("", Rows(states(rows, Eigen::all)), times);
  EXPECT_THAT(Fit(std::move(data))->description().verdicts.at(0).message,
              HasSubstr("whenever x1 has moved by about 0.6"));
}

TEST(Verdicts, TwoRowTracksCannotBeCheckedAndEstablishNoFixedPoint) {
  const Rows states = AddMeasurementNoise(SimulateUnitOu(400'000, 9), 0.3);
  Observations data(MakeSystem(1));
  for (Index first = 0; first < states.rows(); first += 100)
    data.AddTrack("", states.middleRows(first, 2), kStep);
  const ModelPtr model = Fit(std::move(data));
  EXPECT_THAT(GetVerdictKinds(*model), Contains(kUnchecked));
  EXPECT_EQ(FindFixedPoints(*model).at(0).evidence, Evidence::kUncertain);
}

TEST(Counts, ABoundedPopulationHasNoStructureAtItsSpacing) {
  // 50 individuals switch sides alone, or by copying one or two others. Each row is the first event
  // after a whole time.
  std::mt19937_64 random(10);
  Rows states(60'000, 1);
  double count = 25;
  double time = 0;
  for (Index row = 0; row < states.rows();) {
    const double p = count / 50;
    const double up = 50 * (1 - p) * (0.01 + 0.5 * p + 0.12 * p * p);
    const double down = 50 * p * (0.01 + 0.5 * (1 - p) + 0.12 * (1 - p) * (1 - p));
    time += std::exponential_distribution(up + down)(random);
    count += std::bernoulli_distribution(up / (up + down))(random) ? 1 : -1;
    if (time > static_cast<double>(row)) states(row++, 0) = count / 25 - 1;
  }
  EXPECT_EQ(FindFixedPoints(*FitTrack(states, 1)).size(), 3);
}

TEST(SmoothFlow, FitsAFastDecayOntoAFixedPoint) {
  const DriftFunction epidemic = [](const Vector& x) {
    return Vector{{-0.5 * x[0] * x[1], 0.5 * x[0] * x[1] - 0.3 * x[1]}};
  };
  const Rows states = SimulateTrack(epidemic, Vector{{18, 10}}, {200, 0.05, 0, 200});
  EXPECT_LT(
      ComputeRelativeDriftError(FitTrack(states, 0.05)->Evaluate(states).drift, epidemic, states),
      0.01);
}

}  // namespace
}  // namespace driftfield
