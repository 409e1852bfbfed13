#include "core/filtering/state_space_model.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace driftfield {

double ComputeMaxSubstep(const StateSpaceModel& model, const Matrix& inputs) {
  // Fourth-order expansions are then accurate to 0.4^5 / 120 = 1e-4 a substep.
  constexpr double kMaxRateTimesSubstep = 0.4;
  constexpr double kRelativeShift = 1e-2;
  const StateLayout layout = model.layout();
  const std::unique_ptr<SdeEvaluator> evaluator = model.make_evaluator();
  const auto evaluate_rates = [&](const Matrix& states) {
    Matrix rates(states.rows(), layout.input_count());
    rates.leftCols(layout.forced_begin()) =
        states.middleCols(layout.coordinate_count, layout.forced_begin());
    evaluator->EvaluateDrift(states, rates.rightCols(layout.coordinate_count));
    return rates;
  };
  const Matrix rates = evaluate_rates(inputs);
  std::vector<Matrix> jacobian_columns;
  for (Index j = 0; j < rates.cols(); ++j) {
    const double shift = kRelativeShift * model.prior_sd[j];
    Matrix shifted = inputs;
    shifted.col(j).array() += shift;
    jacobian_columns.emplace_back((evaluate_rates(shifted) - rates) / shift);
  }
  // The sum over j of |J_ij J_ji| does not depend on the coordinates' units.
  double max_rate = model.season_rate;
  for (Index i = 0; i < rates.cols() && inputs.rows() > 0; ++i) {
    Eigen::ArrayXd squared_rates = Eigen::ArrayXd::Zero(inputs.rows());
    for (Index j = 0; j < rates.cols(); ++j)
      squared_rates +=
          jacobian_columns[j].col(i).cwiseProduct(jacobian_columns[i].col(j)).array().abs();
    max_rate = std::max(max_rate, std::pow(squared_rates.square().mean(), 0.25));
    if (i < layout.forced_begin()) continue;
    const double speed = rates.col(i).norm() / std::sqrt(static_cast<double>(inputs.rows()));
    max_rate = std::max(max_rate, speed / model.prior_sd[i]);
  }
  if (layout.has_colored_noise)
    max_rate = std::max(max_rate, 1 / model.colored_noise.correlation_time.minCoeff());
  return kMaxRateTimesSubstep / max_rate;
}

}  // namespace driftfield
