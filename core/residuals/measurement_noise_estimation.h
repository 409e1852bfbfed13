// Estimates measurement noise from the negative lag-1 autocorrelation that it gives the residuals.
#pragma once

#include "core/residuals/pass_statistics.h"
#include "core/residuals/state_sample.h"

namespace driftfield {

struct MeasurementNoiseUpdate {
  // With new measurement variances and filter poles. When noise is first detected, its part of the
  // residual variance is also removed from the diffusion.
  SdeIterate iterate;
  bool has_detection_changed = false;  // Noise is newly detected, or no longer detected.
};

// Unless `is_drift_stable`, only a strong autocorrelation counts as newly detected noise.
MeasurementNoiseUpdate EstimateMeasurementNoise(SdeIterate iterate, const StateSample& sample,
                                                const PassStatistics& statistics,
                                                bool is_drift_stable);

// The magnitude of the lag-1 autocorrelation that the discretization error alone can cause.
double ComputeMinDetectableCorrelation(const ResidualSettings& settings);

}  // namespace driftfield
