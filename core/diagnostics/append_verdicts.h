// The verdicts of a model after an append, whose residual tests use the new rows only.
#pragma once

#include <vector>

#include "driftfield/description.h"

namespace driftfield {

// `current` are the verdicts from the append's `new_step_count` steps. Removes those for which the
// steps are too few, and adds the `previous` verdicts of the kinds that the append cannot refute.
// `has_break_at_append`: some output's new rows differ significantly from the earlier ones.
std::vector<Verdict> MergeAppendVerdicts(const std::vector<Verdict>& previous,
                                         std::vector<Verdict> current, double new_step_count,
                                         bool has_break_at_append);

}  // namespace driftfield
