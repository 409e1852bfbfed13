#include "core/residuals/measurement_noise_model.h"

#include "core/residuals/discretization_models.h"

namespace driftfield {
namespace {

// An exponentially weighted mean of the rows before each step, advanced by the drift to the mean
// time of the filtered residual. The covariates are averaged over the same steps as that residual.
Matrix PredictStatesFromLaggedRows(const StepBatch& batch) {
  const Matrix& states = batch.states;
  const Vector& time_steps = batch.time_steps;
  const Vector& poles = batch.iterate.estimator_state.settings.filter_pole;
  const Index row_count = states.rows();
  Matrix lagged_states = states;
  Matrix mean_covariates = batch.covariates() + batch.covariate_increments() / 2;
  for (auto values : mean_covariates.colwise()) {
    for (Index row = row_count - 2; row >= 0; --row) {
      if (time_steps[row] > 0 && time_steps[row + 1] > 0)
        values[row] += poles.mean() * (values[row + 1] - values[row]);
    }
  }
  auto lagged_covariates = lagged_states.rightCols(mean_covariates.cols());
  lagged_covariates.bottomRows(row_count - 1) = batch.covariates().topRows(row_count - 1);
  const Matrix covariate_changes = mean_covariates - lagged_covariates;
  for (Index c = 0; c < batch.drift.cols(); ++c) {
    double filtered = states(0, c);
    for (Index row = 1; row < row_count; ++row) {
      lagged_states(row, c) = filtered;
      const double time_step = time_steps[row - 1];
      const double predicted =
          filtered + time_step * (batch.drift(row - 1, c) + batch.drift(row, c)) / 2;
      filtered = states(row, c) + (time_step > 0 ? poles[c] * (predicted - states(row, c)) : 0);
    }
  }
  Vector horizons = time_steps * (0.5 + (poles.array() / (1 - poles.array())).mean());
  horizons.tail(row_count - 1) += time_steps.head(row_count - 1);
  return IntegrateRk4(batch.iterate, std::move(lagged_states), horizons, 1, covariate_changes,
                      batch.departures);
}

}  // namespace

Residuals MeasurementNoiseModel::ComputeRawResiduals(const StepBatch& batch) const {
  Residuals residuals = discretization_->ComputeRawResiduals(batch);
  residuals.evaluation_points = PredictStatesFromLaggedRows(batch);
  return residuals;
}

StepVariances MeasurementNoiseModel::ComputeVariances(const StepBatch& batch,
                                                      const Matrix& evaluation_points,
                                                      Matrix diffusion) const {
  const ResidualSettings& settings = batch.iterate.estimator_state.settings;
  Matrix measurement = diffusion * settings.measurement_variance_per_diffusion.asDiagonal();
  measurement.rowwise() += (settings.measurement_variance_per_diffusion.array() > 0)
                               .select(0, settings.measurement_variance)
                               .transpose()
                               .eval();
  StepVariances variances =
      discretization_->ComputeVariances(batch, evaluation_points, std::move(diffusion));
  variances.measurement = std::move(measurement);
  return variances;
}

// e_t <- (1 - pole) e_t + pole e_{t+1}. A filter over later steps only keeps the residuals
// uncorrelated with the past, for any pole (Hayashi and Sims, 1983).
void MeasurementNoiseModel::FilterResiduals(const StepBatch& batch, const StepVariances& variances,
                                            Residuals& residuals) const {
  const ResidualSettings& settings = batch.iterate.estimator_state.settings;
  const Matrix process_variances =
      (2 * batch.inverse_time_steps).asDiagonal() * variances.diffusion;
  for (Index c = 0; c < process_variances.cols(); ++c) {
    auto weights = residuals.weights.col(c);
    auto drift_residuals = residuals.drift_residuals.col(c);
    auto squares = residuals.normalized_squared_residuals.col(c);
    auto fractions = residuals.process_variance_fractions.col(c);
    const bool is_proportional = settings.measurement_variance_per_diffusion[c] > 0;
    const double pole = settings.filter_pole[c];
    const double squared_gain = (1 - pole) * (1 - pole);
    // The variance that the loss adds to a residual, which is white, times the residual's weight.
    const double loss_excess =
        variances.location_information.size() > 0 ? 1 - variances.location_information[c] : 0;
    double filtered = 0;
    double loss_variance = 0;
    double process_variance = 0;
    double measurement_gain = 0;  // The variance of `filtered` per unit of measurement variance.
    double next_inverse_step = 0;
    for (Index row = weights.size() - 1; row >= 0; --row) {
      if (weights[row] == 0) {
        filtered = loss_variance = process_variance = measurement_gain = next_inverse_step = 0;
        drift_residuals[row] = squares[row] = fractions[row] = 0;
        continue;
      }
      const double inverse_step = 1 / batch.time_steps[row];
      filtered = (1 - pole) * drift_residuals[row] + pole * filtered;
      process_variance = squared_gain * process_variances(row, c) + pole * pole * process_variance;
      if (loss_excess > 0)
        loss_variance = squared_gain * loss_excess / weights[row] + pole * pole * loss_variance;
      measurement_gain =
          2 * squared_gain * inverse_step * (inverse_step - pole * next_inverse_step) +
          pole * pole * measurement_gain;
      next_inverse_step = inverse_step;
      const bool has_lagged_row = row > 0 && weights[row - 1] > 0;
      const double weight = has_lagged_row ? 1 / (loss_variance + process_variance +
                                                  variances.measurement(row, c) * measurement_gain)
                                           : 0;
      drift_residuals[row] = has_lagged_row ? filtered : 0;
      weights[row] = weight;
      if (loss_excess > 0 && has_lagged_row) {
        // The loss's own score determines D, which the squares of its location scores would not.
        if (is_proportional) fractions[row] = 1;
        continue;
      }
      squares[row] = weight * filtered * filtered;
      fractions[row] = is_proportional && has_lagged_row ? 1 : weight * process_variance;
    }
  }
}

}  // namespace driftfield
