// The caller's equations, parsed and resolved against a system.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/expression/expression.h"
#include "driftfield/options.h"

namespace driftfield {

constexpr std::size_t kMaxFormParameterCount = 32;

struct FormEquation {
  Expression function;  // Of the inputs and the parameters. Empty if the caller gave none.
  std::string text;
  bool is_open = false;  // Selection may add terms.

  bool IsGiven() const { return !function.empty(); }
};

struct ParametricForm {
  int order = 1;
  std::vector<std::string> input_names;  // As those of a StateSpaceIterate.
  std::vector<std::string> parameter_names;
  std::vector<std::optional<double>> initial_values;  // One for each parameter.
  // One of each for each observed coordinate. Under order 2, they are those of its velocity.
  std::vector<FormEquation> drifts;
  std::vector<FormEquation> amplitudes;  // G.

  const std::string& GetSubject(std::size_t coordinate) const {
    return input_names[(order - 1) * drifts.size() + coordinate];
  }
};

// `system` is the observed one. The order is 2 if the options say so, or if an equation names a
// velocity. Throws Error.
ParametricForm ParseGivenForm(const System& system, const FitOptions& options);

// The options of the free fit with which the form is compared. They have the form's order, and
// white noise unless they ask for colored noise.
FitOptions MakeFreeFitOptions(FitOptions options, const ParametricForm& form);

bool UsesParameter(const FormEquation& equation, Index parameter);

}  // namespace driftfield
