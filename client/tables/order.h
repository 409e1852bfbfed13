// Sorts each track's rows by time.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "client/tables/table.h"

namespace driftfield::tables {

// Gives the same rows each time it is called. Its blocks number the tracks from 0, across blocks,
// and have a track for every row.
using BlockSource = std::function<void(const BlockSink&)>;

// The state of `track`, which is added if it is new.
template <typename State>
State& GetTrackState(std::vector<State>& states, int track) {
  if (track >= std::ssize(states)) states.resize(track + 1);
  return states[track];
}

// All rows in one block.
Block CollectRows(const BlockSource& rows);

// Brings each track's rows together, in the order that they had.
void GroupByTrack(Block& block);

// Signs of the time differences between consecutive rows of a track.
struct TimeOrderCounts {
  std::int64_t increases = 0;
  std::int64_t decreases = 0;
  std::int64_t repeats = 0;
};

TimeOrderCounts CountTimeOrder(const BlockSource& rows);

// The last row first. A long file spills to disk.
BlockSource ReverseRows(const BlockSource& rows);

struct SortResult {
  BlockSource rows;
  // Sorting increased the mean absolute increment, so it has interleaved several tracks.
  bool has_interleaved_tracks = false;
};

// By track and time, in memory. `names` are complete once `rows` has run. Rows at one time keep
// their order or, with `last_first`, reverse it.
SortResult SortRows(const BlockSource& rows, const std::vector<std::string>& names,
                    bool last_first);

// A simulation that restarts from a checkpoint repeats its header, and writes the rows since that
// checkpoint again. Drops the earlier run's rows from the time at which such a run starts. `rows`
// are one track in file order. Returns nullopt if no run continues another.
std::optional<BlockSource> DropSupersededRows(const BlockSource& rows,
                                              const std::vector<std::int64_t>& restart_lines);

}  // namespace driftfield::tables
