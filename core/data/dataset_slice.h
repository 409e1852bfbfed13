// Parts of a dataset, copied so that a model can retain them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/data/dataset.h"

namespace driftfield {

struct DatasetSlice {
  Chunk rows;  // It has no overlap.
  std::vector<NamedTrack> named_tracks;
  std::vector<UnitSnapshots> unit_snapshots;  // One for each unit, or none.
};

// The number of rows in the chunks, and in the unit snapshots.
std::int64_t CountTrackRows(const Dataset& dataset);
std::int64_t CountSnapshotRows(const Dataset& dataset);

// Adds the snapshots' tracks, steps and duration to `counts`.
void AddSnapshotCounts(const std::vector<UnitSnapshots>& snapshots, DatasetCounts& counts);

// The rows that hold only some of the coordinates.
std::int64_t CountPartialRows(const DatasetSlice& slice, const System& system);

// The size, in doubles, of a slice of the whole dataset, including the tracks' names.
std::int64_t CountStoredValues(const Dataset& dataset);

DatasetSlice CopyAllRows(const Dataset& dataset);

// About `fraction` of the rows, in long, evenly spaced row ranges, without the tracks' names.
// `seed` determines the ranges' offsets.
DatasetSlice SubsampleRows(const Dataset& dataset, double fraction, std::uint64_t seed);

// The last `tail_row_count` rows of each of `tracks`, which are in the order of their rows.
DatasetSlice CopyTrackTails(const Dataset& dataset, std::span<const NamedTrack> tracks,
                            Index tail_row_count);

// The two must have no name in common.
DatasetSlice ConcatenateSlices(const DatasetSlice& first, const DatasetSlice& second);

}  // namespace driftfield
