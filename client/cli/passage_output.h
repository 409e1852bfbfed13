// Prints the result of drift simulate --until.
#pragma once

#include "driftfield/dynamics.h"

namespace driftfield::cli {

// A table of the times, and their summary as a notice.
void PrintPassage(const Passage& passage, double duration);

// The summary alone. An infinite number is null.
void PrintPassageAsJson(const Passage& passage, double duration);

}  // namespace driftfield::cli
