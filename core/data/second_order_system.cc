#include "core/data/second_order_system.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

namespace driftfield {

std::string GetVelocityName(const std::string& position_name) { return position_name + "_dot"; }

std::optional<Index> FindVelocityNameCollision(const System& observed) {
  for (Index i = 0; i < observed.dimension(); ++i) {
    const std::string velocity_name = GetVelocityName(observed.coordinates[i].name);
    if (std::ranges::count(observed.coordinates, velocity_name, &Coordinate::name) > 0) return i;
    if (std::ranges::count(observed.covariates, velocity_name, &Covariate::name) > 0) return i;
  }
  return std::nullopt;
}

System MakeSecondOrderSystem(const System& observed) {
  System system = observed;
  for (const Coordinate& position : observed.coordinates) {
    system.coordinates.push_back({GetVelocityName(position.name)});
  }
  return system;
}

std::string ExplainMissingVelocities(const Description& description, Index column_count) {
  const System& system = description.system;
  if (description.order != 2 || 2 * column_count != system.dimension()) return {};
  std::vector<std::string> names;
  for (Index i = column_count; i < system.dimension(); ++i) {
    names.push_back(system.coordinates[i].name);
  }
  return fmt::format(
      "; it is of second order, so add the velocities ({}), or refit it with FitOptions.order = 1 "
      "(drift fit --order 1)",
      fmt::join(names, ", "));
}

}  // namespace driftfield
