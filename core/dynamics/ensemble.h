// A block of sample paths, advanced together across SIMD lanes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/dynamics/boundary_enforcer.h"
#include "core/dynamics/jump_sampler.h"
#include "core/model/covariates.h"
#include "core/model/field_evaluator.h"
#include "core/numerics/columns.h"

namespace driftfield {

// Anderson and Mattingly's weak trapezoidal scheme, of weak order 2. A step is two Euler half
// steps; the second uses 2 V(middle) - V(start), and the same combination of D. It needs no
// derivatives and no iterated integrals, so it costs O(d) for any state-dependent diagonal noise.
// Colored noise adds its exact integral over each half step, whatever its correlation time, and
// jumps add their exact sum over it. The boundaries act on each whole step.
class Ensemble {
 public:
  // `model` and `covariates` must outlive it.
  Ensemble(const ModelData& model, std::uint64_t seed, const CovariatePath& covariates);

  // The time since the start, which sets the covariates. It is 0 at first, each step advances it,
  // and Reset keeps it.
  void set_elapsed_time(double time) { elapsed_time_ = time; }

  // Paths that have taken `steps_taken` steps. Row i of `states` belongs to path `paths[i]`. After
  // the first step, `colored_noise` is what colored_noise() gave for them; before, it is drawn from
  // its stationary distribution.
  void Reset(std::vector<std::uint32_t> paths, Matrix states, std::uint64_t steps_taken,
             Matrix colored_noise = {});

  // The same, for consecutive paths.
  void Reset(Index first_path, Matrix states, std::uint64_t steps_taken, Matrix colored_noise = {});

  // Takes `count` steps of length `step`.
  void Advance(double step, std::int64_t count);

  const std::vector<std::uint32_t>& paths() const { return paths_; }
  std::uint64_t steps_taken() const { return steps_taken_; }
  const Matrix& states() const { return states_; }
  std::span<const std::uint8_t> inside() const { return inside_; }
  const Matrix& diffusion() const { return diffusion_; }  // D_ii at the states.
  // One row for each path, and no columns if the model has no colored noise.
  const Matrix& colored_noise() const { return colored_noise_; }
  const JumpSampler& jumps() const { return jumps_; }
  const BoundaryEnforcer& boundaries() const { return boundaries_; }

  // One standard exponential variate for each path, independent of its noise.
  Vector DrawExponentials();

 private:
  void TakeStep(double step, bool update_inside);
  void AdvanceTime(double duration);
  void DrawNormals(std::uint64_t draw);
  Eigen::Map<Matrix> GetNormals(Index plane);
  void CorrelateNormals(Eigen::Map<Matrix> normals);
  void ScaleSecondNoise(Eigen::Map<Matrix> normals);
  void ApplyFactors(Eigen::Map<Matrix> normals);
  void EvaluateNoise();
  void DrawColoredNormals(std::uint64_t draw);
  void AddColoredNoise(double half_step, Index half_index);

  FieldEvaluator evaluator_;
  const CovariatePath& covariates_;
  double elapsed_time_ = 0;
  std::uint64_t seed_;
  const Matrix& correlation_;
  Matrix correlation_factor_;
  bool constant_diffusion_;
  const ColoredNoise& colored_model_;
  JumpSampler jumps_;
  BoundaryEnforcer boundaries_;

  std::vector<std::uint32_t> paths_;
  std::vector<std::uint32_t> element_paths_, element_coordinates_;
  std::uint64_t steps_taken_ = 0;
  bool has_normals_ = false;
  Vector normals_;
  std::vector<Addend> addends_;
  std::vector<std::uint8_t> inside_;
  Matrix states_, drift_, diffusion_, root_diffusion_;
  Matrix middle_drift_, middle_diffusion_, factors_;
  Matrix correlations_;  // n x d^2, at the states. Empty if the correlation is constant.
  Matrix colored_noise_, colored_normals_, colored_integrals_;
};

// A step that keeps the scheme's bias in means and variances near or below 0.5%, from the rates
// of the drift and the diffusion on the data and at `start`. Infinite if nothing limits it.
double ChooseInnerStep(const ModelData& model, const Vector& start,
                       const CovariatePath& covariates);

}  // namespace driftfield
