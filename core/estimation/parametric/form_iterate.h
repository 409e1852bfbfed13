// A parametric form with values for its parameters, as a model that the filter can run.
#pragma once

#include <vector>

#include "core/estimation/parametric/parametric_form.h"
#include "core/estimation/state_space/state_space_iterate.h"

namespace driftfield {

struct FormIterate {
  ParametricForm form;
  Vector values;
  Vector magnitudes;  // Of each parameter, for when its value is near 0.
  // The change of each parameter that moves the standardized innovations by about 2%. Steps and
  // their information are in these units.
  Vector units;
  // The free fit, whose noise parameters go on changing. It gives what has no equation.
  StateSpaceIterate base;
  // Added to each G^2 / 2, so that its logarithm is finite. It is negligible beside the mean of D.
  Vector min_diffusions;

  Expression MakeDrift(Index coordinate, const Vector& parameters) const;
  Expression MakeLogDiffusion(Index coordinate, const Vector& parameters) const;

  // The derivatives of either of those by the parameters, in their units. One term a parameter.
  using MakeFunction = Expression (FormIterate::*)(Index, const Vector&) const;
  std::vector<Term> MakeDerivativeTerms(MakeFunction make, Index coordinate) const;

  // A given drift or log D is the constant term and, unless it is constant, an expression.
  StateSpaceIterate Build(const Vector& parameters) const;
};

// Appends `terms` to `expansion`, with coefficients of zero, if it lacks them.
void AddZeroTerms(const std::vector<Term>& terms, Expansion& expansion);

}  // namespace driftfield
