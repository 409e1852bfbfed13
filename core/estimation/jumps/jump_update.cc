#include "core/estimation/jumps/jump_update.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/estimation/jumps/jump_likelihood.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

// A test on the pass's moments, which costs clean data nothing.
bool MayHaveJumps(const FitState& state, const OutputIndex& index) {
  const ResidualSettings& settings = state.iterate.estimator_state.settings;
  const ResidualMoments& moments = state.statistics.units[index.unit].moments[index.output];
  const int coordinate = state.iterate.units[index.unit].sites.front().outputs[index.output];
  if (settings.median_jump_size[coordinate] > 0 || settings.uses_trapezoid ||
      settings.rate_times_step() > kThresholds.jump_max_drift_rate_times_step ||
      moments.ComputeLag1Autocorrelation().value > kThresholds.jump_max_autocorrelation)
    return false;
  // The kurtosis of n normal values has the standard error sqrt(24 / n).
  const double excess_kurtosis = moments.ComputeMarginalSquaredResidualVariance() - 2;
  return state.statistics.outlier_step_count >= kThresholds.jump_min_count ||
         excess_kurtosis > std::max(kThresholds.jump_min_excess_kurtosis,
                                    3 * std::sqrt(24 / (moments.count() + 1)));
}

template <class Predicate>
std::vector<OutputIndex> ListOutputs(const SdeIterate& iterate, const Predicate& is_listed) {
  std::vector<OutputIndex> outputs;
  for (std::size_t u = 0; u < iterate.units.size(); ++u) {
    for (std::size_t k = 0; k < iterate.units[u].sites.front().outputs.size(); ++k) {
      if (is_listed(OutputIndex{u, k})) outputs.push_back({u, k});
    }
  }
  return outputs;
}

// A default `fit` removes the output's jumps.
void SetJumps(const OutputIndex& index, JumpFit fit, SdeIterate& iterate) {
  Unit& unit = iterate.units[index.unit];
  std::vector<JumpState>& states = iterate.estimator_state.units[index.unit].jumps;
  unit.jumps.resize(unit.drift.output_count());
  states.resize(unit.jumps.size());
  unit.jumps[index.output] = std::move(fit.process);
  states[index.output] = std::move(fit.state);
  if (std::ranges::all_of(unit.jumps,
                          [](const JumpProcess& process) { return process.components.empty(); })) {
    unit.jumps.clear();
    states.clear();
  }
}

bool HasLossChanged(const SdeIterate& iterate, const OutputIndex& index,
                    const std::optional<JumpFit>& fit) {
  const Unit& unit = iterate.units[index.unit];
  if (!fit || !unit.HasJumps(index.output)) return fit.has_value() != unit.HasJumps(index.output);
  const Jumps before = SummarizeJumps(
      unit.jumps[index.output], iterate.estimator_state.units[index.unit].jumps[index.output]);
  const Jumps after = SummarizeJumps(fit->process, fit->state);
  // The loss is insensitive to a change of a few percent, however significant it is.
  const auto differs = [](double change, double standard_error, double scale) {
    return std::abs(change) > std::max(standard_error / 2, 0.03 * scale);
  };
  const double rms_size = std::hypot(after.mean_size, after.size_sd);
  return (before.reference_diffusion > 0) != (after.reference_diffusion > 0) ||
         differs(after.rate - before.rate, after.rate_standard_error, after.rate) ||
         differs(after.mean_size - before.mean_size, after.mean_size_standard_error, rms_size);
}

}  // namespace

bool UpdateJumps(const IterationContext& context, FitState& state) {
  SdeIterate& iterate = state.iterate;
  const auto has_jumps = [&](const OutputIndex& index) {
    return iterate.units[index.unit].HasJumps(index.output);
  };
  const std::vector<OutputIndex> outputs = ListOutputs(iterate, [&](const OutputIndex& index) {
    return has_jumps(index) || MayHaveJumps(state, index);
  });
  if (outputs.empty()) return false;
  const std::vector<JumpSample> samples = CollectJumpSamples(
      iterate, context.plan, SelectJumpChunks(context.plan.dataset, iterate, state.statistics),
      outputs, context.checkpoint);
  std::vector<std::optional<JumpFit>> fits(outputs.size());
  tbb::parallel_for(std::size_t{0}, outputs.size(), [&](std::size_t j) {
    if (!has_jumps(outputs[j]) && !samples[j].HasIsolatedTails()) return;
    context.checkpoint();
    const RegressionState& diffusion =
        iterate.estimator_state.units[outputs[j].unit].log_diffusion[outputs[j].output];
    fits[j] = FitJumps(samples[j].BuildHistogram(), diffusion.candidates.models.front().size() > 1);
    if (std::optional<JumpFit>& fit = fits[j]; fit && samples[j].AreReturnsAccidental()) {
      const Jumps jumps = SummarizeJumps(fit->process, fit->state);
      fit->state.min_glitch_size =
          kThresholds.glitch_min_relative_size * std::hypot(jumps.mean_size, jumps.size_sd);
    }
  });

  bool has_changed = false;
  for (std::size_t j = 0; j < outputs.size(); ++j)
    has_changed |= HasLossChanged(iterate, outputs[j], fits[j]);
  for (std::size_t j = 0; j < outputs.size(); ++j) {
    const auto [u, k] = outputs[j];
    JumpFit fit = fits[j].value_or(JumpFit{});
    // The solver's own update of D would get there too, but in many more iterations.
    if (has_changed && !iterate.estimator_state.settings.has_measurement_noise()) {
      iterate.units[u].log_diffusion.coefficients(0, static_cast<Index>(k)) +=
          std::log(fit.variance_ratio);
      fit.process.reference_diffusion *= fit.variance_ratio;
    }
    SetJumps(outputs[j], std::move(fit), iterate);
  }
  return has_changed;
}

void ExtendJumpsOfAllOutputs(const IterationContext& context, FitState& state) {
  SdeIterate& iterate = state.iterate;
  const std::vector<OutputIndex> outputs = ListOutputs(iterate, [&](const OutputIndex& index) {
    return iterate.units[index.unit].HasJumps(index.output);
  });
  if (outputs.empty()) return;
  const std::vector<JumpSample> samples = CollectJumpSamples(
      iterate, context.plan, SelectJumpChunks(context.plan.dataset, iterate, state.statistics),
      outputs, context.checkpoint);
  for (std::size_t j = 0; j < outputs.size(); ++j) {
    const auto [u, k] = outputs[j];
    SetJumps(outputs[j],
             ExtendJumps(samples[j].BuildHistogram(), iterate.units[u].jumps[k],
                         context.previous.units[u].jumps[k]),
             iterate);
  }
}

void AddJumpError(const SdeIterate& iterate, std::size_t unit, std::size_t output,
                  ErrorBudget& budget) {
  if (!iterate.units[unit].HasJumps(output)) return;
  const double variance = iterate.estimator_state.units[unit].jumps[output].drift_offset_variance;
  budget.push_back(MakeErrorComponent(ErrorSource::kJumpSizes,
                                      {{Term{}}, Vector::Constant(1, std::sqrt(variance))}));
}

void DescribeJumps(const SdeIterate& iterate, std::size_t unit, std::size_t output,
                   Equation& equation) {
  if (!iterate.units[unit].HasJumps(output)) return;
  equation.jumps = SummarizeJumps(iterate.units[unit].jumps[output],
                                  iterate.estimator_state.units[unit].jumps[output]);
}

}  // namespace driftfield
