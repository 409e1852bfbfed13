// The prior over terms. A cost is a negative log prior probability, in nats.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/basis/input_map.h"
#include "core/basis/term.h"

namespace driftfield {

// Bit i stands for input i.
using InputSet = std::uint64_t;

// An output's noise amplitude is about cosh(u)^power, where u = asinh((feature - center) / scale).
struct NoiseWarp {
  int feature = 0;
  double center = 0;
  double scale = 1;
  double power = 1;
};

class Prior {
 public:
  static constexpr int kFamilyCount = 9 + static_cast<int>(RidgeFunction::kHill);

  // A log-diffusion is exponentiated, so its prior excludes terms that grow quickly.
  enum class Role { kDrift, kLogDiffusion };

  // `penalty_multiplier` multiplies the costs of nonlinear terms. Length scales below `resolution`,
  // in the features' units, are excluded or penalized.
  explicit Prior(const InputMap& map, Role role = Role::kDrift, double penalty_multiplier = 1,
                 double resolution = 0);

  int input_count() const { return static_cast<int>(first_feature_.size()); }
  Index feature_count() const { return static_cast<Index>(input_of_.size()); }

  InputSet GetInputs(const Term& term) const;
  std::vector<int> GetFeatures(InputSet inputs) const;

  // The features of those inputs that are not angles.
  std::vector<int> GetNonPeriodicFeatures(InputSet inputs = ~InputSet{0}) const;

  // The polynomial terms that every search includes, the constant first.
  std::vector<Term> MakeBaseTerms() const;
  // Those of them up to degree 1.
  std::vector<Term> MakeLinearTerms() const;
  // One sigmoid on each feature, as wide as the data. With its derivatives it spans any weak
  // nonlinearity. Empty for a log-diffusion, and for one input, where the scan is exhaustive.
  std::vector<Term> MakeWideSigmoidTerms() const;

  // A family is a polynomial degree, a kind of kernel term, or a ridge function. A model's cost is
  // the sum of its terms' costs, less a correction for the `count`-th term of each family.
  static int GetFamily(const Term& term);
  static double ComputeMultiplicityCorrection(int family, int count);
  double ComputeNegativeLogPrior(const Term& term) const;

  // The cost of having any term besides the constant. A random walk appears mean-reverting more
  // often than the likelihood implies (the Dickey-Fuller effect).
  double GetFirstTermCost() const;

  // Marks the last `count` inputs as covariates.
  void DeclareCovariates(int count);

  // The cost of depending on the covariates among `inputs` at all, once for each. Users ask whether
  // a covariate has any effect, and it has many terms by which to enter by chance.
  double ComputeCovariateCost(InputSet inputs) const;

  // Whether `term` is one feature times the first harmonic of a periodic covariate.
  bool IsSeasonalSlope(const Term& term) const;

  Role role() const { return role_; }

  // Excludes terms that are nonlinear in any input outside `inputs`.
  void RestrictNonlinearInputs(InputSet inputs) { linear_only_inputs_ = ~inputs; }

  // Adds the terms of MakeNoiseScaledKernels to a search.
  void SetNoiseWarp(std::optional<NoiseWarp> warp) { noise_warp_ = warp; }
  const std::optional<NoiseWarp>& noise_warp() const { return noise_warp_; }

  // Adds the model with all monomials up to degree 3 to those that are averaged.
  void AllowDenseCubic() { allows_dense_cubic_ = true; }
  bool allows_dense_cubic() const { return allows_dense_cubic_; }

 private:
  void AddHarmonics(std::vector<Term>& terms) const;

  std::optional<NoiseWarp> noise_warp_;
  bool allows_dense_cubic_ = false;
  InputSet linear_only_inputs_ = 0;
  InputSet covariates_ = 0;
  Role role_;
  double penalty_multiplier_;
  double resolution_;
  std::vector<int> first_feature_;
  std::vector<int> input_of_;
  std::vector<int> angles_;  // Their first features.
};

// The largest shift of a product's factor. Beyond it the factor is nearly constant.
constexpr double kMaxShift = 5;

// The cost of a ridge function's slope. Without it, noise is fitted by narrow steps and spikes.
double ComputeSharpnessCost(const Term& term);

}  // namespace driftfield
