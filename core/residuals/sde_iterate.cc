#include "core/residuals/sde_iterate.h"

#include <algorithm>

#include "core/numerics/columns.h"
#include "core/numerics/gaussian.h"

namespace driftfield {
namespace {

constexpr Index kSiteGroupRowCount = 2048;
constexpr double kFeatureMargin =
    0.25;  // Features are clamped at this fraction of their range beyond it.

bool IsConstantField(const Field& field) {
  return field.monomials.size() == 1 && field.IsPolynomial();
}

Matrix ReplicateConstantDiffusion(const Field& log_diffusion, Index row_count) {
  Matrix values(row_count, log_diffusion.output_count());
  for (Index k = 0; k < values.cols(); ++k)
    values.col(k).setConstant(std::exp(log_diffusion.coefficients(0, k)));
  return values;
}

bool IsIdentityMapping(const std::vector<int>& coordinates, Index dimension) {
  int next = 0;
  return std::ssize(coordinates) == dimension &&
         std::all_of(coordinates.begin(), coordinates.end(), [&](int i) { return i == next++; });
}

// Assembles n x d values from `function(unit, sites)`, which stacks the sites' outputs vertically.
template <class Function>
Matrix AssembleOverSites(const SdeIterate& iterate, MatrixView states, const Function& function) {
  const Index row_count = states.rows();
  if (IsIdentityMapping(iterate.units.front().sites.front().outputs, iterate.dimension())) {
    return function(0, iterate.units.front().sites);
  }
  Matrix result(row_count, iterate.dimension());
  for (std::size_t unit = 0; unit < iterate.units.size(); ++unit) {
    for (const auto sites : iterate.GroupSites(unit, row_count)) {
      const Matrix values = function(unit, sites);
      for (Index s = 0; s < std::ssize(sites); ++s) {
        for (Index k = 0; k < values.cols(); ++k) {
          result.col(sites[s].outputs[k]) = values.col(k).segment(s * row_count, row_count);
        }
      }
    }
  }
  return result;
}

}  // namespace

std::optional<int> FindSelfInputIndex(const Unit& unit, std::size_t output) {
  const Site& site = unit.sites.front();
  const auto position = std::find(site.inputs.begin(), site.inputs.end(), site.outputs[output]);
  if (position == site.inputs.end()) return {};
  return static_cast<int>(position - site.inputs.begin());
}

Matrix StackSiteInputs(MatrixView states, std::span<const Site> sites) {
  const Index row_count = states.rows();
  Matrix inputs(row_count * std::ssize(sites), sites.front().inputs.size());
  for (Index s = 0; s < std::ssize(sites); ++s) {
    for (Index j = 0; j < inputs.cols(); ++j) {
      inputs.col(j).segment(s * row_count, row_count) = states.col(sites[s].inputs[j]);
    }
  }
  return inputs;
}

Matrix EvaluateField(const Field& field, MatrixView features) {
  Matrix values(features.rows(), field.output_count());
  field.Evaluate(features, values);
  return values;
}

Vector StackSiteOutputs(MatrixView values, std::span<const Site> sites, Index output) {
  Vector stacked(values.rows() * std::ssize(sites));
  Index first = 0;
  for (const Site& site : sites) {
    stacked.segment(first, values.rows()) = values.col(site.outputs[output]);
    first += values.rows();
  }
  return stacked;
}

Matrix EvaluateDiffusion(const Field& log_diffusion, MatrixView features) {
  if (IsConstantField(log_diffusion))
    return ReplicateConstantDiffusion(log_diffusion, features.rows());
  Matrix values = EvaluateField(log_diffusion, features).cwiseMax(-300).cwiseMin(300);
  ExpInPlace(values);
  return values;
}

std::vector<std::span<const Site>> SdeIterate::GroupSites(std::size_t unit, Index row_count) const {
  const std::span<const Site> sites = units[unit].sites;
  const auto size = static_cast<std::size_t>(
      std::max<Index>(1, kSiteGroupRowCount / std::max<Index>(row_count, 1)));
  std::vector<std::span<const Site>> groups;
  for (std::size_t first = 0; first < sites.size(); first += size) {
    groups.push_back(sites.subspan(first, std::min(size, sites.size() - first)));
  }
  return groups;
}

Matrix SdeIterate::ComputeFeatures(std::size_t unit, MatrixView inputs) const {
  const UnitState& state = estimator_state.units[unit];
  Matrix features(inputs.rows(), state.feature_min.size());
  units[unit].input_map.Apply(inputs, features);
  for (Index j = 0; j < features.cols() && features.rows() > 0; ++j) {
    const double margin = kFeatureMargin * (state.feature_max[j] - state.feature_min[j]);
    const double lower = state.feature_min[j] - margin;
    const double upper = state.feature_max[j] + margin;
    const Range range = ComputeRange(&features(0, j), features.rows());
    if (range.min < lower || range.max > upper)
      features.col(j) = features.col(j).cwiseMax(lower).cwiseMin(upper);
  }
  return features;
}

Matrix SdeIterate::ComputeFeatures(std::size_t unit, std::span<const Site> sites,
                                   MatrixView states) const {
  if (sites.size() == 1 && IsIdentityMapping(sites.front().inputs, states.cols())) {
    return ComputeFeatures(unit, states);
  }
  return ComputeFeatures(unit, StackSiteInputs(states, sites));
}

Matrix SdeIterate::ComputeDrift(MatrixView states) const {
  return AssembleOverSites(*this, states, [&](std::size_t unit, std::span<const Site> sites) {
    return EvaluateField(units[unit].drift, ComputeFeatures(unit, sites, states));
  });
}

Matrix SdeIterate::ComputeDeconvolvedDrift(MatrixView states) const {
  const Vector& measurement_variance = estimator_state.settings.measurement_variance;
  if (!estimator_state.settings.has_measurement_noise()) return ComputeDrift(states);
  Matrix deviations = Matrix::Zero(states.rows(), states.cols());
  deviations.leftCols(dimension()).rowwise() = measurement_variance.cwiseSqrt().transpose();
  return AssembleOverSites(*this, states, [&](std::size_t unit, std::span<const Site> sites) {
    Matrix inputs = StackSiteInputs(states, sites);
    const Matrix shifts = StackSiteInputs(deviations, sites);
    const auto evaluate_drift = [&] {
      return EvaluateField(units[unit].drift, ComputeFeatures(unit, inputs));
    };
    const Matrix drift = evaluate_drift();
    Matrix result = drift;  // Central second differences, with a shift of one standard deviation.
    for (Index j = 0; j < inputs.cols(); ++j) {
      if (shifts.col(j).isZero(0)) continue;
      inputs.col(j) += shifts.col(j);
      result += drift - evaluate_drift() / 2;
      inputs.col(j) -= 2 * shifts.col(j);
      result -= evaluate_drift() / 2;
      inputs.col(j) += shifts.col(j);
    }
    return result;
  });
}

Matrix SdeIterate::ComputeDiffusion(MatrixView states) const {
  return AssembleOverSites(*this, states, [&](std::size_t unit, std::span<const Site> sites) {
    const Field& field = units[unit].log_diffusion;
    return IsConstantField(field)
               ? ReplicateConstantDiffusion(field, states.rows() * std::ssize(sites))
               : EvaluateDiffusion(field, ComputeFeatures(unit, sites, states));
  });
}

}  // namespace driftfield
