// Samples a model's jumps for a block of paths.
#pragma once

#include <cstdint>
#include <vector>

#include "core/dynamics/path_normals.h"
#include "core/model/model_data.h"

namespace driftfield {

// Each variate is a function of the seed, the path, the step and the Poisson process.
class JumpSampler {
 public:
  JumpSampler(const ModelData& model, std::uint64_t seed);  // `model` must outlive the sampler.

  void Reset(const std::vector<std::uint32_t>& paths);

  // Adds the jumps of half `half_index` (0, then 1) of a step. `diffusion` is D_ii at its start.
  void AddJumps(std::uint64_t step_index, Index half_index, double duration,
                const Matrix& diffusion, Matrix& states);

  // In the latest step.
  bool HasJumped(Index lane, Index coordinate) const {
    return has_jumped_.size() > 0 && has_jumped_(lane, coordinate);
  }

 private:
  struct Target {
    Index coordinate;
    const JumpProcess* process;
  };

  // One Poisson process: a coordinate's own jumps, or those that a group shares.
  struct Source {
    double rate = 0;
    std::vector<Target> targets;
    bool is_shared = false;
  };

  void AddEvent(Index source_index, Index lane, std::uint64_t draw, const Matrix& diffusion,
                Matrix& states);

  std::uint64_t seed_;
  std::vector<Source> sources_;
  PathNormals normals_;
  Eigen::ArrayXX<bool> has_jumped_;
};

}  // namespace driftfield
