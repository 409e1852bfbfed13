// The estimator of Das (2025). docs/paper-method.md describes it.
#pragma once

#include <vector>

#include "core/data/dataset.h"
#include "core/estimation/estimate.h"
#include "core/estimation/paper/state.h"

namespace driftfield {

constexpr int kMaxPaperCentres = 2000;

struct PaperEstimate {
  Estimate estimate;
  std::vector<paper::UnitState> state;  // One for each unit.
};

PaperEstimate EstimatePaper(const Dataset& dataset, const PaperOptions& options,
                            const Progress& progress);

// The estimate from the data of `old` and `dataset` together, at a cost that does not depend on the
// size of the former.
PaperEstimate ExtendPaper(PaperEstimate old, const Dataset& dataset, const PaperOptions& options,
                          const Progress& progress);

}  // namespace driftfield
