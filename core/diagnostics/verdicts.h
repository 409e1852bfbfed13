// The text of the verdicts: which assumption the data violate, and what follows for the result.
#pragma once

#include <vector>

#include "core/diagnostics/diagnostics.h"
#include "driftfield/description.h"

namespace driftfield {

// One verdict for each kind that has a significant test, in the order of VerdictKind.
std::vector<Verdict> BuildVerdicts(const System& system, const Diagnostics& diagnostics);

// Adds to the memory verdict that an append found evidence of inertia.
void AddSecondOrderAdvice(std::vector<Verdict>& verdicts);

// Replaces the verdict on duplicated rows, or removes it if there are none.
void SetDuplicatesVerdict(std::int64_t duplicate_row_count, std::vector<Verdict>& verdicts);

// For a linear model that replaces a fit which failed for that `cause`.
Verdict MakeLinearFallbackVerdict(std::string_view cause);

}  // namespace driftfield
