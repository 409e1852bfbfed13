#include "client/report/reference_states.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

namespace driftfield::report {
namespace {

constexpr Index kMaxReferenceValues = 1 << 20;
constexpr Index kMinSupportedStates = 100;

// Moves each value to the center of its bin. The bin width is the power of two that divides the
// central 98% of the column into 128 to 256 bins.
Rows QuantizeStates(Rows states) {
  for (Index k = 0; k < states.cols() && states.rows() > 0; ++k) {
    Vector sorted = states.col(k);
    std::sort(sorted.begin(), sorted.end());
    const Index tail_count = sorted.size() / 100;
    const double central_range = sorted[sorted.size() - 1 - tail_count] - sorted[tail_count];
    const double range = central_range > 0 ? central_range : sorted[sorted.size() - 1] - sorted[0];
    if (range == 0) continue;
    const double bin_width = std::exp2(std::ilogb(range) - 7);
    states.col(k) = bin_width * ((states.col(k) / bin_width).array().floor() + 0.5);
  }
  return states;
}

// Draws each coordinate independently from its histogram. Only the first coordinates have a
// profile; the others reuse those cyclically.
Rows SampleMarginals(const ModelInfo& model) {
  const std::vector<Profile>& profiles = model.description.profiles;
  Rows states(std::clamp<Index>(kMaxReferenceValues / model.dimension, 1, 4000),
              model.description.system.point_size());
  std::mt19937_64 generator;
  std::uniform_real_distribution<double> uniform;
  for (Index k = 0; k < model.dimension; ++k) {
    const Profile& profile = profiles[k % profiles.size()];
    std::discrete_distribution<int> bins(profile.histogram.begin(), profile.histogram.end());
    const double bin_width =
        (profile.highest - profile.lowest) / static_cast<double>(bins.max() + 1);
    for (double& value : states.col(k)) {
      const int bin = bins(generator);
      value = profile.lowest + bin_width * (bin + uniform(generator));
    }
  }
  for (Index k = model.dimension; k < states.cols(); ++k) {
    const auto [lowest, highest] = model.description.covariate_ranges[k - model.dimension];
    for (double& value : states.col(k)) value = std::lerp(lowest, highest, uniform(generator));
  }
  return states;
}

void AppendSupportedStates(RowsView states, std::span<const std::uint8_t> inside,
                           std::vector<double>& values) {
  for (Index row = 0; row < states.rows(); ++row) {
    if (inside[row]) values.insert(values.end(), states.row(row).begin(), states.row(row).end());
  }
}

Rows SynthesizeStates(const Client& client, const ModelInfo& model) {
  Rows candidates = SampleMarginals(model);
  std::vector<double> values;
  AppendSupportedStates(candidates, client.Evaluate(model.id, candidates).inside, values);

  // Independent draws miss the support of strongly dependent coordinates. A path converges to it.
  if (std::ssize(values) < kMinSupportedStates * model.dimension &&
      candidates.cols() == model.dimension) {
    const double step = std::max(model.description.profile_lag, model.description.typical_step);
    const Index row_count = std::clamp<Index>(kMaxReferenceValues / model.dimension, 40, 1000);
    try {
      client.SimulatePaths(model.id, candidates.row(0).transpose(),
                           {.duration = step * static_cast<double>(row_count), .step = step},
                           [&](const PathPiece& segment) {
                             AppendSupportedStates(segment.states, segment.inside, values);
                           });
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kLimitExceeded) throw;
    }
  }
  const Index state_count = std::ssize(values) / candidates.cols();
  if (state_count < 2) return candidates;
  return Rows::Map(values.data(), state_count, candidates.cols());
}

}  // namespace

Rows GetReferenceStates(const Client& client, const ModelInfo& model) {
  const Description& description = model.description;
  const bool is_withheld = description.sample.rows() == 0 && !description.profiles.empty();
  if (is_withheld) return SynthesizeStates(client, model);
  Rows points = description.sample;
  // Bins across many periods would lose the phase.
  for (Index k = model.dimension; k < points.cols(); ++k) {
    const double period = description.system.covariates[k - model.dimension].period;
    if (period > 0) points.col(k).array() -= period * (points.col(k).array() / period).floor();
  }
  return QuantizeStates(std::move(points));
}

}  // namespace driftfield::report
