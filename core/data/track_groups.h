// The groups of a dataset whose system has System::group. A track's name holds its group's label,
// so that slices and appends carry it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/data/dataset.h"

namespace driftfield {

// Throws Error unless `label` may be a group's.
void CheckGroupLabel(std::string_view label);

std::string MakeGroupedTrackName(std::string_view label, std::string_view track);

// Numbers the groups and the tracks in order of their rows. Tracks whose names differ only from a
// tab on are parts of one track. A track without a step is no replicate: unless its group has no
// other, its rows count as those of the track before it.
class TrackGroups {
 public:
  // Throws Error if some row has no group.
  explicit TrackGroups(const Dataset& dataset);

  const std::vector<std::string>& labels() const { return labels_; }
  const std::vector<int>& track_groups() const { return track_groups_; }
  Index track_count() const { return std::ssize(track_groups_); }

  // Consecutive rows of a chunk that belong to one track.
  struct Run {
    int track;
    Index first_row;
    Index row_count;
    bool starts_track;
  };

  // They cover the chunk, overlap included.
  const std::vector<Run>& runs(Index chunk_index) const { return runs_[chunk_index]; }

 private:
  std::vector<std::string> labels_;
  std::vector<int> track_groups_;
  std::vector<std::vector<Run>> runs_;
};

}  // namespace driftfield
