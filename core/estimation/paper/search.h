// Selects, by cross-validation, the settings that the caller left unset.
#pragma once

#include "core/estimation/paper/regression.h"
#include "driftfield/options.h"

namespace driftfield::paper {

// The paper's rule: the bandwidth at which a fraction `eta` of the kernel's values exceed 1e-14.
double ComputeRuleBandwidth(const Problem& problem, double eta);

// Starts from a scan of bandwidths or, if given, from `start`.
Settings SelectHyperparameters(const Problem& problem, const PaperOptions& options,
                               const std::optional<Settings>& start);

}  // namespace driftfield::paper
