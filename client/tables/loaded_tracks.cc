#include "client/tables/loaded_tracks.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <numeric>

namespace driftfield::tables {
namespace {

// Rows in the order in which the reader gave them, where tracks may be interleaved.
struct ReceivedRows {
  std::vector<double> values;
  std::vector<double> times;
  std::vector<Index> track_indexes;
  std::vector<std::int64_t> track_lengths;
  std::vector<std::string> track_groups;
  ReadSummary summary;
};

ReceivedRows ReceiveRows(TrackReader& reader, double time_step, const Progress& progress) {
  ReceivedRows rows;
  absl::flat_hash_map<std::string, Index> track_indexes;
  const auto sink = [&](std::string_view track, RowsView states, std::span<const double> times) {
    const Index track_index =
        track_indexes.try_emplace(std::string(track), std::ssize(track_indexes)).first->second;
    rows.track_lengths.resize(track_indexes.size());
    if (const std::string_view label = SplitLabel(track).label;
        !label.empty() && track_index == std::ssize(rows.track_groups))
      rows.track_groups.emplace_back(label);
    for (Index i = 0; i < states.rows(); ++i) {
      const auto row_in_track = static_cast<double>(rows.track_lengths[track_index]++);
      rows.values.insert(rows.values.end(), states.row(i).begin(), states.row(i).end());
      rows.times.push_back(times.empty() ? row_in_track * time_step : times[i]);
      rows.track_indexes.push_back(track_index);
    }
  };
  rows.summary = reader.Read(sink, progress);
  return rows;
}

}  // namespace

LoadedTracks LoadTracks(TrackReader& reader, const TrackOptions& options,
                        const Progress& progress) {
  ReceivedRows received;
  try {
    received = ReceiveRows(reader, options.step, progress);
  } catch (const RestartRequired&) {
    received = ReceiveRows(reader, options.step, progress);
  }

  const Index row_count = std::ssize(received.times);
  const Index column_count =
      System{.coordinates = reader.coordinates(), .covariates = reader.covariates()}.column_count();
  LoadedTracks tracks{.values = Rows(row_count, column_count),
                      .times = std::vector<double>(row_count),
                      .track_lengths = received.track_lengths,
                      .track_groups = received.track_groups,
                      .coordinates = reader.coordinates(),
                      .time_unit = reader.time_unit(),
                      .notices = received.summary.notices};
  std::vector<Index> next_rows(tracks.track_lengths.size());
  std::exclusive_scan(tracks.track_lengths.begin(), tracks.track_lengths.end(), next_rows.begin(),
                      Index{0});

  std::vector<Index> table_rows(row_count);  // Of each row received.
  for (Index i = 0; i < row_count; ++i) {
    table_rows[i] = next_rows[received.track_indexes[i]]++;
    std::copy_n(&received.values[i * column_count], column_count, &tracks.values(table_rows[i], 0));
    tracks.times[table_rows[i]] = received.times[i];
  }
  for (const std::int64_t index : received.summary.row_order) {
    tracks.table_rows.push_back(index == kExcludedRow ? index : table_rows[index]);
  }
  return tracks;
}

}  // namespace driftfield::tables
