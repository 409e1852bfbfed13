#include "core/data/system.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <locale>
#include <string_view>
#include <unordered_map>

#include "core/data/covariates.h"
#include "core/errors.h"

namespace driftfield {
namespace {

constexpr std::size_t kMaxGroupNameBytes = 256;
constexpr std::size_t kMaxTimeUnitBytes = 100;

void CheckCoordinates(const std::vector<Coordinate>& coordinates) {
  if (coordinates.empty()) throw InvalidArgument("coordinates: a system needs at least one");
  std::unordered_map<std::string_view, std::size_t> index_by_name;
  for (std::size_t i = 0; i < coordinates.size(); ++i) {
    const auto& [name, period, error_column] = coordinates[i];
    if (name.empty()) throw InvalidArgument("coordinates[{}]: the name is empty", i);
    if (!IsUtf8(name)) throw InvalidArgument("coordinates[{}]: the name is not UTF-8", i);
    if (const auto [other, added] = index_by_name.emplace(name, i); !added) {
      throw InvalidArgument("coordinates {} and {} are both named '{}'", other->second, i, name);
    }
    if (period != 0 && !IsInPositiveRange(period)) {
      throw InvalidArgument("coordinate '{}': the period is {}, but must be positive and finite",
                            name, period);
    }
    if (!IsUtf8(error_column)) {
      throw InvalidArgument("coordinate '{}': the name of its error column is not UTF-8", name);
    }
  }
  for (const Coordinate& coordinate : coordinates) {
    if (!index_by_name.contains(coordinate.error_column)) continue;
    throw InvalidArgument("coordinate '{}': its error column '{}' is also a coordinate",
                          coordinate.name, coordinate.error_column);
  }
}

void CheckInputs(const System& system, int coordinate) {
  const std::vector<int>& inputs = system.structure.inputs[coordinate];
  const std::string& name = system.coordinates[coordinate].name;
  if (inputs.empty()) throw InvalidArgument("structure: coordinate '{}' has no inputs", name);
  if (std::ssize(inputs) > kMaxInputs) {
    throw LimitExceeded("structure: coordinate '{}' has {} inputs, and the limit is {}", name,
                        inputs.size(), kMaxInputs);
  }
  for (const int input : inputs) {
    if (input < 0 || input >= system.dimension()) {
      throw InvalidArgument(
          "structure: input index {} of coordinate '{}' is out of range; indices run from 0 to {}",
          input, name, system.dimension() - 1);
    }
    if (std::count(inputs.begin(), inputs.end(), input) > 1) {
      throw InvalidArgument("structure: coordinate '{}' lists the input '{}' twice", name,
                            system.coordinates[input].name);
    }
  }
}

// Two coordinates can share a unit only if their inputs agree in number and in periods.
void CheckSitesAreCompatible(const System& system, int unit, int a, int b) {
  const std::vector<Coordinate>& coordinates = system.coordinates;
  const std::vector<int>& inputs_a = system.structure.inputs[a];
  const std::vector<int>& inputs_b = system.structure.inputs[b];
  if (inputs_a.size() != inputs_b.size()) {
    throw InvalidArgument("structure: '{}' has {} inputs and '{}' has {}, but they share unit {}",
                          coordinates[a].name, inputs_a.size(), coordinates[b].name,
                          inputs_b.size(), unit);
  }
  const auto check_periods = [&](int i, int j) {
    if (coordinates[i].period == coordinates[j].period) return;
    throw InvalidArgument(
        "structure: '{}' and '{}' have the same role in unit {}, but their periods differ",
        coordinates[i].name, coordinates[j].name, unit);
  };
  check_periods(a, b);
  for (std::size_t k = 0; k < inputs_a.size(); ++k) check_periods(inputs_a[k], inputs_b[k]);
}

void CheckStructure(const System& system) {
  const Structure& structure = system.structure;
  const Index dimension = system.dimension();
  if (std::ssize(structure.unit) != dimension || std::ssize(structure.inputs) != dimension) {
    throw InvalidArgument(
        "structure: it gives {} units and {} lists of inputs, but each of the {} coordinates needs "
        "one of each",
        structure.unit.size(), structure.inputs.size(), dimension);
  }
  for (int i = 0; i < dimension; ++i) {
    if (structure.unit[i] < 0 || structure.unit[i] >= dimension) {
      throw InvalidArgument(
          "structure: unit {} of coordinate '{}' is out of range; number the units from 0, and "
          "skip none",
          structure.unit[i], system.coordinates[i].name);
    }
    CheckInputs(system, i);
  }
  const std::vector<std::vector<int>> coordinates_by_unit = GroupCoordinatesByUnit(structure);
  for (int unit = 0; unit < std::ssize(coordinates_by_unit); ++unit) {
    if (coordinates_by_unit[unit].empty()) {
      throw InvalidArgument(
          "structure: unit {} has no coordinate, and so no data; number the units from 0, and skip "
          "none",
          unit);
    }
    for (const int other : coordinates_by_unit[unit])
      CheckSitesAreCompatible(system, unit, coordinates_by_unit[unit].front(), other);
  }
}

}  // namespace

Structure Structure::Ring(int coordinates, const std::vector<int>& offsets) {
  Structure ring;
  for (std::int64_t i = 0; i < coordinates; ++i) {
    ring.unit.push_back(0);
    std::vector<int>& inputs = ring.inputs.emplace_back();
    for (const int offset : offsets) {
      inputs.push_back(static_cast<int>(((i + offset) % coordinates + coordinates) % coordinates));
    }
  }
  return ring;
}

bool IsUtf8(std::string_view text) {
  const auto& decoder =
      std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  const std::u8string bytes(text.begin(), text.end());
  std::mbstate_t state{};
  return decoder.length(state, bytes.data(), bytes.data() + bytes.size(), bytes.size()) ==
         std::ssize(bytes);
}

void CheckSystem(const System& system) {
  if (system.group.size() > kMaxGroupNameBytes || !IsUtf8(system.group)) {
    throw InvalidArgument("group must be UTF-8 text of at most {} bytes", kMaxGroupNameBytes);
  }
  CheckCoordinates(system.coordinates);
  if (system.time_unit.size() > kMaxTimeUnitBytes) {
    throw InvalidArgument("time_unit: it has {} bytes, and the limit is {}",
                          system.time_unit.size(), kMaxTimeUnitBytes);
  }
  if (!IsUtf8(system.time_unit)) throw InvalidArgument("time_unit: it is not UTF-8");
  if (system.structure != Structure{}) CheckStructure(system);
  CheckCovariates(system);
}

std::vector<std::vector<int>> GroupCoordinatesByUnit(const Structure& structure) {
  std::vector<std::vector<int>> coordinates_by_unit;
  for (int i = 0; i < std::ssize(structure.unit); ++i) {
    if (structure.unit[i] >= std::ssize(coordinates_by_unit))
      coordinates_by_unit.resize(structure.unit[i] + 1);
    coordinates_by_unit[structure.unit[i]].push_back(i);
  }
  return coordinates_by_unit;
}

std::vector<Index> ListCoordinatesWithErrors(const System& system) {
  std::vector<Index> coordinates;
  for (Index i = 0; i < system.dimension(); ++i) {
    if (!system.coordinates[i].error_column.empty()) coordinates.push_back(i);
  }
  return coordinates;
}

std::optional<std::pair<Index, Index>> FindInvalidErrorBar(
    const RowsView& rows, const std::vector<Index>& error_coordinates) {
  for (Index row = 0; !error_coordinates.empty() && row < rows.rows(); ++row) {
    Index column = rows.cols() - std::ssize(error_coordinates);
    for (const Index coordinate : error_coordinates) {
      if (!(rows(row, column) >= 0) && !std::isnan(rows(row, coordinate))) return {{row, column}};
      ++column;
    }
  }
  return std::nullopt;
}

}  // namespace driftfield
