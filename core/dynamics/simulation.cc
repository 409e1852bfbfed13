// SimulatePaths and ForecastFan.
#include <tbb/enumerable_thread_specific.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <numeric>
#include <optional>

#include "core/dynamics/forecast_draws.h"
#include "core/dynamics/requests.h"
#include "core/dynamics/simulation_plan.h"
#include "core/numerics/order_statistics.h"
#include "driftfield/dynamics.h"

namespace driftfield {
namespace {

constexpr Index kMaxFanValues = 1 << 24;  // Paths times coordinates.
constexpr Index kMaxLevels = 101;
constexpr Index kFanBatchValues = 1 << 20;
constexpr Index kFanPieceValues = 1 << 17;

Index CountInside(const Ensemble& ensemble) {
  return std::accumulate(ensemble.inside().begin(), ensemble.inside().end(), Index{0});
}

// Interpolates linearly between order statistics, as NumPy and R do. Reorders the values. Each
// selection starts at the previous rank, so increasing levels are fastest.
class QuantileSelector {
 public:
  explicit QuantileSelector(std::span<double> values) : values_(values) {}

  double operator()(double level) {
    const double position = level * static_cast<double>(values_.size() - 1);
    const auto rank = static_cast<Index>(position);
    const Index first = rank >= previous_rank_ ? previous_rank_ : 0;
    SelectOrderStatistic(values_.subspan(first), rank - first);
    const auto below = values_.begin() + rank;
    previous_rank_ = rank;
    if (below + 1 == values_.end()) return *below;
    return *below + (position - rank) * (*std::min_element(below + 1, values_.end()) - *below);
  }

 private:
  std::span<double> values_;
  Index previous_rank_ = 0;
};

void CheckFanOptions(const SimulationOptions& options, const std::vector<double>& levels, Index d) {
  Require(std::ssize(levels) <= kMaxLevels, "quantiles: there are {}, but the limit is {}",
          levels.size(), kMaxLevels);
  for (const double level : levels) {
    Require(level >= 0 && level <= 1, "quantiles: {} is not from 0 to 1", level);
  }
  if (options.paths > kMaxFanValues / d) {
    throw LimitExceeded("paths: {} is over a fan's limit of {} for {} coordinates", options.paths,
                        kMaxFanValues / d, d);
  }
}

}  // namespace

SimulationSummary SimulatePaths(const Model& model, const Vector& start,
                                const SimulationOptions& options, const PathSink& sink,
                                const Progress& progress) {
  SimulationPlan plan(model, start, options, progress);
  const OutputTimes times(options.duration, options.step);
  plan.PlanSteps(times);
  // An ensemble's evaluator caches bounds on the support, which later blocks reuse.
  tbb::enumerable_thread_specific<Ensemble> ensembles(std::cref(model.data()), options.seed,
                                                      std::cref(plan.covariates()));
  ComputePaths(
      options.paths, plan.paths_per_block(), times, start.size(), sink, [&](PathBuffer& out) {
        Ensemble& ensemble = ensembles.local();
        ensemble.set_elapsed_time(0);
        ensemble.Reset(out.first_path(), start.transpose().replicate(out.path_count(), 1), 0);
        std::int64_t inside = 0;
        for (std::int64_t row = 0; row < times.size(); ++row) {
          if (row > 0) plan.AdvanceTo(row, ensemble);
          ensemble.set_elapsed_time(times[row]);
          out.AddRow(ensemble.states(), ensemble.inside());
          inside += CountInside(ensemble);
        }
        plan.CountStates(times.size() * out.path_count(), inside);
      });
  return plan.MakeSummary();
}

SimulationSummary ForecastFan(const Model& model, const Vector& start,
                              const SimulationOptions& options, const std::vector<double>& levels,
                              const FanSink& sink, const Progress& progress) {
  SimulationPlan plan(model, start, options, progress);
  const OutputTimes times(options.duration, options.step);
  const Index d = start.size();
  const Index paths = options.paths;
  CheckFanOptions(options, levels, d);
  plan.PlanSteps(times);

  const ForecastDraws draws(model.data(), options, plan.paths_per_block());
  const Index block_size = draws.paths_per_block();
  const Index block_count = (paths + block_size - 1) / block_size;
  const Index level_count = std::ssize(levels);
  const Index max_row_count = std::min(
      {kFanBatchValues / (paths * d), kFanPieceValues / (d * (level_count + 1)), times.size()});
  const Index batch_size = std::max<Index>(1, max_row_count);
  Matrix states = start.transpose().replicate(paths, 1);
  std::vector<std::uint64_t> steps_taken(block_count);
  std::vector<Matrix> colored_noise(block_count);
  Matrix history(paths, batch_size * d);
  Matrix inside(block_count, batch_size);
  tbb::enumerable_thread_specific<Ensemble> ensembles(std::cref(model.data()), options.seed,
                                                      std::cref(plan.covariates()));

  for (std::int64_t first = 0; first < times.size(); first += batch_size) {
    const Index rows = std::min(batch_size, times.size() - first);
    tbb::parallel_for(Index{0}, block_count, [&](Index b) {
      std::optional<Ensemble> drawn;
      Ensemble& ensemble = draws.empty()
                               ? ensembles.local()
                               : drawn.emplace(draws.GetModel(b), options.seed, plan.covariates());
      auto block_states =
          states.middleRows(b * block_size, std::min(block_size, paths - b * block_size));
      ensemble.set_elapsed_time(first > 0 ? times[first - 1] : 0);
      ensemble.Reset(b * block_size, block_states, steps_taken[b], colored_noise[b]);
      for (Index row = 0; row < rows; ++row) {
        if (first + row > 0) plan.AdvanceTo(first + row, ensemble);
        ensemble.set_elapsed_time(times[first + row]);
        history.block(b * block_size, row * d, block_states.rows(), d) = ensemble.states();
        inside(b, row) = static_cast<double>(CountInside(ensemble));
      }
      block_states = ensemble.states();
      steps_taken[b] = ensemble.steps_taken();
      colored_noise[b] = ensemble.colored_noise();
    });

    Rows mean(rows, d);
    Rows quantiles(rows, level_count * d);
    tbb::parallel_for(Index{0}, rows * d, [&](Index column) {
      mean(column / d, column % d) = history.col(column).mean();
      QuantileSelector quantile(std::span(history.col(column).data(), paths));
      for (Index level = 0; level < level_count; ++level) {
        quantiles(column / d, level * d + column % d) = quantile(levels[level]);
      }
    });

    std::vector<double> piece_times(rows);
    std::vector<double> inside_fractions(rows);
    for (Index row = 0; row < rows; ++row) {
      piece_times[row] = times[first + row];
      const double count = inside.col(row).sum();
      inside_fractions[row] = count / static_cast<double>(paths);
      plan.CountStates(paths, static_cast<std::int64_t>(count));
    }
    sink({piece_times, mean, quantiles, inside_fractions});
  }
  SimulationSummary summary = plan.MakeSummary();
  if (!draws.empty()) summary.fit_error = FitError::kComplete;
  return summary;
}

}  // namespace driftfield
