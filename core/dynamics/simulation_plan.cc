#include "core/dynamics/simulation_plan.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/dynamics/requests.h"

namespace driftfield {
namespace {

constexpr Index kMaxPathsPerBlock = 128;
constexpr Index kEnsembleBlockValues = 4096;
constexpr Index kSimulatedValuesPerReport = 1 << 15;

}  // namespace

SimulationPlan::SimulationPlan(const Model& model, const Vector& start,
                               const SimulationOptions& options, const Progress& progress)
    : options_(options),
      progress_(progress),
      dimension_(model.dimension()),
      covariates_(model.description().system, options.scenario, options.duration) {
  CheckStarts(model, Eigen::Map<const Rows>(start.data(), 1, start.size()));
  Require(options.duration > 0 && std::isfinite(options.duration),
          "duration: it is {}, but must be positive and finite", options.duration);
  Require(options.paths > 0 && options.paths <= std::numeric_limits<std::int32_t>::max(),
          "paths: it is {}, but must be from 1 to {}", options.paths,
          std::numeric_limits<std::int32_t>::max());
  Require(options.inner_step >= 0 && std::isfinite(options.inner_step),
          "`inner_step` is {}, but must be finite and not negative", options.inner_step);
  max_step_ = options.inner_step > 0 ? options.inner_step
                                     : ChooseInnerStep(model.data(), start, covariates_);
  paths_per_block_ = std::clamp<Index>(kEnsembleBlockValues / dimension_, 1, kMaxPathsPerBlock);
}

double SimulationPlan::CountStepsOver(double span, double max_step) {
  return std::max(std::ceil(span / max_step * (1 - 1e-9)), 1.0);
}

void SimulationPlan::CheckStepCount(double steps) const {
  if (steps * static_cast<double>(dimension_) <= static_cast<double>(options_.max_steps)) return;
  throw LimitExceeded(
      "the simulation needs at least {:.3g} steps (paths x inner steps of at "
      "most {:.3g} x coordinates), over the limit of {}: ask for fewer paths "
      "or a shorter duration",
      steps * static_cast<double>(dimension_), max_step_, options_.max_steps);
}

void SimulationPlan::PlanSteps(const OutputTimes& times) {
  last_row_ = times.size() - 1;
  const double last_span = times.back() - times[last_row_ - 1];
  const double regular_count = CountStepsOver(times[1], max_step_);
  const double last_count = CountStepsOver(last_span, max_step_);
  planned_steps_ = (regular_count * static_cast<double>(last_row_ - 1) + last_count) *
                   static_cast<double>(options_.paths);
  CheckStepCount(planned_steps_);
  regular_steps_ = {times[1] / regular_count, static_cast<std::int64_t>(regular_count)};
  last_steps_ = {last_span / last_count, static_cast<std::int64_t>(last_count)};
}

void SimulationPlan::AdvanceTo(std::int64_t row, Ensemble& ensemble) {
  const InnerSteps& inner_steps = row == last_row_ ? last_steps_ : regular_steps_;
  const std::int64_t stride =
      std::clamp<Index>(kSimulatedValuesPerReport / ensemble.states().size(), 1, 1024);
  for (std::int64_t remaining_count = inner_steps.count; remaining_count > 0;) {
    const auto steps_to_report =
        stride - static_cast<std::int64_t>(ensemble.steps_taken() % stride);
    const std::int64_t count = std::min(remaining_count, steps_to_report);
    ensemble.Advance(inner_steps.step, count);
    remaining_count -= count;
    if (count == steps_to_report) {
      CountSteps(stride * ensemble.states().rows());
      ReportProgress(static_cast<double>(step_count_) / planned_steps_);
    }
  }
  if (row == last_row_) {
    CountSteps(static_cast<std::int64_t>(ensemble.steps_taken() % stride) *
               ensemble.states().rows());
    ReportProgress(static_cast<double>(step_count_) / planned_steps_);
  }
  // Only an explicit `inner_step` can cause this.
  if (!std::isfinite(ensemble.states().sum())) {
    throw InvalidArgument(
        "`inner_step` is {}, which is too long for this model, and a path overflowed",
        inner_steps.step);
  }
}

void SimulationPlan::ReportProgress(double fraction) const {
  ThrowIfTaskCancelled();
  if (progress_) progress_("simulating", fraction);
}

void SimulationPlan::CountStates(std::int64_t states, std::int64_t inside) {
  state_count_ += states;
  inside_count_ += inside;
}

SimulationSummary SimulationPlan::MakeSummary(double inner_step) const {
  const auto outside = static_cast<double>(state_count_ - inside_count_);
  return {inner_step, step_count_, outside / std::max(1.0, static_cast<double>(state_count_))};
}

}  // namespace driftfield
