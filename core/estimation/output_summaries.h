// Derives the standard errors, equations and verdicts from the solver's final state.
#pragma once

#include <vector>

#include "core/diagnostics/residual_tests.h"
#include "core/estimation/iteration.h"
#include "driftfield/description.h"

namespace driftfield {

struct OutputSummaries {
  std::vector<std::vector<Uncertainty>> uncertainties;            // By unit and output.
  std::vector<std::vector<Uncertainty>> diffusion_uncertainties;  // Of log D, likewise.
  std::vector<Equation> equations;  // One for each output of each unit.
  std::vector<Verdict> verdicts;
};

OutputSummaries SummarizeOutputs(const System& system, const FitState& state,
                                 const ResidualTestResults& test_results);

}  // namespace driftfield
