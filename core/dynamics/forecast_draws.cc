#include "core/dynamics/forecast_draws.h"

#include <tbb/parallel_for.h>

#include <algorithm>

#include "core/model/posterior_sampler.h"

namespace driftfield {

ForecastDraws::ForecastDraws(const ModelData& model, const SimulationOptions& options,
                             Index max_paths_per_block)
    : paths_per_block_(max_paths_per_block) {
  constexpr Index kTargetDrawCount = 32;
  constexpr Index kMaxDrawCount = 256;
  constexpr Index kMaxDrawnCoordinates = 2048;  // Summed over the draws, above the target count.
  constexpr Index kLaneMultiple = 16;           // Fewer paths would leave SIMD lanes idle.
  if (options.exclude_fit_error || GetFitError(model) != FitError::kComplete) return;
  const Index lane_groups = (options.paths - 1) / (kTargetDrawCount * kLaneMultiple) + 1;
  paths_per_block_ = std::min(max_paths_per_block, lane_groups * kLaneMultiple);
  const Index max_count = std::clamp(kMaxDrawnCoordinates / model.description.system.dimension(),
                                     kTargetDrawCount, kMaxDrawCount);
  draws_.resize(std::min((options.paths - 1) / paths_per_block_ + 1, max_count));
  const PosteriorSampler sampler(model);
  tbb::parallel_for(std::size_t{0}, draws_.size(), [&](std::size_t i) {
    draws_[i] = sampler.Draw(options.seed, i / 2, i % 2 == 0 ? 1 : -1);
  });
}

}  // namespace driftfield
