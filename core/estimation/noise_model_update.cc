#include "core/estimation/noise_model_update.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/estimation/boundaries.h"
#include "core/estimation/diffusion_matrix/joint_drift.h"
#include "core/estimation/diffusion_matrix/matrix_regression.h"
#include "core/estimation/jumps/jump_update.h"
#include "core/estimation/jumps/shared_jumps.h"
#include "core/model/diffusion_matrix.h"
#include "core/numerics/products.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

constexpr Index kCorrelationTestChunkCount = 4;
constexpr Index kMatrixSampleValues = 1 << 19;

// The innovations of one unit must show the process noise alone, and not the drift's error.
bool CanFitDiffusionMatrix(const IterationContext& context, const FitState& state) {
  const ResidualSettings& settings = state.iterate.estimator_state.settings;
  const Index output_count = state.iterate.units.front().drift.output_count();
  return state.iterate.units.size() == 1 && output_count >= 2 &&
         output_count <= DiffusionMatrix::kMaxSize && !settings.has_measurement_noise() &&
         !settings.uses_trapezoid && settings.median_jump_size.isZero(0) &&
         settings.rate_times_step() < kThresholds.jump_max_drift_rate_times_step &&
         context.plan.dataset.chunk_count() > 0 &&
         !HasAnyOutput(state.statistics, [](const ResidualMoments& moments) {
           return !(moments.ComputeLag1Autocorrelation().value <
                    kThresholds.diffusion_search_max_autocorrelation);
         });
}

NoiseSample CollectLargeNoiseSample(const IterationContext& context, const SdeIterate& iterate) {
  const Dataset& dataset = context.plan.dataset;
  const Index value_count =
      std::max<Index>(dataset.counts().steps, 1) * dataset.system().dimension();
  return CollectNoiseSample(context, iterate,
                            1 + dataset.chunk_count() * kMatrixSampleValues / value_count);
}

void SetDiffusionMatrix(DiffusionMatrixFit fit, SdeIterate& iterate) {
  iterate.units.front().diffusion_matrix = std::move(fit.matrix);
  iterate.estimator_state.units.front().log_diffusion_matrix = std::move(fit.states);
}

// `correlation` is used if the unit has no DiffusionMatrix.
void WeightDriftByFullMatrix(const IterationContext& context, const Matrix& correlation,
                             FitState& state) {
  const Unit& unit = state.iterate.units.front();
  FitDriftJointly(context,
                  unit.diffusion_matrix ? *unit.diffusion_matrix
                                        : MakeDiffusionMatrix(unit.log_diffusion, correlation),
                  state);
}

void FitFullDiffusion(const IterationContext& context, FitState& state) {
  if (!CanFitDiffusionMatrix(context, state)) return;
  SdeIterate& iterate = state.iterate;
  const NoiseSample sample = CollectNoiseSample(context, iterate, kCorrelationTestChunkCount);
  if (sample.size() < kThresholds.correlation_min_step_count) return;
  if (HasStateDependentCorrelation(sample)) {
    if (auto fit = FitDiffusionMatrix(context, iterate, CollectLargeNoiseSample(context, iterate)))
      SetDiffusionMatrix(*std::move(fit), iterate);
  }
  // The scores of a jump mixture do not have the diffusion's covariance, and wide bins lose
  // precision.
  if (HasJumps(iterate.units) ||
      std::ssize(iterate.units.front().input_map.inputs) > kMaxIsotropicPartitionInputs)
    return;
  const Matrix correlation = ComputeShrunkCorrelation(ComputeGram(sample.innovations));
  const Index m = correlation.rows();
  if (iterate.units.front().diffusion_matrix ||
      (correlation - Matrix::Identity(m, m)).cwiseAbs().maxCoeff() >
          kThresholds.joint_drift_min_correlation)
    WeightDriftByFullMatrix(context, correlation, state);
}

void ExtendFullDiffusion(const IterationContext& context, FitState& state) {
  SdeIterate& iterate = state.iterate;
  const UnitState& previous = context.previous.units.front();
  if (const std::optional<DiffusionMatrix>& matrix = iterate.units.front().diffusion_matrix) {
    SetDiffusionMatrix(
        ExtendDiffusionMatrix(context, iterate, *matrix, CollectLargeNoiseSample(context, iterate)),
        iterate);
  }
  if (previous.joint_drift.features.rows() > 0)
    WeightDriftByFullMatrix(context, ComputeImpliedCorrelation(previous.joint_drift), state);
}

void DescribeDiffusionMatrix(const DiffusionMatrix& matrix,
                             const std::vector<RegressionState>& states, Index output,
                             Equation& equation) {
  constexpr double kMinVariation = 1e-3;
  const BinnedSamples& samples = states.front().samples;
  const auto is_state_dependent = [](const Matrix& values) {
    return (values.colwise().maxCoeff() - values.colwise().minCoeff()).maxCoeff() > kMinVariation;
  };
  const Vector log_diffusions = EvaluateLogDiagonal(matrix, samples.features).col(output);
  const Index m = matrix.log_scales.output_count();
  equation.mean_diffusion =
      samples.weights.dot(log_diffusions.array().exp().matrix()) / samples.weights.sum();
  equation.state_dependent_diffusion = is_state_dependent(log_diffusions);
  equation.state_dependent_correlation =
      is_state_dependent(EvaluateCorrelations(matrix, samples.features).middleCols(output * m, m));
}

}  // namespace

void FinishNoiseModel(const IterationContext& context, FitState& state) {
  UpdateBoundaries(context.sample, context.plan.outlier_bounds, context.previous.settings,
                   state.iterate);
  if (context.previous.step_count > 0) {
    ExtendJumpsOfAllOutputs(context, state);
    ExtendFullDiffusion(context, state);
  } else {
    FitSharedJumps(context, state);
    FitFullDiffusion(context, state);
  }
}

void DescribeNoiseModel(const SdeIterate& iterate, std::size_t unit, std::size_t output,
                        Equation& equation) {
  DescribeJumps(iterate, unit, output, equation);
  if (const std::optional<DiffusionMatrix>& matrix = iterate.units[unit].diffusion_matrix) {
    DescribeDiffusionMatrix(*matrix, iterate.estimator_state.units[unit].log_diffusion_matrix,
                            static_cast<Index>(output), equation);
  }
}

}  // namespace driftfield
