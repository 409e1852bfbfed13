// Selects the terms that a given drift equation leaves open.
#pragma once

#include "core/estimation/parametric/form_likelihood.h"

namespace driftfield {

// Adds polynomial terms, each with a new parameter, to the drift equations that end in "+ ...", and
// refits. Returns the variance that the terms left out add to each parameter, in its units.
Vector SelectAddedTerms(const FilterProblem& problem, double min_z_score, FormFit& fit);

}  // namespace driftfield
