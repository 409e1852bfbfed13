// Keeps a block of paths within a model's reflecting and absorbing boundaries.
#pragma once

#include <cstdint>
#include <vector>

#include "core/dynamics/path_normals.h"
#include "core/model/model_data.h"

namespace driftfield {

struct CoordinateBoundary {
  Index coordinate;
  Boundary boundary;
};

// Each unit's boundaries, at each of its sites.
std::vector<CoordinateBoundary> ListBoundaries(const ModelData& model);

// Within a step h, a coordinate's distance from a boundary is a Brownian bridge from a to b, whose
// minimum is (a + b - sqrt((b - a)^2 + 4 D h E)) / 2 for a standard exponential E. If that is
// negative, an absorbing boundary holds the coordinate from then on, and a reflecting one subtracts
// it from b (Lepingle, 1995). Both are exact for a constant drift and diffusion.
class BoundaryEnforcer {
 public:
  BoundaryEnforcer(const ModelData& model, std::uint64_t seed);

  void Reset(const std::vector<std::uint32_t>& paths);

  // A state beyond a boundary is first moved onto it.
  void BeginStep(Matrix& states);

  // Restores the coordinates that were absorbed before this step.
  void HoldAbsorbedPaths(Matrix& states) const;

  // `diffusion` is D_ii at the step's start.
  void EndStep(std::uint64_t step_index, double step, const Matrix& diffusion, Matrix& states);

  // Where the latest step would have ended without boundaries, given that it ended at `value`.
  double GetUnboundedValue(Index lane, Index coordinate, double value) const {
    return boundaries_.empty() ? value : unbounded_states_(lane, coordinate);
  }

  // Before the latest step.
  bool WasAbsorbed(Index lane, Index coordinate) const {
    return !boundaries_.empty() && is_absorbed_(lane, coordinate);
  }

 private:
  std::uint64_t seed_;
  std::vector<CoordinateBoundary> boundaries_;
  PathNormals normals_;
  Matrix initial_states_, unbounded_states_;
  Eigen::ArrayXX<bool> is_absorbed_;
};

}  // namespace driftfield
