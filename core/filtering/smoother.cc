#include "core/filtering/smoother.h"

#include <utility>

namespace driftfield {

// `adjoint` and `information` are the gradient and the negative Hessian of the later rows'
// log-likelihood by the state's mean. The smoothed state is then N(m + P adjoint,
// P - P information P).
SmootherRun RunSmoother(const StateLayout& layout, const LaneGroup& group, const FilterRun& run,
                        bool computes_variances) {
  const Index lanes = group.lane_count;
  const Index n = layout.size();
  const Index d = layout.coordinate_count;
  SmootherRun result{BatchArray(lanes, n, 1, group.tick_count),
                     BatchArray(lanes, n, 1, computes_variances ? group.tick_count : 0),
                     BatchArray(lanes, d, 1, group.tick_count)};
  BatchArray adjoint(lanes, n, 1), next_adjoint(lanes, n, 1), scalar(lanes, 1, 1);
  BatchArray information(lanes, n, n), product(lanes, n, n);
  adjoint.storage().setZero();
  information.storage().setZero();
  for (Index tick = group.tick_count - 1; tick >= 0; --tick) {
    const Batch covariance = run.covariances[tick];
    result.means[tick].AsMatrix() = run.means[tick].AsMatrix();
    AddProduct(covariance, *adjoint, result.means[tick]);
    if (computes_variances) {
      AssignProduct(covariance, *information, *product);
      for (Index i = 0; i < n; ++i) {
        result.variances[tick](i) = covariance(i, i);
        SubtractProduct((*product).SliceRows(i, 1), covariance.SliceColumns(i, 1),
                        result.variances[tick].SliceRows(i, 1));
      }
    }

    // Back through each update, m <- (I - K H) m + K y.
    for (Index j = d - 1; j >= 0; --j) {
      const Index observed = layout.observed_begin() + j;
      const Batch gain = run.gains[tick].SliceColumns(j, 1);
      const auto variance = run.robust_variances[tick](j);
      AssignProduct(gain.Transpose(), *adjoint, *scalar);
      (*adjoint)(observed) += run.innovations[tick](j) / variance - (*scalar)(0);
      if (!computes_variances) continue;
      const Batch weighted_gain = *next_adjoint;
      AssignProduct(*information, gain, weighted_gain);
      AssignProduct(gain.Transpose(), weighted_gain, *scalar);
      for (Index i = 0; i < n; ++i) {
        (*information)(i, observed) -= weighted_gain(i);
        (*information)(observed, i) -= weighted_gain(i);
      }
      (*information)(observed, observed) +=
          (*scalar)(0) + group.value_numbers[tick](j).min(1) / variance;
    }

    const Batch transition = run.transitions[tick];
    AssignProduct(run.forcings[tick].Transpose(), *adjoint, result.drift_scores[tick]);
    AssignProduct(transition.Transpose(), *adjoint, *next_adjoint);
    std::swap(adjoint, next_adjoint);
    if (!computes_variances) continue;
    AssignProduct(*information, transition, *product);
    AssignProduct(transition.Transpose(), *product, *information);
    for (Index j = 1; j < n; ++j) {
      for (Index i = 0; i < j; ++i) (*information)(i, j) = (*information)(j, i);
    }
  }
  return result;
}

}  // namespace driftfield
