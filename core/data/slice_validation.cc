#include "core/data/slice_validation.h"

#include <fmt/core.h>

#include <cmath>
#include <unordered_set>

#include "core/data/covariates.h"
#include "core/data/system.h"
#include "core/numerics/field_checks.h"

namespace driftfield {
namespace {

// Without a declared structure, a row may lack some values, but not all, and no covariate.
void ValidateSliceValues(const Matrix& states, Index row_count, const System& system) {
  const bool allows_missing_values = system.structure.empty() && states.hasNaN();
  CheckMatrix("states", allows_missing_values ? states.array().isNaN().select(0, states) : states,
              row_count, CountStoredColumns(system));
  if (states.middleCols(system.dimension(), std::ssize(system.covariates)).hasNaN())
    throw FieldError("states", "a row without a covariate", "every covariate in each row");
  if (allows_missing_values && system.covariates.empty() &&
      states.leftCols(system.dimension()).array().isNaN().rowwise().all().any()) {
    throw FieldError("states", "a row without values", "a value in each row");
  }
  if (system.error_column_count() == 0) return;
  if (const auto cell = FindInvalidErrorBar(states, ListCoordinatesWithErrors(system))) {
    CheckValue(fmt::format("states({}, {})", cell->first, cell->second),
               states(cell->first, cell->second), kNonNegative);
  }
}

void ValidateSliceRows(const Chunk& chunk, const System& system) {
  const Index row_count = chunk.owned_row_count;
  CheckVector("steps", chunk.steps, row_count, kNonNegative);
  if (row_count == 0) return CheckMatrix("states", chunk.states, 0, chunk.states.cols());
  ValidateSliceValues(chunk.states, row_count, system);
  CheckValue("steps.last", chunk.steps[row_count - 1], {0, 0});
}

// The tracks have distinct names, and disjoint row ranges in increasing order.
void ValidateNamedTracks(const std::vector<NamedTrack>& tracks, Index row_count) {
  Index previous_end = 0;
  std::unordered_set<std::string_view> names;
  CheckElements("named_tracks", tracks, [&](const NamedTrack& track, Index) {
    if (track.name.empty() || !names.insert(track.name).second) {
      throw FieldError("name", fmt::format("'{}'", IsUtf8(track.name) ? track.name : "?"),
                       "a unique name that is not empty");
    }
    CheckValue("begin", static_cast<double>(track.begin),
               MakeIntegerRange(previous_end, row_count));
    CheckValue("rows", static_cast<double>(track.rows),
               MakeIntegerRange(0, row_count - track.begin));
    if (!std::isnan(track.first_time)) CheckValue("first_time", track.first_time, kFinite);
    if (!std::isnan(track.last_time)) CheckValue("last_time", track.last_time, kFinite);
    CheckValue("leading_gap_duration", track.leading_gap_duration, kFinite);
    CheckValue("trailing_gap_duration", track.trailing_gap_duration, kFinite);
    previous_end = track.begin + track.rows;
  });
}

}  // namespace

void ValidateSlice(const DatasetSlice& slice, const System& system) {
  CheckMember("rows", [&] { ValidateSliceRows(slice.rows, system); });
  ValidateNamedTracks(slice.named_tracks, slice.rows.owned_row_count);
  if (slice.unit_snapshots.empty()) return;
  const std::vector<std::vector<int>> coordinates = GroupCoordinatesByUnit(system.structure);
  CheckSize("unit_snapshots", std::ssize(slice.unit_snapshots), std::ssize(coordinates));
  CheckElements("unit_snapshots", slice.unit_snapshots, [&](const UnitSnapshots& unit, Index u) {
    const Index row_count = unit.steps.size();
    const Index input_count = std::ssize(system.structure.inputs[coordinates[u].front()]);
    CheckMatrix("inputs", unit.inputs, row_count, input_count);
    CheckMatrix("values", unit.values, row_count, 4);
    CheckVector("steps", unit.steps, row_count, kPositive);
  });
}

}  // namespace driftfield
