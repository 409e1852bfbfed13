#include "core/dynamics/boundary_enforcer.h"

#include <algorithm>
#include <cmath>

namespace driftfield {
namespace {

void ClampToBoundaries(const std::vector<CoordinateBoundary>& boundaries, Matrix& states) {
  for (const auto& [coordinate, boundary] : boundaries) {
    auto values = states.col(coordinate);
    if (boundary.is_upper) {
      values = values.cwiseMin(boundary.position);
    } else {
      values = values.cwiseMax(boundary.position);
    }
  }
}

}  // namespace

std::vector<CoordinateBoundary> ListBoundaries(const ModelData& model) {
  std::vector<CoordinateBoundary> boundaries;
  for (const Unit& unit : model.units) {
    for (const Boundary& boundary : unit.boundaries) {
      for (const Site& site : unit.sites)
        boundaries.push_back({site.outputs[boundary.output], boundary});
    }
  }
  return boundaries;
}

BoundaryEnforcer::BoundaryEnforcer(const ModelData& model, std::uint64_t seed)
    : seed_(seed), boundaries_(ListBoundaries(model)) {}

void BoundaryEnforcer::Reset(const std::vector<std::uint32_t>& paths) {
  normals_.Reset(paths, std::ssize(boundaries_));
}

void BoundaryEnforcer::BeginStep(Matrix& states) {
  if (boundaries_.empty()) return;
  ClampToBoundaries(boundaries_, states);
  initial_states_ = states;
  is_absorbed_.setConstant(states.rows(), states.cols(), false);
  for (const auto& [coordinate, boundary] : boundaries_) {
    if (!boundary.is_absorbing) continue;
    is_absorbed_.col(coordinate) =
        is_absorbed_.col(coordinate) || states.col(coordinate).array() == boundary.position;
  }
}

void BoundaryEnforcer::HoldAbsorbedPaths(Matrix& states) const {
  if (!boundaries_.empty()) states = is_absorbed_.select(initial_states_, states);
}

void BoundaryEnforcer::EndStep(std::uint64_t step_index, double step, const Matrix& diffusion,
                               Matrix& states) {
  if (boundaries_.empty()) return;
  unbounded_states_ = states;
  normals_.Draw(seed_, kFirstBoundaryDraw + step_index);
  for (Index i = 0; i < std::ssize(boundaries_); ++i) {
    const auto& [coordinate, boundary] = boundaries_[i];
    const double sign = boundary.is_upper ? -1 : 1;
    for (Index lane = 0; lane < states.rows(); ++lane) {
      double& value = states(lane, coordinate);
      const double a = sign * (initial_states_(lane, coordinate) - boundary.position);
      const double b = sign * (value - boundary.position);
      const double reach = diffusion(lane, coordinate) * step * normals_.GetExponential(lane, i, 0);
      if (a * b > reach) continue;
      const double minimum = (a + b - std::sqrt((b - a) * (b - a) + 4 * reach)) / 2;
      value = boundary.is_absorbing ? boundary.position : value - sign * minimum;
    }
  }
  ClampToBoundaries(boundaries_, states);
  HoldAbsorbedPaths(states);
}

}  // namespace driftfield
