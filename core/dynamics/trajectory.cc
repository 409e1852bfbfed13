// IntegrateTrajectory: step control, the choice of stepper, and dense output.
#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

#include "core/dynamics/path_output.h"
#include "core/dynamics/requests.h"
#include "core/dynamics/stepper.h"
#include "driftfield/dynamics.h"

namespace driftfield {
namespace {

constexpr double kMinRelativeTolerance = 1e-14;
constexpr double kDivergenceBound = 1e9;
constexpr int kStepsBeforeSwitch = 15;
constexpr Index kIntegratedValuesPerReport = 1024;

void CheckTrajectoryOptions(const TrajectoryOptions& options) {
  Require(options.relative_tolerance >= kMinRelativeTolerance && options.relative_tolerance < 1,
          "`relative_tolerance` is {}, but must be at least {} and below 1",
          options.relative_tolerance, kMinRelativeTolerance);
  Require(options.absolute_tolerance >= 0 && std::isfinite(options.absolute_tolerance),
          "`absolute_tolerance` is {}, but must be finite and not negative",
          options.absolute_tolerance);
  Require(options.max_steps > 0, "`max_steps` is {}, but must be positive", options.max_steps);
  const std::vector<double>& times = options.times;
  if (times.empty()) return;
  Require(options.duration == 0 && options.step == 0,
          "times: give either these, or a duration and a step");
  const double direction = times.back() < 0 ? -1 : 1;
  for (std::size_t i = 0; i < times.size(); ++i) {
    const bool is_monotonic =
        i == 0 ? direction * times[i] >= 0 : direction * (times[i] - times[i - 1]) > 0;
    Require(std::isfinite(times[i]) && is_monotonic,
            "times: entry {} is {}, but the times must be finite and move away from 0", i,
            times[i]);
  }
}

class Integration {
 public:
  Integration(const Model& model, const TrajectoryOptions& options, const OutputTimes& times,
              const CovariatePath& covariates, PathBuffer& buffer)
      : options_(options),
        times_(times),
        buffer_(buffer),
        covariates_(covariates),
        dimension_(model.dimension()),
        ode_(model.data(), covariates, options.relative_tolerance, options.absolute_tolerance),
        stepper_(MakeExplicitStepper(ode_)) {}

  TrajectorySummary Run(const Vector& start, const std::function<void(double)>& report) {
    const double end = times_.back();
    ode_.state = ode_.MakeInitialState(start);
    const Vector sizes = ode_.scales() + ode_.state.cwiseAbs();
    const Vector bound = kDivergenceBound * sizes;
    const Index report_interval = std::max<Index>(1, kIntegratedValuesPerReport / start.size());
    ode_.EvaluateSlope(ode_.state, ode_.slope, {&inside_, 1});
    if (times_[0] == 0) EmitRow(ode_.state);
    const double speed = ode_.slope.cwiseQuotient(sizes).cwiseAbs().maxCoeff();
    double step = std::copysign(std::min(std::abs(end), 0.01 / speed), end);

    bool state_changed = true;
    for (std::int64_t attempt = 0; time_ != end; ++attempt) {
      if (attempt % report_interval == 0) report(time_ / end);
      if (attempt == options_.max_steps) return Finish(StopReason::kStepLimit);
      // A step ends at each row of a series, so that none passes over a pulse.
      const double knot = covariates_.FindNextKnot(time_);
      const double stop = std::abs(knot) < std::abs(end) ? knot : end;
      const bool last = std::abs(stop - time_) <= 1.01 * std::abs(step);
      if (last) step = stop - time_;
      if (time_ + step == time_) return Finish(StopReason::kStepTooSmall);

      const double error = stepper_->TryStep(step, state_changed);
      const double ideal_factor = 0.9 * std::pow(error, -1.0 / stepper_->error_order());
      const double max_growth = state_changed ? 6 : 1;
      state_changed = error <= 1;
      if (state_changed) {
        AcceptStep(step, last ? stop : time_ + step);
        // Forward in time, an angle or a constant drift may grow without bound. Only the
        // time-reversed restoring force diverges.
        if (end < 0 && !inside_ && (ode_.state.array().abs() > bound.array()).any()) {
          return Finish(StopReason::kDiverged);
        }
      } else {
        ++summary_.rejected_steps;
      }
      step *= std::isnan(ideal_factor) ? 0.2 : std::clamp(ideal_factor, 0.2, max_growth);
    }
    return Finish(StopReason::kFinished);
  }

 private:
  void EmitRow(const Vector& state) {
    const std::uint8_t inside = ode_.ClassifyInside(state);
    buffer_.AddRow(Eigen::Map<const Matrix>(state.data(), 1, dimension_), {&inside, 1});
    ++next_row_;
  }

  void AcceptStep(double step, double new_time) {
    while (next_row_ < times_.size() && std::abs(times_[next_row_]) <= std::abs(new_time)) {
      stepper_->Interpolate((times_[next_row_] - time_) / step, interpolated_state_);
      EmitRow(interpolated_state_);
    }
    outside_time_ += step * ComputeOutsideFraction();
    switch_score_ =
        stepper_->ShouldSwitchMethod() ? switch_score_ + 3 : std::max(0, switch_score_ - 1);
    ode_.AcceptProposal();
    inside_ = ode_.proposal_inside;
    time_ = new_time;
    ++summary_.steps;
    summary_.stiff |= is_stiff_;
    if (switch_score_ >= 3 * kStepsBeforeSwitch) {
      is_stiff_ = !is_stiff_;
      stepper_ = is_stiff_ ? MakeStiffStepper(ode_) : MakeExplicitStepper(ode_);
      switch_score_ = 0;
    }
  }

  // The fraction of the last step outside the support. Bisection locates a crossing of its
  // boundary.
  double ComputeOutsideFraction() {
    if (inside_ == ode_.proposal_inside) return inside_ ? 0 : 1;
    double crossing = 0.5;
    for (double width = 0.25; width > 1e-3; width /= 2) {
      stepper_->Interpolate(crossing, interpolated_state_);
      crossing += ode_.ClassifyInside(interpolated_state_) == inside_ ? width : -width;
    }
    return inside_ ? 1 - crossing : crossing;
  }

  TrajectorySummary Finish(StopReason reason) {
    summary_.reason = reason;
    summary_.end_time = time_;
    summary_.evaluations = ode_.evaluations;
    summary_.outside_share = time_ == 0 ? !inside_ : std::min(1.0, std::abs(outside_time_ / time_));
    return summary_;
  }

  const TrajectoryOptions& options_;
  const OutputTimes& times_;
  PathBuffer& buffer_;
  const CovariatePath& covariates_;
  Index dimension_;
  Ode ode_;
  std::unique_ptr<Stepper> stepper_;

  bool is_stiff_ = false;
  // +3 for each step that favors the other method, and -1 for each other step.
  int switch_score_ = 0;
  double time_ = 0;
  double outside_time_ = 0;
  std::uint8_t inside_ = 1;
  std::int64_t next_row_ = 0;
  Vector interpolated_state_;
  TrajectorySummary summary_;
};

}  // namespace

std::vector<TrajectorySummary> IntegrateTrajectory(const Model& model, RowsView starts,
                                                   const TrajectoryOptions& options,
                                                   const PathSink& sink, const Progress& progress) {
  CheckStarts(model, starts);
  CheckTrajectoryOptions(options);
  const OutputTimes times = options.times.empty() ? OutputTimes(options.duration, options.step)
                                                  : OutputTimes(options.times);
  const CovariatePath covariates(model.description().system, options.scenario, times.back());
  std::vector<TrajectorySummary> summaries(starts.rows());
  std::atomic<Index> finished_count = 0;
  ComputePaths(starts.rows(), 1, times, model.dimension(), sink, [&](PathBuffer& buffer) {
    const auto report = [&](double fraction) {
      ThrowIfTaskCancelled();
      if (progress)
        progress("integrating", (static_cast<double>(finished_count) + fraction) / starts.rows());
    };
    summaries[buffer.first_path()] = Integration(model, options, times, covariates, buffer)
                                         .Run(starts.row(buffer.first_path()), report);
    ++finished_count;
  });
  return summaries;
}

}  // namespace driftfield
