// The step sizes and block size that all simulations share, and counters of the work done.
#pragma once

#include <atomic>
#include <cstdint>

#include "core/dynamics/ensemble.h"
#include "core/dynamics/path_output.h"
#include "driftfield/dynamics.h"

namespace driftfield {

// Thread-safe. Its arguments must outlive it.
class SimulationPlan {
 public:
  // Checks the request.
  SimulationPlan(const Model& model, const Vector& start, const SimulationOptions& options,
                 const Progress& progress);

  const CovariatePath& covariates() const { return covariates_; }
  double max_step() const { return max_step_; }
  Index paths_per_block() const { return paths_per_block_; }

  // The number of equal steps that cover `span`, none longer than `max_step`.
  static double CountStepsOver(double span, double max_step);

  // Throws if `steps` inner steps, summed over all paths, exceed `options.max_steps`.
  void CheckStepCount(double steps) const;

  // Sets the inner steps between the output times, and checks their number.
  void PlanSteps(const OutputTimes& times);

  // After PlanSteps: advances an ensemble from output row `row` - 1 to `row`.
  void AdvanceTo(std::int64_t row, Ensemble& ensemble);

  void ReportProgress(double fraction) const;
  void CountSteps(std::int64_t steps) { step_count_ += steps; }
  void CountStates(std::int64_t states, std::int64_t inside);

  std::int64_t step_count() const { return step_count_; }
  SimulationSummary MakeSummary(double inner_step) const;
  SimulationSummary MakeSummary() const { return MakeSummary(regular_steps_.step); }

 private:
  struct InnerSteps {
    double step = 0;
    std::int64_t count = 0;
  };

  const SimulationOptions& options_;
  const Progress& progress_;
  Index dimension_;
  CovariatePath covariates_;
  double max_step_;
  Index paths_per_block_;

  std::int64_t last_row_ = 0;
  InnerSteps regular_steps_, last_steps_;
  double planned_steps_ = 0;
  std::atomic<std::int64_t> step_count_ = 0, state_count_ = 0, inside_count_ = 0;
};

}  // namespace driftfield
