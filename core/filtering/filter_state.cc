#include "core/filtering/filter_state.h"

#include <cmath>

namespace driftfield {

FilterRun AllocateFilterRun(const StateLayout& layout, const LaneGroup& group, bool keeps_states) {
  const Index n = layout.size();
  const Index r = layout.input_count();
  const Index d = layout.coordinate_count;
  const auto allocate = [&](Index rows, Index columns, bool is_kept) {
    return BatchArray(group.lane_count, rows, columns, is_kept ? group.tick_count : 1);
  };
  return {.innovations = allocate(d, 1, true),
          .variances = allocate(d, 1, true),
          .robust_variances = allocate(d, 1, true),
          .predicted_means = allocate(d, 1, keeps_states),
          .predicted_variances = allocate(d, 1, keeps_states),
          .means = allocate(n, 1, keeps_states),
          .covariances = allocate(n, n, keeps_states),
          .gains = allocate(n, d, keeps_states),
          .transitions = allocate(n, n, keeps_states),
          .forcings = allocate(n, d, keeps_states),
          .midpoints = allocate(r + group.covariate_count, 1, keeps_states),
          .spreads = allocate(r, r, keeps_states),
          .diffusions = allocate(d, 1, keeps_states)};
}

GaussianState MakePriorState(const StateSpaceModel& model, const LaneGroup& group) {
  const StateLayout layout = model.layout();
  GaussianState prior{BatchArray(group.lane_count, layout.size(), 1),
                      BatchArray(group.lane_count, layout.size(), layout.size())};
  prior.mean.storage().setZero();
  prior.covariance.storage().setZero();
  for (Index i = 0; i < layout.input_count(); ++i) {
    if (std::isnan(model.prior_mean[i])) {
      (*prior.mean)(i) = group.first_values.col(i);
    } else {
      (*prior.mean)(i) = model.prior_mean[i];
    }
    (*prior.covariance)(i, i) = model.prior_sd[i] * model.prior_sd[i];
  }
  for (Index i = layout.input_count(); i < layout.average_begin(); ++i)
    (*prior.covariance)(i, i) = model.colored_noise.variance[i - layout.input_count()];
  return prior;
}

void ResetLane(const StateLayout& layout, const GaussianState& prior, Index lane,
               const Linearization& linearization, GaussianState& state) {
  state.mean.storage().row(lane) = prior.mean.storage().row(lane);
  state.covariance.storage().row(lane) = prior.covariance.storage().row(lane);
  const Batch mean = *state.mean;
  const Batch covariance = *state.covariance;
  for (Index i = layout.average_begin(), j = 0; i < layout.size(); ++i, ++j) {
    mean(i)[lane] = mean(j)[lane];
    covariance(i, i)[lane] = covariance(i, j)[lane] = covariance(j, i)[lane] =
        covariance(j, j)[lane];
  }
  for (const Batch& batch : {linearization.transition, linearization.forcing, linearization.spread})
    batch.AsMatrix().row(lane).setZero();
  for (Index i = 0; i < layout.input_count(); ++i) linearization.midpoint(i)[lane] = mean(i)[lane];
}

void SetInitialStates(const LaneGroup& group, const FilterOptions& options, Index tick,
                      GaussianState& state) {
  for (Index lane = 0; lane < std::ssize(group.segments); ++lane) {
    if (group.rows(lane, tick) != group.segments[lane].begin ||
        std::isnan((*options.initial_means)(lane, 0)))
      continue;
    state.mean.storage().row(lane) = options.initial_means->row(lane);
    state.covariance.storage().row(lane) = options.initial_covariances->row(lane);
  }
}

}  // namespace driftfield
