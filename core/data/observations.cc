#include "driftfield/observations.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "core/data/covariates.h"
#include "core/data/dataset_builder.h"
#include "core/data/system.h"
#include "core/data/track_groups.h"
#include "core/errors.h"

namespace driftfield {
namespace {

// Locates the rows of one call in error messages, which count rows from 1 over all calls.
struct RowLocation {
  std::int64_t rows_before = 0;
  std::string_view track;

  std::string DescribeRow(Index row) const {
    const std::int64_t number = rows_before + row + 1;
    if (track.empty()) return fmt::format("row {}", number);
    return fmt::format("row {} (track '{}')", number, track);
  }
};

// Returns whether any value is NaN. `describe_column(column)` names a column in messages.
template <class DescribeColumn>
bool CheckMagnitudes(const RowsView& values, const RowLocation& location,
                     DescribeColumn describe_column) {
  if (IsL1NormInRange(values)) return false;
  bool has_gaps = false;
  for (Index row = 0; row < values.rows(); ++row) {
    for (Index column = 0; column < values.cols(); ++column) {
      const double value = values(row, column);
      has_gaps |= std::isnan(value);
      if (std::abs(value) > kMaxMagnitude) {
        throw InvalidArgument("{}: {} is {}, but values must be finite and at most {} in magnitude",
                              location.DescribeRow(row), describe_column(column), value,
                              kMaxMagnitude);
      }
    }
  }
  return has_gaps;
}

bool CheckStates(const System& system, const RowsView& states, const RowLocation& location) {
  const Index dimension = system.dimension();
  const std::vector<Index> error_coordinates = ListCoordinatesWithErrors(system);
  const Index first_error_column = system.column_count() - std::ssize(error_coordinates);
  if (states.cols() != system.column_count()) {
    throw InvalidArgument(
        "{}: the states have {} columns, but the system has {} coordinates{}{}",
        location.DescribeRow(0), states.cols(), dimension,
        first_error_column == dimension
            ? ""
            : fmt::format(" and {} measured covariates", first_error_column - dimension),
        error_coordinates.empty() ? ""
                                  : fmt::format(" and {} error columns", error_coordinates.size()));
  }
  const auto describe_column = [&](Index column) {
    if (column < dimension) return fmt::format("coordinate '{}'", system.coordinates[column].name);
    Index covariate_column = dimension;
    for (const Covariate& covariate : system.covariates) {
      if (!covariate.is_time() && covariate_column++ == column) return DescribeCovariate(covariate);
    }
    const Coordinate& coordinate =
        system.coordinates[error_coordinates[column - first_error_column]];
    return fmt::format("the error bar '{}' of coordinate '{}'", coordinate.error_column,
                       coordinate.name);
  };
  const bool has_missing_values = CheckMagnitudes(states, location, describe_column);
  if (const auto cell = FindInvalidErrorBar(states, error_coordinates)) {
    const auto [row, column] = *cell;
    throw InvalidArgument("{}: {} is {}, but must be a standard deviation of at least 0",
                          location.DescribeRow(row), describe_column(column), states(row, column));
  }
  return has_missing_values;
}

void CheckTimeStep(double step, const RowLocation& location) {
  if (IsInPositiveRange(step)) return;
  throw InvalidArgument("{}: the time step is {}, but must be positive, from {} to {}",
                        location.DescribeRow(0), step, 1 / kMaxMagnitude, kMaxMagnitude);
}

// `previous` is NaN at the start of a track.
void CheckTimes(std::span<const double> times, double previous, const RowLocation& location) {
  for (Index row = 0; row < std::ssize(times); previous = times[row++]) {
    if (!(std::abs(times[row]) <= kMaxMagnitude)) {
      throw InvalidArgument("{}: the time is {}, but must be finite and at most {} in magnitude",
                            location.DescribeRow(row), times[row], kMaxMagnitude);
    }
    if (times[row] - previous < 1 / kMaxMagnitude) {
      throw InvalidArgument("{}: the time {} follows {}, but times must increase along a track",
                            location.DescribeRow(row), times[row], previous);
    }
  }
}

}  // namespace

class Observations::Builder : public DatasetBuilder {
 public:
  using DatasetBuilder::DatasetBuilder;

  // Under System::group, every track has a name, which holds its group.
  std::string GetStoredName(std::string_view track, const RowsView& states) const {
    if (system().group.empty()) return std::string(track);
    if (group.empty())
      throw InvalidArgument("row {}: the track has no label of '{}'", row_count() + 1,
                            system().group);
    if (!track.empty()) return MakeGroupedTrackName(group, track);
    // The values keep it distinct from the tracks of an append.
    return MakeGroupedTrackName(
        group, fmt::format("\r{} {}", row_count(), states.array().isNaN().select(0, states).sum()));
  }

  std::string group;
};

Observations::Observations(System system, std::unique_ptr<Spool> spool, std::size_t memory_bytes) {
  CheckSystem(system);
  builder_ = std::make_unique<Builder>(std::move(system), Storage{std::move(spool), memory_bytes});
}

Observations::Observations(Observations&&) noexcept = default;
Observations& Observations::operator=(Observations&&) noexcept = default;
Observations::~Observations() = default;

void Observations::AddTrack(std::string_view track, RowsView states,
                            std::span<const double> times) {
  const RowLocation location{rows(), track};
  const bool has_gaps = CheckStates(system(), states, location);
  if (std::ssize(times) != states.rows()) {
    throw InvalidArgument("{}: there are {} times for {} rows, but each row needs one",
                          location.DescribeRow(0), times.size(), states.rows());
  }
  const std::string name = builder_->GetStoredName(track, states);
  CheckTimes(times, builder_->GetLatestTime(name), location);
  builder_->AddTrack(name, states, {.times = times}, has_gaps);
}

void Observations::AddTrack(std::string_view track, RowsView states, double step) {
  const RowLocation location{rows(), track};
  const bool has_gaps = CheckStates(system(), states, location);
  CheckTimeStep(step, location);
  builder_->AddTrack(builder_->GetStoredName(track, states), states, {.step = step}, has_gaps);
}

void Observations::SetGroup(std::string_view label) {
  if (system().group.empty())
    throw InvalidArgument("the tracks have labels, but the system has no `group`");
  CheckGroupLabel(label);
  builder_->group = label;
}

void Observations::AddSnapshots(RowsView states, double step) {
  if (!system().group.empty()) throw InvalidArgument("`group` needs tracks, and not snapshots");
  const RowLocation location{rows()};
  const bool has_gaps = CheckStates(system(), states, location);
  CheckTimeStep(step, location);
  if (HasTimeCovariate(system())) {
    throw InvalidArgument("{}: snapshots have no times, which a season or a trend needs",
                          location.DescribeRow(0));
  }
  if (states.rows() % 4 != 0) {
    throw InvalidArgument("{}: the snapshots have {} rows, but each snapshot must have four",
                          location.DescribeRow(0), states.rows());
  }
  builder_->AddSnapshots(states, step, has_gaps);
}

void Observations::AddUnitSnapshots(int unit, RowsView inputs, RowsView values, double step) {
  const RowLocation location{rows()};
  const Structure& structure = system().structure;
  if (structure.empty()) {
    throw InvalidArgument("{}: snapshots of a unit need a declared structure",
                          location.DescribeRow(0));
  }
  const auto member = std::find(structure.unit.begin(), structure.unit.end(), unit);
  if (member == structure.unit.end()) {
    throw InvalidArgument("{}: unit {} is out of range; the structure's units run from 0 to {}",
                          location.DescribeRow(0), unit,
                          *std::max_element(structure.unit.begin(), structure.unit.end()));
  }
  const Index input_count = std::ssize(structure.inputs[member - structure.unit.begin()]);
  if (inputs.cols() != input_count || values.cols() != 4 || values.rows() != inputs.rows()) {
    throw InvalidArgument(
        "{}: the inputs are {} x {} and the values {} x {}, but unit {} needs n x {} and n x 4",
        location.DescribeRow(0), inputs.rows(), inputs.cols(), values.rows(), values.cols(), unit,
        input_count);
  }
  CheckMagnitudes(inputs, location, [](Index column) { return fmt::format("input {}", column); });
  CheckMagnitudes(values, location, [](Index column) { return fmt::format("value {}", column); });
  CheckTimeStep(step, location);
  builder_->AddUnitSnapshots(unit, inputs, values, step);
}

const System& Observations::system() const { return builder_->system(); }

std::int64_t Observations::rows() const { return builder_->row_count(); }

std::unique_ptr<Dataset> Observations::Finish() && {
  return std::move(*std::exchange(builder_, nullptr)).Finish();
}

}  // namespace driftfield
