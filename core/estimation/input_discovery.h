// Finds the few inputs of each coordinate of a system that has many and no declared structure.
#pragma once

#include <vector>

#include "core/diagnostics/residual_tests.h"
#include "core/residuals/dataset_sample.h"

namespace driftfield {

// Whether bins in the joint space of all coordinates would be too coarse.
bool NeedsInputDiscovery(const Dataset& dataset);

struct DiscoveredInputs {
  std::vector<Unit> units;  // With their sites only.
  int iteration_count = 0;  // Of the screening fit.
};

// One unit per coordinate, whose inputs are that coordinate and those of its terms in a screening
// fit. If many coordinates depend on nearly all others, every coordinate is an input of all.
DiscoveredInputs DiscoverInputs(const DatasetSample& sample, const Progress& progress);

// Whether the tests on all rows found inputs that the screening sample was too small to detect.
bool HasOmittedInputs(const ResidualTestResults& test_results);

// Adds each coordinate's most significant omitted input or, if many weak ones are jointly
// significant, all inputs.
std::vector<Unit> AddOmittedInputs(const Dataset& dataset, const ResidualTestResults& test_results,
                                   std::vector<Unit> units);

// The last revision: each coordinate that still has an omitted input gets all inputs.
std::vector<Unit> AddAllInputs(const Dataset& dataset, const ResidualTestResults& test_results,
                               std::vector<Unit> units);

}  // namespace driftfield
