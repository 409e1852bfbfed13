#include "core/residuals/units.h"

#include <algorithm>
#include <numeric>

namespace driftfield {

std::vector<Unit> BuildUnits(const System& system) {
  const Structure& structure = system.structure;
  if (structure.empty()) {
    std::vector<int> inputs(system.point_size());
    std::iota(inputs.begin(), inputs.end(), 0);
    return {Unit{{Site{inputs, {inputs.begin(), inputs.begin() + system.dimension()}}}}};
  }
  std::vector<Unit> units(std::ranges::max(structure.unit) + 1);
  for (int i = 0; i < system.dimension(); ++i) {
    units[structure.unit[i]].sites.push_back({structure.inputs[i], {i}});
  }
  return units;
}

const UnitSnapshots* FindUnitSnapshots(const Dataset& dataset, std::size_t unit_index) {
  const std::vector<UnitSnapshots>& snapshots = dataset.unit_snapshots();
  return unit_index < snapshots.size() && snapshots[unit_index].steps.size() > 0
             ? &snapshots[unit_index]
             : nullptr;
}

double CountUnitRows(const Dataset& dataset, const std::vector<Unit>& units,
                     std::size_t unit_index) {
  const UnitSnapshots* snapshots = FindUnitSnapshots(dataset, unit_index);
  return static_cast<double>(dataset.counts().steps) *
             static_cast<double>(units[unit_index].sites.size()) +
         static_cast<double>(snapshots != nullptr ? snapshots->steps.size() : 0);
}

double CountMaxUnitRows(const Dataset& dataset, const std::vector<Unit>& units) {
  double max_row_count = 0;
  for (std::size_t u = 0; u < units.size(); ++u) {
    max_row_count = std::max(max_row_count, CountUnitRows(dataset, units, u));
  }
  return max_row_count;
}

}  // namespace driftfield
