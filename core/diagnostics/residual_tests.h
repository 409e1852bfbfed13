// Specification tests on a subsample of the residuals: structural breaks, dependence on past
// values, differences between a unit's sites, and omitted inputs.
#pragma once

#include <optional>
#include <vector>

#include "core/diagnostics/diagnostics.h"
#include "core/residuals/accumulator.h"

namespace driftfield {

// OutputDiagnostics defines the members.
struct OutputTestResults {
  std::optional<StructuralBreak> structural_break;
  TestResult lag_dependence;
  SiteHeterogeneity site_heterogeneity;
  TestResult excess_residual;
  TestResult variance_deficit;
};

struct ResidualTestResults {
  Matrix noise_correlation;                             // Empty under a declared structure.
  std::vector<std::vector<OutputTestResults>> outputs;  // By unit and output.
  std::vector<MissingInput> missing_inputs;             // By decreasing chi-square.
  bool misses_many_weak_inputs = false;                 // The joint test of all omitted inputs.
  bool has_too_few_step_pairs = false;
  bool has_break_at_append = false;  // In any output.
};

// For an append, `previous_settings` are those of the earlier rows.
ResidualTestResults RunResidualTests(const DatasetSample& sample, const SdeIterate& iterate,
                                     const PassPlan& plan, const PassStatistics& statistics,
                                     const ResidualSettings* previous_settings = nullptr);

}  // namespace driftfield
