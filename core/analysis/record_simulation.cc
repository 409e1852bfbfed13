#include "core/analysis/record_simulation.h"

#include <cmath>
#include <random>

#include "core/dynamics/ensemble.h"
#include "core/dynamics/simulation_plan.h"
#include "core/errors.h"

namespace driftfield {
namespace {

constexpr double kMaxMeanStepsPerRow = 256;
constexpr int kExposureSubsteps = 8;
constexpr Index kRowsPerProgressReport = 256;

// Joins the tracks on one clock, with a median step between them.
std::vector<double> ComputeJoinedTimes(const Description& description, const Chunk& rows) {
  std::vector<double> times(rows.states.rows());
  for (Index row = 1; row < rows.states.rows(); ++row) {
    const double step = rows.steps[row - 1];
    times[row] =
        std::nextafter(times[row - 1] + (step > 0 ? step : description.typical_step), HUGE_VAL);
  }
  return times;
}

// Every covariate, the time included, follows its column of `rows`.
CovariatePath MakeRecordedPath(const Description& description, const Chunk& rows,
                               const std::vector<double>& times) {
  System system = description.GetObservedSystem();
  Scenario scenario;
  for (Index k = 0; k < std::ssize(system.covariates); ++k) {
    Covariate& covariate = system.covariates[k];
    covariate = {.name = std::to_string(k), .period = covariate.period};
    const auto values = rows.states.col(system.dimension() + k);
    scenario.covariates.push_back({covariate.name, {values.begin(), values.end()}, times});
  }
  return {system, scenario, times.back()};
}

// Missing values and velocities come from the nearest state of the description's sample.
Vector CompleteState(const Rows& sample, Index dimension, const Vector& observed) {
  if (observed.size() == dimension && observed.allFinite()) return observed;
  Eigen::ArrayXd distances = Eigen::ArrayXd::Zero(sample.rows());
  for (Index k = 0; k < observed.size(); ++k) {
    const Eigen::ArrayXd squares = (sample.col(k).array() - observed[k]).square();
    if (std::isfinite(observed[k])) distances += squares / (squares.mean() + 1e-300);
  }
  Index nearest = 0;
  distances.minCoeff(&nearest);
  Vector state = sample.row(nearest).head(dimension);
  state.head(observed.size()) =
      observed.array().isFinite().select(observed, state.head(observed.size()));
  return state;
}

void AddMeasurementErrors(const ModelData& model, const Chunk& rows, std::mt19937_64& generator,
                          Matrix& record) {
  const System system = model.description.GetObservedSystem();
  const MeasurementModel& measurement = model.measurement;
  const std::vector<Equation>& equations = model.description.equations;
  std::normal_distribution<double> normal;
  for (Index k = 0, error_column = system.point_size(); k < record.cols(); ++k) {
    Eigen::ArrayXd variances = Eigen::ArrayXd::Zero(record.rows());
    if (measurement.variance.size() > 0) {
      variances = measurement.variance[k] +
                  measurement.relative_variance[k] * record.col(k).array().square();
      if (!system.coordinates[k].error_column.empty())
        variances +=
            (measurement.error_scale[k] * rows.states.col(error_column++)).array().square();
    } else if (const Index i = system.structure.empty() ? k : system.structure.unit[k];
               i < std::ssize(equations)) {
      variances += equations[i].measurement_variance;
    }
    for (Index row = 0; row < record.rows(); ++row) {
      if (variances[row] > 0) record(row, k) += std::sqrt(variances[row]) * normal(generator);
    }
  }
}

}  // namespace

std::vector<Matrix> SimulateRecords(const ModelData& model, const Chunk& rows, Index record_count,
                                    std::uint64_t seed, const Progress& progress) {
  const Index n = rows.states.rows();
  const Index d = model.description.GetObservedSystem().dimension();
  const Rows& sample = model.description.sample;
  const Index state_size = model.description.system.dimension();
  const std::vector<double> times = ComputeJoinedTimes(model.description, rows);
  const CovariatePath covariates = MakeRecordedPath(model.description, rows, times);
  const double max_step = ChooseInnerStep(model, sample.row(0).head(state_size), covariates);
  if (!(times.back() <= kMaxMeanStepsPerRow * max_step * static_cast<double>(n))) {
    throw LimitExceeded(
        "a simulation of the model's record needs {:.3g} steps for each row, over the limit of {}",
        times.back() / max_step / static_cast<double>(n), kMaxMeanStepsPerRow);
  }
  Ensemble ensemble(model, seed, covariates);
  const auto advance = [&](double duration) {
    const double count = SimulationPlan::CountStepsOver(duration, max_step);
    if (duration > 0) ensemble.Advance(duration / count, static_cast<std::int64_t>(count));
  };
  std::vector<Matrix> records(record_count, Matrix(n, d));
  Matrix values;
  for (Index row = 0; row < n; ++row) {
    if (progress && row % kRowsPerProgressReport == 0)
      progress("simulating", static_cast<double>(row) / static_cast<double>(n));
    const double step = row > 0 ? rows.steps[row - 1] : 0;
    const double exposure = std::min(model.measurement.exposure, step);
    if (step == 0) {
      const Vector start = CompleteState(sample, state_size, rows.states.row(row).head(d));
      ensemble.set_elapsed_time(times[row]);
      ensemble.Reset(0, start.transpose().replicate(record_count, 1), ensemble.steps_taken(),
                     ensemble.colored_noise());
    }
    advance(step - exposure);
    values = ensemble.states().leftCols(d);
    // The mean over the exposure, by the midpoint rule.
    for (int i = 0; i < kExposureSubsteps && exposure > 0; ++i) {
      advance(exposure / (2 * kExposureSubsteps));
      values += (ensemble.states().leftCols(d) - values) / (i + 1);
      advance(exposure / (2 * kExposureSubsteps));
    }
    for (Index i = 0; i < record_count; ++i) records[i].row(row) = values.row(i);
  }
  std::mt19937_64 generator(seed);
  for (Matrix& record : records) {
    if (!record.allFinite()) {
      throw FailedPrecondition("a simulation of the model's record overflowed at the step {:.3g}",
                               max_step);
    }
    AddMeasurementErrors(model, rows, generator, record);
  }
  return records;
}

}  // namespace driftfield
