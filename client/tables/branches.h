// Separates the branches of tracks that split or merge, as the lineage of a dividing cell does.
#pragma once

#include <functional>
#include <vector>

#include "client/tables/order.h"

namespace driftfield::tables {

// Gives each branch its own track index in `rows`, which are sorted by track and time. Where a
// track has several rows at a time, they are linked to those of the previous time so that the sum
// of squared displacements in `position_indexes` is least. Where the number of rows changes, all
// branches start anew. `get_track_index(track, branch)` numbers the branches after the first.
// Returns false, with `rows` in an unspecified state, if a time has over 256 rows.
bool SeparateBranches(Block& rows, const std::vector<int>& position_indexes,
                      const std::function<int(int, int)>& get_track_index);

}  // namespace driftfield::tables
