// The first values of a form's parameters: those that best imitate the free fit.
#pragma once

#include "core/estimation/parametric/form_iterate.h"
#include "core/estimation/state_space/filter_iteration.h"

namespace driftfield {

// Throws Error if no values make the equations defined on the data, and periodic in each angle.
FormIterate FindStartingIterate(const ParametricForm& form, const FilterProblem& problem,
                                const FilterFit& free_fit);

}  // namespace driftfield
