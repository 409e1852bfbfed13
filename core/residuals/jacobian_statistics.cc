#include "core/residuals/jacobian_statistics.h"

#include <map>
#include <utility>

namespace driftfield {
namespace {

// J_ij at each state, keyed by (i, j), for each coordinate j that is an input of i.
using SparseJacobians = std::map<std::pair<int, int>, Vector>;

// Forward differences: the result enters only weights, and each pass computes it for every row.
SparseJacobians ComputeSparseJacobians(const SdeIterate& iterate, MatrixView states) {
  constexpr double kRelativeShift = 1e-4;
  const Index row_count = states.rows();
  SparseJacobians jacobians;
  for (std::size_t u = 0; u < iterate.units.size(); ++u) {
    const Unit& unit = iterate.units[u];
    for (const auto sites : iterate.GroupSites(u, row_count)) {
      Matrix inputs = StackSiteInputs(states, sites);
      const Matrix drift = EvaluateField(unit.drift, iterate.ComputeFeatures(u, inputs));
      for (Index j = 0; j < inputs.cols() && sites.front().inputs[j] < iterate.dimension(); ++j) {
        const double shift = kRelativeShift * unit.input_map.inputs[j].scale;
        inputs.col(j).array() += shift;
        const Matrix derivatives =
            (EvaluateField(unit.drift, iterate.ComputeFeatures(u, inputs)) - drift) / shift;
        inputs.col(j).array() -= shift;
        for (Index s = 0; s < std::ssize(sites); ++s) {
          for (Index k = 0; k < derivatives.cols(); ++k) {
            jacobians[{sites[s].outputs[k], sites[s].inputs[j]}] =
                derivatives.col(k).segment(s * row_count, row_count);
          }
        }
      }
    }
  }
  return jacobians;
}

}  // namespace

JacobianStatistics ComputeJacobianStatistics(const SdeIterate& iterate, MatrixView states,
                                             MatrixView diffusion) {
  const SparseJacobians jacobians = ComputeSparseJacobians(iterate, states);
  const Matrix zero = Matrix::Zero(states.rows(), diffusion.cols());
  const Matrix& correlation = iterate.estimator_state.settings.noise_correlation;
  JacobianStatistics statistics{zero, zero, zero};
  for (const auto& [key, derivative] : jacobians) {
    const auto [i, j] = key;
    statistics.propagated_noise_ratio.col(i).array() +=
        derivative.array().square() * diffusion.col(j).array() / diffusion.col(i).array();
    // The entries of row i are consecutive in the map.
    for (auto other = jacobians.upper_bound(key);
         correlation.size() > 0 && other != jacobians.end() && other->first.first == i; ++other) {
      const int k = other->first.second;
      statistics.propagated_noise_ratio.col(i).array() +=
          2 * correlation(j, k) * derivative.array() * other->second.array() *
          (diffusion.col(j).array() * diffusion.col(k).array()).sqrt() / diffusion.col(i).array();
    }
    const auto transposed = jacobians.find({j, i});
    if (transposed == jacobians.end()) continue;
    statistics.squared_jacobian_diagonal.col(i) += derivative.cwiseProduct(transposed->second);
    statistics.squared_rate.col(i) += derivative.cwiseProduct(transposed->second).cwiseAbs();
  }
  return statistics;
}

}  // namespace driftfield
