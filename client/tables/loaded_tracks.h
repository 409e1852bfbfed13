// One file's tracks in memory, with the way back to the order of its rows.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "client/tables/tracks.h"
#include "driftfield/filtering.h"

namespace driftfield::tables {

struct LoadedTracks {
  // The parts of a TrackTable. They include a row without values for each lost frame.
  Rows values;
  std::vector<double> times;
  std::vector<std::int64_t> track_lengths;
  std::vector<std::string> track_groups;  // With TrackOptions::label.

  // For each row of the file, its row in `values`. Or kExcludedRow.
  std::vector<Index> table_rows;

  std::vector<Coordinate> coordinates;
  std::string time_unit;  // Empty if the file does not say.
  std::vector<std::string> notices;

  TrackTable GetTable() const { return {values, times, track_lengths, track_groups}; }
};

// `reader` must have been made with `options`, in which `records_row_order` is set.
LoadedTracks LoadTracks(TrackReader& reader, const TrackOptions& options,
                        const Progress& progress = {});

}  // namespace driftfield::tables
