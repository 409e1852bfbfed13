#include "core/residuals/residual_model.h"

#include "core/residuals/discretization_models.h"
#include "core/residuals/measurement_noise_model.h"
#include "core/residuals/residual_simd.h"

namespace driftfield {
namespace {

std::unique_ptr<const ResidualModel> MakeDiscretizationModel(const ResidualSettings& settings) {
  switch (GetDiscretization(settings)) {
    case Discretization::kTrapezoid:
      return std::make_unique<TrapezoidModel>();
    case Discretization::kFlow:
      return std::make_unique<FlowModel>(settings.rk4_substep_count);
    default:
      return std::make_unique<QuadratureModel>();
  }
}

}  // namespace

StepBatch MakeStepBatch(const SdeIterate& iterate, const Chunk& chunk, Vector time_steps) {
  const Matrix& states = chunk.states;
  const Index row_count = states.rows();
  StepBatch batch{iterate,
                  states,
                  std::move(time_steps),
                  Vector(row_count),
                  Matrix(row_count, states.cols()),
                  iterate.ComputeDeconvolvedDrift(states)};
  if (chunk.departures) {
    batch.departures = &*chunk.departures;
    batch.drift += batch.departures->drift(states);
  }
  residual_simd::InvertTimeSteps(batch.time_steps.data(), row_count,
                                 batch.inverse_time_steps.data());
  for (Index c = 0; c < states.cols(); ++c) {
    residual_simd::ComputeIncrements(&states(0, c), batch.inverse_time_steps.data(), row_count,
                                     &batch.increments(0, c));
  }
  return batch;
}

Discretization GetDiscretization(const ResidualSettings& settings) {
  if (settings.uses_trapezoid) return Discretization::kTrapezoid;
  return settings.rk4_substep_count > 0 ? Discretization::kFlow : Discretization::kQuadrature;
}

std::unique_ptr<const ResidualModel> MakeResidualModel(const ResidualSettings& settings) {
  std::unique_ptr<const ResidualModel> model = MakeDiscretizationModel(settings);
  if (!settings.has_measurement_noise()) return model;
  return std::make_unique<MeasurementNoiseModel>(std::move(model));
}

}  // namespace driftfield
