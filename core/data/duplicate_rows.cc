#include "core/data/duplicate_rows.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>
#include <vector>

#include "core/data/chunked_dataset.h"
#include "core/data/dataset_slice.h"
#include "core/numerics/order_statistics.h"
#include "core/numerics/sampling.h"

namespace driftfield {
namespace {

constexpr std::int64_t kMinSegmentRows = 8;
constexpr std::int64_t kMinMeanSegmentRows = 32;
constexpr std::int64_t kMaxMeanSegmentRows = 1024;
constexpr std::int64_t kTargetSegmentCount = 2048;
constexpr std::size_t kMaxExaminedSegments = 1 << 20;  // Later rows are all kept.
constexpr Index kMaxIndexedSegments = 1 << 16;
constexpr Index kChunksPerHashBlock = 256;
constexpr std::uint64_t kHashBase = 5;

// Bits of information beyond the 2 log2(segment count) that allow for the number of pairs. Any
// repeat by chance then has a probability of about 2^-24.
constexpr double kMinSurplusBits = 24;

// Consecutive rows of one track. `hash` is a polynomial in kHashBase of the rows' hashes.
struct Segment {
  std::int64_t begin = 0;
  std::int64_t row_count = 0;
  std::uint64_t hash = 0;
  bool ends_track = false;
  bool ends_at_anchor = false;

  void Extend(const Segment& next) {
    std::uint64_t power = kHashBase;
    for (std::int64_t exponent = next.row_count; exponent > 0; exponent /= 2, power *= power) {
      if (exponent % 2 == 1) hash *= power;
    }
    *this = {begin, row_count + next.row_count, hash + next.hash, next.ends_track,
             next.ends_at_anchor};
  }

  double GetStoredHash() const { return static_cast<double>(hash >> 11); }
};

// Cuts the chunk's own rows at track ends and at anchors. `begin` is relative to the chunk.
std::vector<Segment> SplitChunk(const Chunk& chunk, Index dimension,
                                std::int64_t mean_segment_rows) {
  const Index row_count = chunk.states.rows();
  std::vector<std::uint64_t> hashes(row_count + 1);
  for (Index c = 0; c < dimension; ++c) {
    const double* values = &chunk.states(0, c);
    for (Index row = 0; row < row_count; ++row) {
      const std::uint64_t bits = hashes[row] + std::bit_cast<std::uint64_t>(values[row]);
      hashes[row] = (bits ^ bits >> 29) * 0x9e3779b97f4a7c15 + 1;
    }
  }
  const std::uint64_t anchor_threshold = UINT64_MAX - UINT64_MAX / mean_segment_rows;
  const double* steps = chunk.steps.data();
  std::vector<Segment> pieces;
  std::uint64_t hash = 0;
  for (Index row = 0, begin = 0, last = chunk.owned_row_count - 1; row <= last; ++row) {
    hash = kHashBase * hash + hashes[row];
    // A repeated value cancels, so a constant run has no anchor.
    const bool is_anchor = hashes[row] - hashes[row + 1] > anchor_threshold;
    if (!is_anchor && steps[row] != 0 && row < last) continue;
    pieces.push_back({begin, row + 1 - begin, hash, steps[row] == 0, is_anchor});
    begin = row + 1;
    hash = 0;
  }
  return pieces;
}

// In the order of their rows. A track below kMinSegmentRows ends no segment, so copies of a
// sequence of such tracks are found.
std::vector<Segment> SplitIntoSegments(const Dataset& dataset, std::int64_t mean_segment_rows) {
  std::vector<Segment> segments;
  Segment open;
  std::int64_t track_row_count = 0;
  for (Index first = 0; first < dataset.chunk_count() && segments.size() < kMaxExaminedSegments;
       first += kChunksPerHashBlock) {
    std::vector<std::vector<Segment>> pieces(
        std::min(kChunksPerHashBlock, dataset.chunk_count() - first));
    tbb::parallel_for(Index{0}, std::ssize(pieces), [&](Index i) {
      pieces[i] =
          SplitChunk(*dataset.chunk(first + i), dataset.system().dimension(), mean_segment_rows);
    });
    for (const std::vector<Segment>& chunk_pieces : pieces) {
      for (const Segment& piece : chunk_pieces) {
        open.Extend(piece);
        const bool is_long_enough = open.row_count >= kMinSegmentRows;
        track_row_count += piece.row_count;
        if (piece.ends_track)
          open.ends_track = std::exchange(track_row_count, 0) >= kMinSegmentRows;
        if (!open.ends_track && !(open.ends_at_anchor && is_long_enough)) continue;
        if (is_long_enough) {
          segments.push_back(open);
        } else if (!segments.empty() && !segments.back().ends_track) {
          segments.back().Extend(open);
        }
        open = {open.begin + open.row_count};
      }
    }
  }
  return segments;
}

// Whether each segment's hash is in `known_hashes`, or is that of an earlier segment.
std::vector<bool> FindRepeatedHashes(const std::vector<Segment>& segments,
                                     const Vector& known_hashes) {
  std::vector<std::pair<double, Index>> entries;
  for (Index i = 0; i < std::ssize(segments); ++i)
    entries.emplace_back(segments[i].GetStoredHash(), i);
  std::ranges::sort(entries);
  std::vector<bool> is_repeated(segments.size());
  for (std::size_t i = 1; i < entries.size(); ++i)
    is_repeated[entries[i].second] = entries[i].first == entries[i - 1].first;
  for (const double hash : known_hashes) {
    const auto found = std::ranges::lower_bound(entries, std::pair(hash, Index{0}));
    if (found != entries.end() && found->first == hash) is_repeated[found->second] = true;
  }
  return is_repeated;
}

// A low quantile of each column's nonzero |increments|: the spacing of counts or rounded values.
Eigen::RowVectorXd EstimateValueSpacings(const Dataset& dataset) {
  const Index count = std::min<Index>(dataset.chunk_count(), 8);
  std::vector<std::vector<double>> sizes(dataset.system().dimension());
  for (Index i = 0; i < count; ++i) {
    const auto chunk = dataset.chunk(ComputeStratifiedIndex(i, count, dataset.chunk_count()));
    for (Index c = 0; c < std::ssize(sizes); ++c) {
      for (Index row = 0; row < chunk->owned_row_count; ++row) {
        if (chunk->steps[row] == 0) continue;
        const double size = std::abs(chunk->states(row + 1, c) - chunk->states(row, c));
        if (size > 0) sizes[c].push_back(size);
      }
    }
  }
  Eigen::RowVectorXd spacings(sizes.size());
  for (Index c = 0; c < spacings.size(); ++c)
    spacings[c] = sizes[c].empty() ? HUGE_VAL : SelectQuantile(sizes[c], 0.01);
  return spacings;
}

// The repeated segments whose increments hold at least `min_bits`. An increment of k spacings holds
// about log2(1 + k) bits, and the columns of a row count as their largest, as they may be
// dependent.
std::vector<Segment> SelectInformativeRepeats(const Dataset& dataset,
                                              const std::vector<Segment>& segments,
                                              const std::vector<bool>& is_repeated,
                                              double min_bits) {
  const Eigen::RowVectorXd spacings = EstimateValueSpacings(dataset);
  RowReader reader([&](Index index) { return dataset.chunk(index); });
  std::vector<bool> is_duplicate(segments.size());
  Eigen::RowVectorXd previous;
  for (std::size_t i = 0; i < segments.size(); ++i) {
    if (!is_repeated[i]) continue;
    reader.ReadTo(segments[i].begin + 1,
                  [&](const RowsView& rows, const double*) { previous = rows.bottomRows(1); });
    double bits = 0;
    reader.ReadTo(segments[i].begin + segments[i].row_count, [&](const RowsView& rows,
                                                                 const double* incoming_steps) {
      for (Index row = 0; row < rows.rows() && bits < min_bits; ++row) {
        double max_ratio = 0;
        for (Index c = 0; c < spacings.size(); ++c) {
          max_ratio = std::fmax(max_ratio, std::abs(rows(row, c) - previous[c]) / spacings[c]);
        }
        if (incoming_steps[row] != 0) bits += std::log2(1 + max_ratio);
        previous = rows.row(row);
      }
    });
    is_duplicate[i] = bits >= min_bits;
  }
  // A repeat next to a duplicate in its track is part of the same copy, however short it is.
  for (std::size_t i = 1; i < segments.size(); ++i) {
    if (is_duplicate[i - 1] && is_repeated[i] && !segments[i - 1].ends_track)
      is_duplicate[i] = true;
  }
  std::vector<Segment> duplicates;
  for (std::size_t i = segments.size(); i-- > 0;) {
    if (!is_duplicate[i]) continue;
    duplicates.push_back(segments[i]);
    if (i > 0 && is_repeated[i - 1] && !segments[i - 1].ends_track) is_duplicate[i - 1] = true;
  }
  std::ranges::reverse(duplicates);
  return duplicates;
}

std::unique_ptr<Dataset> CopyWithoutSegments(const Dataset& dataset,
                                             const std::vector<Segment>& removed) {
  const System& system = dataset.system();
  ChunkStore store(dataset.chunk(0)->states.cols(), GetDerivedStorage(dataset));
  RowReader reader([&](Index index) { return dataset.chunk(index); });
  DatasetCounts counts = dataset.counts();
  counts.partial_rows = 0;
  const auto copy_to = [&](std::int64_t end) {
    bool starts_track = true;
    reader.ReadTo(end, [&](const RowsView& rows, const double* incoming_steps) {
      std::vector<double> steps(incoming_steps, incoming_steps + rows.rows());
      if (std::exchange(starts_track, false)) steps[0] = 0;
      store.AppendRows(rows, steps.data());
      counts.partial_rows +=
          rows.leftCols(system.dimension()).array().isNaN().rowwise().any().count();
    });
  };
  for (const Segment& segment : removed) {
    copy_to(segment.begin);
    reader.ReadTo(segment.begin + segment.row_count, [](const RowsView&, const double*) {});
    counts.rows -= segment.row_count;
  }
  copy_to(CountTrackRows(dataset));
  store.Close();
  counts.tracks = store.row_count() - store.step_count();
  counts.steps = store.step_count();
  counts.duration = store.duration();
  AddSnapshotCounts(dataset.unit_snapshots(), counts);
  std::vector<bool> signed_angles;
  for (Index i = 0; i < system.dimension(); ++i)
    signed_angles.push_back(dataset.is_signed_angle(i));
  return std::make_unique<ChunkedDataset>(system, counts, std::move(store),
                                          dataset.unit_snapshots(), std::vector<NamedTrack>{},
                                          std::move(signed_angles));
}

}  // namespace

std::unique_ptr<Dataset> RemoveDuplicateRows(const Dataset& dataset, SegmentIndex& index) {
  if (index.mean_segment_rows == 0) {
    index.mean_segment_rows = std::clamp(CountTrackRows(dataset) / kTargetSegmentCount,
                                         kMinMeanSegmentRows, kMaxMeanSegmentRows);
  }
  const std::vector<Segment> segments = SplitIntoSegments(dataset, index.mean_segment_rows);
  const std::vector<bool> is_repeated = FindRepeatedHashes(segments, index.hashes);

  std::vector<double> hashes(index.hashes.begin(), index.hashes.end());
  for (std::size_t i = 0; i < segments.size(); ++i) {
    if (!is_repeated[i]) hashes.push_back(segments[i].GetStoredHash());
  }
  const Index hash_count = std::ssize(hashes);
  index.hashes =
      Eigen::Map<Vector>(hashes.data(), hash_count).tail(std::min(hash_count, kMaxIndexedSegments));
  if (std::ranges::count(is_repeated, true) == 0) return nullptr;

  const std::vector<Segment> duplicates = SelectInformativeRepeats(
      dataset, segments, is_repeated, kMinSurplusBits + 2 * std::log2(hash_count));
  if (duplicates.empty()) return nullptr;
  for (const Segment& segment : duplicates) index.duplicate_row_count += segment.row_count;
  return CopyWithoutSegments(dataset, duplicates);
}

}  // namespace driftfield
