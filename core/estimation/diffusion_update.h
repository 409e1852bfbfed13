// One scoring step for the diffusion of one output, as a log-linear model of squared residuals.
#pragma once

#include "core/numerics/kd_partition.h"
#include "core/regression/sparse_regression.h"
#include "core/residuals/residual_moments.h"

namespace driftfield {

struct DiffusionStatistics {
  const BinnedSamples& variance_samples;  // From UnitStatistics::BuildVarianceSamples.
  const ResidualMoments& moments;
  ScalarFunction log_diffusion;           // The one with which the residuals were computed.
  const BinnedSamples& previous_samples;  // Of log D, from before an append. May be empty.
  double rate_times_step;

  // A bin may exist only for the steps of other outputs, with a negligible weight.
  bool has_new_samples() const { return !(variance_samples.weights.sum() < 1e-200); }
  bool has_previous_samples() const { return previous_samples.size() > 0; }
};

struct DiffusionUpdate {
  Expansion log_diffusion;
  // The mean squared change of log D. Without measurement noise a constant change is not counted,
  // because it only rescales the weights.
  double change = 0;
};

// The samples of log D as its regression takes them: less their mean, and with bounded weights.
BinnedSamples CentreLogDiffusionSamples(BinnedSamples samples, double rate_times_step);

// Starts from the candidates in `state`, and replaces `state`. `statistics` must have new or
// previous samples.
DiffusionUpdate FitDiffusion(const DiffusionStatistics& statistics, const Prior& prior,
                             SearchMode search_mode, const std::function<void()>& checkpoint,
                             RegressionState& state);

}  // namespace driftfield
