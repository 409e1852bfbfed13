#include "core/diagnostics/event_sampling.h"

#include <fmt/core.h>

#include <cmath>
#include <vector>

#include "core/numerics/order_statistics.h"

namespace driftfield {
namespace {

// A third of a diffusion's increments are below this fraction of their median size. That no more
// than kSmallIncrementFraction of kMinEventCount are has a probability of about 1e-7.
constexpr double kMinSizeOverMedian = 0.6;
constexpr double kSmallIncrementFraction = 0.02;
constexpr Index kMinEventCount = 50;

constexpr double kMinEventStepRatio = 2;      // Of the time steps' upper quartile to their lower.
constexpr double kMinReversalFraction = 0.2;  // A smooth flow seldom reverses.

}  // namespace

std::optional<Verdict> DetectEventSampling(const Dataset& dataset) {
  if (dataset.chunk_count() == 0) return {};
  const auto chunk = dataset.chunk(dataset.chunk_count() / 2);
  std::vector<Index> rows;
  for (Index row = 0; row < chunk->owned_row_count; ++row) {
    if (chunk->steps[row] > 0) rows.push_back(row);
  }
  if (std::ssize(rows) < kMinEventCount) return {};
  Vector time_steps = chunk->steps(rows);
  if (time_steps.maxCoeff() < kMinEventStepRatio * time_steps.minCoeff() ||
      SelectQuantile(AsSpan(time_steps), 0.75) <
          kMinEventStepRatio * SelectQuantile(AsSpan(time_steps), 0.25))
    return {};

  for (Index c = 0; c < dataset.system().dimension(); ++c) {
    const auto values = chunk->states.col(c);
    const Eigen::ArrayXd increments = values.tail(values.size() - 1)(rows) - values(rows);
    const Index pair_count = increments.size() - 1;
    const Index reversal_count =
        (increments.head(pair_count) * increments.tail(pair_count) < 0).count();
    Eigen::ArrayXd sizes = increments.abs();
    const double threshold = SelectQuantile(AsSpan(sizes), kSmallIncrementFraction);
    if (!(threshold > kMinSizeOverMedian * SelectMedian(AsSpan(sizes))) ||
        static_cast<double>(reversal_count) <
            kMinReversalFraction * static_cast<double>(pair_count))
      continue;
    const std::string& name = dataset.system().coordinates[c].name;
    return Verdict{
        VerdictKind::kUnevenSampling,
        {name},
        fmt::format("A row seems to be recorded whenever {} has moved by about {:.3g}. The fit "
                    "assumes times that do not depend on the values, so the drift and the "
                    "diffusion may be biased beyond their standard errors, and other verdicts may "
                    "have this cause. Use rows at times that were fixed in advance.",
                    name, threshold)};
  }
  return {};
}

}  // namespace driftfield
