#include "core/residuals/initial_iterate.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>

#include "core/data/covariates.h"
#include "core/errors.h"
#include "core/numerics/order_statistics.h"
#include "core/residuals/bounds.h"
#include "core/residuals/thresholds.h"
#include "core/residuals/units.h"

namespace driftfield {
namespace {

// A robust estimate of E[increment^2 / (2 time step)].
double EstimateInitialDiffusion(const DatasetSample& sample, const Unit& unit,
                                const UnitSnapshots* snapshots, Index output) {
  Vector variance_rates =
      StackSiteOutputs(sample.increments(), unit.sites, output).array().square() /
      sample.time_steps().col(0).replicate(std::ssize(unit.sites), 1).array();
  if (snapshots != nullptr) {
    const Vector increments = snapshots->values.col(1) - snapshots->values.col(0);
    variance_rates =
        ConcatenateVectors(variance_rates, increments.cwiseAbs2().cwiseQuotient(snapshots->steps));
  }
  // A high quantile, because most increments of rounded data may be 0.
  constexpr double kChiSquareQuantile90 = 2.706;
  Vector subsample = SubsampleValues(variance_rates);
  const double estimate = SelectQuantile(AsSpan(subsample), 0.9) / kChiSquareQuantile90;
  return std::max((estimate > 0 ? estimate : variance_rates.mean()) / 2, 1e-120);
}

ResidualSettings MakeInitialSettings(Vector time_steps, Index dimension) {
  ResidualSettings settings;
  settings.median_time_step = SelectQuantile(AsSpan(time_steps), 0.5);
  settings.max_time_step = kThresholds.gap_time_step_ratio * settings.median_time_step;
  settings.measurement_variance = settings.measurement_variance_per_diffusion =
      settings.filter_pole = settings.median_jump_size = Vector::Zero(dimension);
  settings.variance_inflation = Vector::Ones(dimension);
  return settings;
}

}  // namespace

SdeIterate MakeInitialIterate(const DatasetSample& sample, std::vector<Unit> units) {
  const System& system = sample.dataset().system();
  SdeIterate iterate{std::move(units)};
  Vector time_steps = sample.time_steps().col(0);
  for (std::size_t u = 0; u < iterate.units.size(); ++u) {
    Unit& unit = iterate.units[u];
    const Site& site = unit.sites.front();
    const UnitSnapshots* snapshots = FindUnitSnapshots(sample.dataset(), u);
    unit.input_map.inputs.resize(site.inputs.size());
    tbb::parallel_for(Index{0}, std::ssize(site.inputs), [&](Index j) {
      const Vector values = sample.SampleInput(unit, u, j);
      if (values.size() == 0) {
        throw FailedPrecondition(
            "unit {} has 0 time steps; a track needs at least 2 consecutive finite rows", u);
      }
      unit.input_map.inputs[j] =
          EstimateInputScale(values, GetPointColumnPeriod(system, site.inputs[j]));
    });
    Vector diffusion(site.outputs.size());
    tbb::parallel_for(Index{0}, diffusion.size(), [&](Index k) {
      diffusion[k] = EstimateInitialDiffusion(sample, unit, snapshots, k);
    });
    unit.drift = MakeConstantField(Vector::Zero(diffusion.size()));
    unit.log_diffusion = MakeConstantField(diffusion.array().log());
    const Vector zero = Vector::Zero(unit.input_map.feature_count());
    const std::vector<RegressionState> empty_states(site.outputs.size());
    iterate.estimator_state.units.push_back({zero, zero, empty_states, empty_states});
    if (time_steps.size() == 0 && snapshots != nullptr) time_steps = snapshots->steps;
  }
  iterate.estimator_state.settings = MakeInitialSettings(std::move(time_steps), system.dimension());
  return iterate;
}

}  // namespace driftfield
