// What a column's name and first values say about its role. Every client uses these rules.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/tables/table.h"

namespace driftfield::tables {

// "trackid" from "Track ID" or "TRACK_ID". Empty if the column has no name.
std::string NormalizeName(const Column& column);

// The median absolute non-zero difference, or 0.
double ComputeMedianStep(std::span<const double> values);

// True for a time, and false for a temperature that is also named T.
bool IsMostlyMonotonic(std::span<const double> values);

// Whether the values count the rows, or otherwise have uniform increments.
bool IsCounter(std::span<const double> values);

bool AreIntegers(std::span<const double> values);

// What orders the rows.
enum class TimeColumnKind {
  kNone,
  kTimes,       // The time column.
  kTimestamps,  // Under a fixed step: a column of times, which shows the order and the gaps.
  kFrames,      // The same, with frame numbers, which cannot repeat.
};

// kNone, kTimestamps or kFrames. An age is a time only if `backward`.
TimeColumnKind ClassifyTimeColumn(const Column& column, bool backward);

// 0 if the column is not a track label. Otherwise higher for a more specific name.
int ScoreTrackColumn(const Column& column);

// Why the column is no coordinate by default. Empty if it is one.
std::string_view GetExclusionReason(const Column& column);

// The positions in a table from TrackMate, trackpy or Movebank, among dozens of other measures.
struct TrackerColumns {
  std::vector<int> positions;  // Those that vary. Empty for any other table.
  int lineage = -1;            // The track label, if the branches of a track that splits share it.
};

TrackerColumns FindTrackerColumns(const Table& table);

}  // namespace driftfield::tables
