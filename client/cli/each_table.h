// Prints the result of `drift fit --each`.
#pragma once

#include <vector>

#include "driftfield/client.h"

namespace driftfield::cli {

// Prints one row for each label and observed coordinate, as CSV or as a JSON array, and a notice if
// some fits failed. Then throws if all of them failed.
void PrintLabelFits(std::vector<LabelFit> fits, bool as_json);

}  // namespace driftfield::cli
