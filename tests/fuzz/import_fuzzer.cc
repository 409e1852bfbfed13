// Import: a file must be rejected, or give a model that every call can use. Each bit of the file's
// last byte, which is part of the checksum, enables one function of kExercises.
#include <array>
#include <cstdint>
#include <cstdlib>

#include "driftfield/analysis.h"
#include "driftfield/dynamics.h"
#include "driftfield/filtering.h"
#include "driftfield/fit.h"
#include "proto/convert.h"
#include "server/storage/model_file.h"
#include "tests/fuzz/fuzzing.h"

namespace driftfield {
namespace {

constexpr std::int64_t kRowCount = 12;
constexpr auto kIgnoreOutput = [](auto&&...) {};

// Positive, so that any column can hold error bars.
Rows MakeRows(Index column_count) {
  return Rows::NullaryExpr(kRowCount, column_count, [](Index i, Index j) {
    return 0.5 + 0.4 * std::sin(static_cast<double>(i * i + j));
  });
}

Vector MakeStart(const Model& model) { return Vector::Constant(model.dimension(), 0.5); }

Scenario MakeScenario(const Model& model) {
  Scenario scenario;
  for (const Covariate& covariate : model.description().system.covariates) {
    scenario.time = 1;
    if (!covariate.is_time()) scenario.covariates.push_back({covariate.name, {0, 0.5}, {0, 9}});
  }
  return scenario;
}

SimulationOptions MakeSimulationOptions(const Model& model) {
  return {.duration = 1, .step = 0.5, .paths = 8, .scenario = MakeScenario(model)};
}

// Empty for a model without groups.
std::vector<std::string> GetFirstGroup(const Model& model) {
  const auto& analysis = model.description().groups;
  if (!analysis || analysis->groups.empty()) return {};
  return {analysis->groups.front().label};
}

void ExerciseEvaluation(const Model& model) {
  const Rows points = MakeRows(model.description().system.point_size());
  const auto evaluate = [&](const Model& source) {
    source.Evaluate(points, {});
    source.Evaluate(points, {.diffusion = true, .jacobians = true});
    source.Evaluate(points, {.standard_errors = true, .diffusion = true, .jacobians = true});
  };
  IgnoreExpectedErrors([&] { evaluate(model); });
  IgnoreExpectedErrors([&] { evaluate(*DrawModel(model, 0)); });
  for (const std::string& label : GetFirstGroup(model)) evaluate(*SelectGroup(model, label));
}

void ExercisePaths(const Model& model) {
  IgnoreExpectedErrors([&] {
    IntegrateTrajectory(
        model, MakeRows(model.dimension()).topRows(1),
        {.duration = 1, .step = 1, .max_steps = 50, .scenario = MakeScenario(model)}, kIgnoreOutput,
        MakeTimeoutCallback());
  });
  SimulatePaths(model, MakeStart(model), MakeSimulationOptions(model), kIgnoreOutput,
                MakeTimeoutCallback());
}

void ExerciseForecasts(const Model& model) {
  const Vector start = MakeStart(model);
  const SimulationOptions options = MakeSimulationOptions(model);
  IgnoreExpectedErrors(
      [&] { ForecastFan(model, start, options, {0.5}, kIgnoreOutput, MakeTimeoutCallback()); });
  FirstPassage(model, start, options, {1.5 * start, 9 * start}, MakeTimeoutCallback());
}

void ExerciseFixedPoints(const Model& model) {
  FindFixedPoints(model, {.scenario = MakeScenario(model)}, MakeTimeoutCallback());
}

void ExerciseStationaryState(const Model& model) {
  const Scenario scenario = MakeScenario(model);
  IgnoreExpectedErrors([&] {
    ComputeLandscape(model, MakeRows(1), {.coordinates = {0}, .scenario = scenario},
                     MakeTimeoutCallback());
  });
  ComputeEntropyProduction(model, {.scenario = scenario}, MakeTimeoutCallback());
}

void ExerciseMarkovTest(const Model& model) { TestMarkovProperty(model, 0, MakeTimeoutCallback()); }

void ExerciseFilter(const Model& model) {
  Rows values = MakeRows(model.description().GetObservedSystem().column_count());
  values(5, 0) = NAN;
  const Vector times = Vector::LinSpaced(kRowCount, 0, 1);
  const std::vector<std::string> groups = GetFirstGroup(model);
  const TrackTable table{values, {times.data(), kRowCount}, {&kRowCount, 1}, groups};
  IgnoreExpectedErrors([&] { Predict(model, table, 2, MakeTimeoutCallback()); });
  Smooth(model, table, MakeTimeoutCallback());
}

void ExerciseAppend(const Model& model) {
  Observations observations(model.description().GetObservedSystem());
  for (const std::string& label : GetFirstGroup(model)) observations.SetGroup(label);
  observations.AddTrack("", MakeRows(observations.system().column_count()), 0.05);
  Append(model, std::move(observations), MakeTimeoutCallback());
}

constexpr std::array kExercises{ExerciseEvaluation,  ExercisePaths,           ExerciseForecasts,
                                ExerciseFixedPoints, ExerciseStationaryState, ExerciseMarkovTest,
                                ExerciseFilter,      ExerciseAppend};

void ExerciseModel(const Model& model, std::uint8_t exercise_mask) {
  v1::Description description;
  wire::ToProto(model.description(), &description);
  if (Model::Deserialize(model.Serialize())->dimension() != model.dimension()) std::abort();
  for (std::size_t bit = 0; bit < kExercises.size(); ++bit) {
    if (exercise_mask >> bit & 1) IgnoreExpectedErrors([&] { kExercises[bit](model); });
  }
}

}  // namespace
}  // namespace driftfield

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace driftfield;
  const std::string_view file(reinterpret_cast<const char*>(data), size);
  IgnoreExpectedErrors([&] { server::UnpackModelFile(file); });

  // Mutations invalidate the checksum, so skip its verification.
  constexpr std::size_t kFrame = server::kModelFileHeaderBytes + sizeof(std::uint64_t);
  if (size < kFrame) return 0;
  std::shared_ptr<const Model> model;
  IgnoreExpectedErrors([&] {
    model = Model::Deserialize(file.substr(server::kModelFileHeaderBytes, size - kFrame));
  });
  if (model) ExerciseModel(*model, data[size - 1]);
  return 0;
}
