#include "core/data/dataset_slice.h"

#include <algorithm>
#include <cmath>

#include "core/data/covariates.h"
#include "core/numerics/sampling.h"

namespace driftfield {
namespace {

constexpr std::int64_t kRowsPerRange = 1024;

struct RowRange {
  std::int64_t begin;
  std::int64_t end;
};

// The last row of each range ends a track.
Chunk CopyRowRanges(const Dataset& dataset, const std::vector<RowRange>& ranges) {
  Index rows = 0;
  for (const auto [begin, end] : ranges) rows += end - begin;
  Chunk copy{Matrix(rows, CountStoredColumns(dataset.system())), Vector(rows), rows};
  if (rows == 0) return copy;

  Index chunk_index = 0;
  std::shared_ptr<const Chunk> chunk = dataset.chunk(chunk_index);
  const Index capacity = chunk->owned_row_count;
  Index copied_count = 0;
  for (const auto [begin, end] : ranges) {
    for (std::int64_t row = begin; row < end;) {
      if (row / capacity != chunk_index) chunk = dataset.chunk(chunk_index = row / capacity);
      const Index count = std::min<Index>(end - row, capacity - row % capacity);
      copy.states.middleRows(copied_count, count) = chunk->states.middleRows(row % capacity, count);
      copy.steps.segment(copied_count, count) = chunk->steps.segment(row % capacity, count);
      copied_count += count;
      row += count;
    }
    if (end > begin) copy.steps[copied_count - 1] = 0;
  }
  return copy;
}

// total * fraction, with randomized rounding, so that the result is unbiased over seeds.
Index ComputeSampleSize(std::int64_t total_count, double fraction, std::uint64_t seed) {
  return std::min<Index>(total_count,
                         static_cast<Index>(static_cast<double>(total_count) * fraction +
                                            ComputeGoldenRatioFraction(seed)));
}

// Removes one row range from each of a few equal strata, so that keeping most rows splits few
// tracks.
std::vector<RowRange> SelectRowRanges(std::int64_t total_count, std::int64_t kept_count,
                                      std::uint64_t seed) {
  const std::int64_t stratum_count =
      std::min(kept_count, total_count - kept_count) / kRowsPerRange + 1;
  std::vector<RowRange> ranges{{0, 0}};
  for (std::int64_t stratum = 0; stratum < stratum_count; ++stratum) {
    const std::int64_t begin = total_count * stratum / stratum_count;
    const std::int64_t end = total_count * (stratum + 1) / stratum_count;
    const std::int64_t quota = std::min(end - begin, kept_count * (stratum + 1) / stratum_count -
                                                         kept_count * stratum / stratum_count);
    const auto leading_count =
        static_cast<std::int64_t>(ComputeGoldenRatioFraction(seed + stratum) * quota);
    if (quota == end - begin) {
      ranges.back().end = end;
    } else {
      ranges.back().end = begin + leading_count;
      ranges.push_back({end - (quota - leading_count), end});
    }
  }
  return ranges;
}

template <class M>
M StackRows(const M& top, const M& bottom) {
  if (top.rows() == 0) return bottom;
  if (bottom.rows() == 0) return top;
  M result(top.rows() + bottom.rows(), top.cols());
  result << top, bottom;
  return result;
}

}  // namespace

std::int64_t CountSnapshotRows(const Dataset& dataset) {
  std::int64_t rows = 0;
  for (const UnitSnapshots& snapshots : dataset.unit_snapshots()) rows += snapshots.steps.size();
  return rows;
}

void AddSnapshotCounts(const std::vector<UnitSnapshots>& snapshots, DatasetCounts& counts) {
  for (const UnitSnapshots& unit : snapshots) {
    counts.tracks += unit.steps.size();
    counts.steps += 3 * unit.steps.size();
    counts.duration += 3 * unit.steps.sum();
  }
}

std::int64_t CountTrackRows(const Dataset& dataset) {
  return dataset.counts().rows - dataset.counts().gap_rows - CountSnapshotRows(dataset);
}

std::int64_t CountPartialRows(const DatasetSlice& slice, const System& system) {
  if (slice.rows.owned_row_count == 0) return 0;
  const auto values = slice.rows.states.leftCols(system.dimension());
  return values.hasNaN() ? values.array().isNaN().rowwise().any().count() : 0;
}

std::int64_t CountStoredValues(const Dataset& dataset) {
  std::int64_t values = CountTrackRows(dataset) * (CountStoredColumns(dataset.system()) + 1);
  for (const auto& [inputs, observed, steps] : dataset.unit_snapshots()) {
    values += inputs.size() + observed.size() + steps.size();
  }
  for (const NamedTrack& track : dataset.named_tracks()) {
    values += static_cast<std::int64_t>((sizeof(track) + track.name.size()) / sizeof(double));
  }
  return values;
}

DatasetSlice CopyAllRows(const Dataset& dataset) {
  return {CopyRowRanges(dataset, {{0, CountTrackRows(dataset)}}),
          {dataset.named_tracks().begin(), dataset.named_tracks().end()},
          dataset.unit_snapshots()};
}

DatasetSlice SubsampleRows(const Dataset& dataset, double fraction, std::uint64_t seed) {
  const std::int64_t total_count = CountTrackRows(dataset);
  DatasetSlice slice{CopyRowRanges(
      dataset, SelectRowRanges(total_count, ComputeSampleSize(total_count, fraction, seed), seed))};
  for (const auto& [inputs, values, steps] : dataset.unit_snapshots()) {
    std::vector<Index> rows(ComputeSampleSize(steps.size(), fraction, seed));
    for (Index i = 0; i < std::ssize(rows); ++i) {
      rows[i] = ComputeStratifiedIndex(i, std::ssize(rows), steps.size());
    }
    slice.unit_snapshots.push_back(
        {inputs(rows, Eigen::all), values(rows, Eigen::all), steps(rows)});
  }
  return slice;
}

DatasetSlice CopyTrackTails(const Dataset& dataset, std::span<const NamedTrack> tracks,
                            Index tail_row_count) {
  DatasetSlice tails{.named_tracks = {tracks.begin(), tracks.end()}};
  std::vector<RowRange> ranges;
  std::int64_t copied_count = 0;
  for (NamedTrack& track : tails.named_tracks) {
    const std::int64_t end = track.begin + track.rows;
    track.rows = std::min<std::int64_t>(track.rows, tail_row_count);
    track.begin = copied_count;
    copied_count += track.rows;
    ranges.push_back({end - track.rows, end});
  }
  tails.rows = CopyRowRanges(dataset, ranges);
  return tails;
}

DatasetSlice ConcatenateSlices(const DatasetSlice& first, const DatasetSlice& second) {
  DatasetSlice result{{StackRows(first.rows.states, second.rows.states),
                       StackRows(first.rows.steps, second.rows.steps),
                       first.rows.owned_row_count + second.rows.owned_row_count},
                      first.named_tracks,
                      first.unit_snapshots};
  for (const NamedTrack& track : second.named_tracks) {
    result.named_tracks.emplace_back(track).begin += first.rows.owned_row_count;
  }
  result.unit_snapshots.resize(std::max(first.unit_snapshots.size(), second.unit_snapshots.size()));
  for (std::size_t unit = 0; unit < second.unit_snapshots.size(); ++unit) {
    UnitSnapshots& top = result.unit_snapshots[unit];
    const UnitSnapshots& bottom = second.unit_snapshots[unit];
    top = {StackRows(top.inputs, bottom.inputs), StackRows(top.values, bottom.values),
           StackRows(top.steps, bottom.steps)};
  }
  return result;
}

}  // namespace driftfield
