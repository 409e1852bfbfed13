// Extracts the equation of a fitted drift, in the user's units.
#pragma once

#include <string>
#include <vector>

#include "core/basis/input_map.h"
#include "core/regression/error_budget.h"
#include "core/regression/given_equations.h"
#include "core/residuals/sde_iterate.h"
#include "driftfield/description.h"

namespace driftfield {

// One fitted output, from any estimator.
struct FittedOutput {
  std::string name;
  const InputMap& input_map;
  std::vector<std::string> input_names;  // One for each input of `input_map`.

  const RegressionResult& drift;
  const BinnedSamples& drift_samples;               // Those that `drift` was fitted to.
  const GivenEquations* drift_equations = nullptr;  // If those were used in place of the samples'.
  const ErrorBudget& drift_errors;

  const Field& log_diffusion;
  Index log_diffusion_output = 0;  // The output of `log_diffusion` that is this one's.
  bool has_state_dependent_diffusion = false;
  const RegressionState* diffusion_state = nullptr;  // Without it, a varying D gets no formula.

  // The distribution of the states, for averages. The weights count steps; targets are not read.
  const BinnedSamples& state_samples;

  double measurement_variance = 0;
  double time_step = 0;                      // The median.
  double mean_squared_prediction_error = 0;  // Over one step.
};

// A term is significant at `min_z_score` standard errors. See ComputeTermZScoreThreshold.
Equation ExtractEquation(const FittedOutput& output, double min_z_score);

// Under order 2, a position's drift is its velocity.
Equation MakePositionEquation(const std::string& position, const std::string& velocity);

std::vector<std::string> SelectInputNames(InputSet inputs, const std::vector<std::string>& names);

// The names of the inputs that the best of `candidates` reads.
std::vector<std::string> ListUsedInputs(const CandidateModels& candidates,
                                        const InputMap& input_map,
                                        const std::vector<std::string>& input_names);

// The names of the coordinates and covariates or, for a unit with several sites, u1, u2...
std::vector<std::string> GetInputNames(const System& system, const Unit& unit);

// The subject of that output's equation and verdicts.
std::string GetOutputName(const System& system, const SdeIterate& iterate, std::size_t unit,
                          std::size_t output);

// The matrix from the coefficients of polynomial `terms`, which include their divisors, to those of
// the same terms in the user's units. Appends the latter's names to `names`.
Matrix ConvertToUserUnits(const std::vector<Term>& terms, const InputMap& input_map,
                          const std::vector<std::string>& input_names,
                          std::vector<std::string>& names);

}  // namespace driftfield
