#include "core/estimation/append_state.h"

#include <algorithm>
#include <string_view>
#include <unordered_set>

#include "core/data/covariates.h"
#include "core/data/dataset_builder.h"

namespace driftfield {
namespace {

constexpr std::int64_t kMaxRetainedValues = 1 << 19;  // 4 MiB.
constexpr double kSubsampleValues = 1 << 17;
constexpr double kMinSubsampleRows = 16;
constexpr std::int64_t kMaxTailValues = 1 << 17;
constexpr std::int64_t kValuesPerName = 16;
constexpr std::int64_t kMinTailCount = 4;

// With this many rows prepended to a track's next rows, the estimator sees each step, or each
// window of four rows, exactly once.
Index GetTailRowCount(Method method) { return method == Method::kPaper ? 3 : 1; }

double ComputeSubsampleRowCount(const Dataset& dataset) {
  Index width = CountStoredColumns(dataset.system()) + 1;
  if (dataset.chunk_count() == 0 && !dataset.unit_snapshots().empty()) {
    width = dataset.unit_snapshots().front().inputs.cols() + 5;
  }
  return std::max(kSubsampleValues / static_cast<double>(width), kMinSubsampleRows);
}

double CountUsedRows(const Dataset& dataset) {
  return static_cast<double>(
      std::max<std::int64_t>(1, CountTrackRows(dataset) + CountSnapshotRows(dataset)));
}

std::span<const NamedTrack> GetNewestTracks(const Dataset& dataset, Method method) {
  const Index values_per_tail =
      GetTailRowCount(method) * (CountStoredColumns(dataset.system()) + 1) + kValuesPerName;
  const std::size_t max_track_count = std::max(kMaxTailValues / values_per_tail, kMinTailCount);
  return dataset.named_tracks().last(std::min(max_track_count, dataset.named_tracks().size()));
}

}  // namespace

bool CanRetainAllRows(const Dataset& dataset) {
  return CountStoredValues(dataset) <=
         (dataset.system().group.empty() ? kMaxRetainedValues : kMaxRetainedGroupedValues);
}

void InitializeAppendState(const Dataset& dataset, const Dataset& complete_rows, Method method,
                           AppendState& append_state) {
  append_state.has_all_rows = CanRetainAllRows(dataset);
  append_state.retained_rows =
      append_state.has_all_rows
          ? CopyAllRows(dataset)
          : SubsampleRows(dataset, ComputeSubsampleRowCount(dataset) / CountUsedRows(dataset), 0);
  append_state.track_tails = CopyTrackTails(complete_rows, GetNewestTracks(complete_rows, method),
                                            GetTailRowCount(method));
  append_state.refit_rows = dataset.counts().rows;
}

void SubsampleRetainedRows(std::int64_t earlier_row_count, const Dataset& later,
                           AppendState& append_state) {
  const std::unique_ptr<Dataset> retained = MakeDataset(later.system(), append_state.retained_rows);
  const auto earlier = static_cast<double>(earlier_row_count);
  const double fraction =
      std::min(ComputeSubsampleRowCount(*retained), ComputeSubsampleRowCount(later)) /
      (earlier + CountUsedRows(later));
  const std::uint64_t seed = earlier_row_count;
  append_state.retained_rows = ConcatenateSlices(
      SubsampleRows(*retained, fraction * earlier / CountUsedRows(*retained), seed),
      SubsampleRows(later, fraction, seed));
  append_state.has_all_rows = false;
}

DatasetSlice TakeTrackTails(const Dataset& later, Method method, AppendState& append_state) {
  std::unordered_set<std::string_view> names;
  for (const NamedTrack& track : later.named_tracks()) names.insert(track.name);
  const std::unique_ptr<Dataset> tails = MakeDataset(later.system(), append_state.track_tails);
  std::vector<NamedTrack> continued;
  std::vector<NamedTrack> not_continued;
  for (const NamedTrack& track : tails->named_tracks()) {
    (names.contains(track.name) ? continued : not_continued).push_back(track);
  }
  append_state.track_tails = CopyTrackTails(*tails, not_continued, GetTailRowCount(method));
  return CopyTrackTails(*tails, continued, GetTailRowCount(method));
}

void AddTrackTails(const Dataset& dataset, Method method, AppendState& append_state) {
  const DatasetSlice added =
      CopyTrackTails(dataset, GetNewestTracks(dataset, method), GetTailRowCount(method));
  const std::unique_ptr<Dataset> all =
      MakeDataset(dataset.system(), ConcatenateSlices(append_state.track_tails, added));
  append_state.track_tails =
      CopyTrackTails(*all, GetNewestTracks(*all, method), GetTailRowCount(method));
}

}  // namespace driftfield
