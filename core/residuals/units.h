// The units of a system, and the number of regression rows that a dataset gives each.
#pragma once

#include <vector>

#include "core/data/dataset.h"
#include "core/model/unit.h"

namespace driftfield {

// The units of the declared structure, or one for the whole system. Only their sites are set.
std::vector<Unit> BuildUnits(const System& system);

// The unit's snapshots, or null if it has none.
const UnitSnapshots* FindUnitSnapshots(const Dataset& dataset, std::size_t unit_index);

// Steps x sites + snapshots.
double CountUnitRows(const Dataset& dataset, const std::vector<Unit>& units,
                     std::size_t unit_index);

// The maximum of CountUnitRows over the units.
double CountMaxUnitRows(const Dataset& dataset, const std::vector<Unit>& units);

}  // namespace driftfield
