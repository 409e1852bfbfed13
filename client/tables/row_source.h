// Reads a table's rows under their roles: each row has a track index, a time and its coordinates.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "client/tables/columns.h"
#include "client/tables/table.h"
#include "client/tables/track_options.h"

namespace driftfield::tables {

// With a label column, a track's name is its label, this character, and its name within the label.
constexpr char kLabelSeparator = '\n';

struct TrackName {
  std::string_view label;
  std::string_view track;
};

TrackName ParseTrackName(std::string_view name);

class RowSource {
 public:
  // The arguments must outlive it.
  RowSource(Table& table, const Roles& roles, const TrackOptions& options)
      : table_(table), roles_(roles), options_(options) {}

  // In the table's order, as a BlockSource gives them. Times are scaled, and negated if backward.
  // Rows without a time or a track label are dropped.
  void Read(const BlockSink& sink);

  // Adds the track if it is new.
  int GetTrackIndex(const std::string& name);
  const std::vector<std::string>& track_names() const { return track_names_; }

  // Of the last Read.
  struct Counts {
    std::int64_t rows = 0;
    std::int64_t missing_time = 0;
    std::int64_t missing_track = 0;
  };
  const Counts& counts() const { return counts_; }

 private:
  void ComposeTimes(Block& block) const;
  void UnpivotColumns(Block& block) const;
  void IndexTracks(Block& block);

  Table& table_;
  const Roles& roles_;
  const TrackOptions& options_;
  std::unordered_map<std::string, int> track_indexes_;
  std::vector<std::string> track_names_;
  Counts counts_;
  bool has_checked_values_ = false;  // By a complete earlier Read.
};

}  // namespace driftfield::tables
