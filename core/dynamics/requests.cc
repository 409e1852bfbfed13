#include "core/dynamics/requests.h"

#include <cmath>

#include "core/data/second_order_system.h"
#include "driftfield/dynamics.h"

namespace driftfield {

void CheckStarts(const Model& model, RowsView starts) {
  Require(starts.rows() > 0, "start: there must be at least one");
  Require(starts.cols() == model.dimension(),
          "start: it has {} values, but the model has {} coordinates{}", starts.cols(),
          model.dimension(), ExplainMissingVelocities(model.description(), starts.cols()));
  for (Index row = 0; row < starts.rows(); ++row) {
    for (Index k = 0; k < starts.cols(); ++k) {
      Require(std::abs(starts(row, k)) <= kMaxMagnitude,
              "start: row {}, coordinate {} is {}, but must be finite and at most {} in magnitude",
              row, model.description().system.coordinates[k].name, starts(row, k), kMaxMagnitude);
    }
  }
}

std::int64_t CountOutputTimes(double duration, double step) {
  constexpr double kMaxOutputRows = 1e15;
  Require(std::isfinite(duration) && duration != 0,
          "duration: it is {}, but must be finite and not 0", duration);
  Require(std::isfinite(step) && step > 0, "step: it is {}, but must be positive and finite", step);
  const double steps = std::abs(duration) / step;
  if (steps > kMaxOutputRows) {
    throw LimitExceeded("duration / step asks for {:g} points, over the limit of {:g}", steps,
                        kMaxOutputRows);
  }
  // Rounding in the quotient must not add a row.
  return 1 + std::max<std::int64_t>(1, std::llround(std::ceil(steps * (1 - 1e-14) - 1e-9)));
}

}  // namespace driftfield
