// Filters each track of a table under the law of its group.
#pragma once

#include <functional>
#include <vector>

#include "driftfield/filtering.h"

namespace driftfield {

// Takes one group's law and tracks, and the index in the whole table of each of their rows.
using GroupTracksVisitor =
    std::function<void(const Model& law, const TrackTable& tracks, const std::vector<Index>& rows)>;

// `model` has groups, and the shape of `tracks` is valid. Throws Error unless each track has one of
// the model's labels.
void ForEachGroup(const Model& model, const TrackTable& tracks, const GroupTracksVisitor& visit);

}  // namespace driftfield
