// The values of a model's covariates under a Scenario.
#pragma once

#include <memory>
#include <vector>

#include "driftfield/model.h"
#include "driftfield/scenario.h"

namespace driftfield {

struct Unit;

// The unit's last inputs that are covariates, in a system of `dimension` coordinates.
int CountCovariateInputs(const Unit& unit, Index dimension);

// The covariates as functions of the time elapsed since the start. Immutable.
class CovariatePath {
 public:
  // Throws Error, naming the covariate, unless `scenario` gives each covariate of `system` a value
  // from the start until `duration` has elapsed. A negative `duration` goes backward in time.
  CovariatePath(const System& system, const Scenario& scenario, double duration);

  double duration() const { return duration_; }
  bool is_constant() const { return is_constant_; }

  // 1 x k.
  Matrix Evaluate(double elapsed_time) const;

  // The nearest elapsed time beyond `elapsed_time`, in the direction of `duration`, at which a
  // series has a row. Infinite if there is none.
  double FindNextKnot(double elapsed_time) const;

  // The longest fixed step that resolves each season, and each pulse of a series. It may be
  // infinite.
  double max_step() const { return max_step_; }

 private:
  double duration_;
  // One for each covariate, with elapsed times. The time is a series with no rows.
  std::vector<CovariateSeries> series_;
  double start_time_ = 0;
  double max_step_;
  bool is_constant_ = true;
};

// The autonomous model that results from holding the covariates at their values at the start of
// `scenario`. Its system has no covariates, so its points are states. It is for queries only, and
// cannot be stored or appended to. Throws Error if a value is outside the data's range.
std::shared_ptr<const Model> FixCovariates(const Model& model, const Scenario& scenario);

// The same for one value of each covariate.
std::shared_ptr<const Model> FixCovariates(const Model& model, const Vector& values);

}  // namespace driftfield
