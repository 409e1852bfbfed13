#include "core/diagnostics/track_segment_index.h"

#include <tbb/parallel_for.h>

namespace driftfield {

TrackSegmentIndex::TrackSegmentIndex(const Dataset& dataset) {
  const DatasetCounts& counts = dataset.counts();
  const Index count = dataset.chunk_count();
  if (counts.rows - counts.gap_rows - counts.steps < 2 || count == 0) return;

  struct TrackEnds {
    Index head_row_count = 0;  // Up to and including the chunk's first track end.
    Index tail_row_count = 0;  // After its last track end.
    bool has_track_end = false;
  };
  std::vector<TrackEnds> ends(count);
  tbb::parallel_for(Index{0}, count, [&](Index i) {
    const auto chunk = dataset.chunk(i);
    Index first = 0;
    while (first < chunk->owned_row_count && chunk->steps[first] > 0) ++first;
    ends[i] = {chunk->owned_row_count, chunk->owned_row_count, false};
    if (first == chunk->owned_row_count) return;
    Index last = chunk->owned_row_count - 1;
    while (chunk->steps[last] > 0) --last;
    ends[i] = {first + 1, chunk->owned_row_count - 1 - last, true};
  });
  preceding_row_counts_.assign(count, 0);
  following_row_counts_.assign(count, 0);
  for (Index i = 1; i < count; ++i) {
    preceding_row_counts_[i] =
        ends[i - 1].tail_row_count + (ends[i - 1].has_track_end ? 0 : preceding_row_counts_[i - 1]);
    const Index j = count - i;
    following_row_counts_[j - 1] =
        ends[j].head_row_count + (ends[j].has_track_end ? 0 : following_row_counts_[j]);
  }
}

std::vector<Index> TrackSegmentIndex::GetSegments(Index index, const Chunk& chunk,
                                                  Index segment_count) const {
  std::vector<Index> segments;
  for (Index start = -preceding_row_counts_[index]; std::ssize(segments) < chunk.owned_row_count;) {
    Index end = std::ssize(segments);
    while (end < chunk.owned_row_count && chunk.steps[end] > 0) ++end;
    end += end < chunk.owned_row_count ? 1 : following_row_counts_[index];
    for (Index row = std::ssize(segments); row < std::min(end, chunk.owned_row_count); ++row) {
      segments.push_back(segment_count * (row - start) / (end - start));
    }
    start = end;
  }
  return segments;
}

}  // namespace driftfield
