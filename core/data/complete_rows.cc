#include "core/data/complete_rows.h"

#include <cmath>
#include <utility>
#include <vector>

#include "core/data/chunked_dataset.h"
#include "core/data/dataset_slice.h"

namespace driftfield {
namespace {

// Copies the complete rows of a dataset, in order. The step to each spans the rows skipped.
class CompleteRowCopier {
 public:
  explicit CompleteRowCopier(const Dataset& source)
      : coordinates_(source.system().coordinates),
        reader_([&source](Index index) { return source.chunk(index); }),
        store_(source.system().point_size(), GetDerivedStorage(source)),
        previous_row_(source.system().point_size()) {}

  // Copies up to the source's row `end`.
  void CopyTo(std::int64_t end) {
    reader_.ReadTo(end, [this](const RowsView& rows, const double* incoming_steps) {
      CopyBlock(rows.leftCols(previous_row_.size()), incoming_steps);
    });
  }

  // Copies up to the end of a named track, and returns its entry in the copy.
  NamedTrack CopyTrack(NamedTrack track) {
    CopyTo(track.begin);
    const std::int64_t end = track.begin + track.rows;
    track.begin = store_.row_count();
    if (track.rows == 0) return track;
    CopyTo(end);
    track.rows = store_.row_count() - track.begin;
    const bool has_times = !std::isnan(track.first_time);
    if (track.rows == 0) {
      const double duration =
          track.leading_gap_duration + skipped_time_ + track.trailing_gap_duration;
      return {track.name, track.begin, 0, NAN, NAN, 0, has_times ? 0 : duration};
    }
    (has_times ? track.first_time : track.leading_gap_duration) += leading_skipped_time_;
    // If the times started over after the last complete row, no later row continues that one.
    track.last_time = has_previous_row_ ? track.last_time - skipped_time_ : NAN;
    track.trailing_gap_duration += skipped_time_;
    return track;
  }

  ChunkStore Finish() && {
    store_.Close();
    return std::move(store_);
  }

 private:
  void CopyBlock(const RowsView& rows, const double* incoming_steps) {
    Rows kept_rows(rows.rows(), rows.cols());
    std::vector<double> kept_steps;
    for (Index i = 0; i < rows.rows(); ++i) {
      has_previous_row_ &= incoming_steps[i] > 0;
      skipped_time_ = incoming_steps[i] > 0 ? skipped_time_ + incoming_steps[i] : 0;
      if (rows.row(i).hasNaN()) continue;
      for (Index k = 0; k < rows.cols(); ++k) {
        const double period =
            has_previous_row_ && k < std::ssize(coordinates_) ? coordinates_[k].period : 0;
        previous_row_[k] =
            period > 0 ? UnwrapAngle(rows(i, k), previous_row_[k], period) : rows(i, k);
      }
      kept_rows.row(std::ssize(kept_steps)) = previous_row_;
      kept_steps.push_back(has_previous_row_ ? skipped_time_ : 0);
      if (!has_previous_row_) leading_skipped_time_ = skipped_time_;
      has_previous_row_ = true;
      skipped_time_ = 0;
    }
    store_.AppendRows(kept_rows.topRows(std::ssize(kept_steps)), kept_steps.data());
  }

  const std::vector<Coordinate>& coordinates_;
  RowReader reader_;
  ChunkStore store_;

  // Of the current track.
  Vector previous_row_;  // Its last complete row.
  bool has_previous_row_ = false;
  double skipped_time_ = 0;          // Since that row or, without one, since its first row.
  double leading_skipped_time_ = 0;  // From its first row to its first complete row.
};

}  // namespace

System RemoveErrorColumns(System system) {
  for (Coordinate& coordinate : system.coordinates) coordinate.error_column.clear();
  return system;
}

std::unique_ptr<Dataset> SelectCompleteRows(const Dataset& dataset) {
  const System& system = dataset.system();
  DatasetCounts counts = dataset.counts();
  if (counts.partial_rows == 0 && system.error_column_count() == 0) return nullptr;

  CompleteRowCopier copier(dataset);
  std::vector<NamedTrack> named_tracks;
  for (const NamedTrack& track : dataset.named_tracks()) {
    named_tracks.push_back(copier.CopyTrack(track));
  }
  copier.CopyTo(CountTrackRows(dataset));
  ChunkStore store = std::move(copier).Finish();

  counts.gap_rows += std::exchange(counts.partial_rows, 0);
  counts.tracks = store.row_count() - store.step_count();
  counts.steps = store.step_count();
  counts.duration = store.duration();
  std::vector<bool> signed_angles;
  for (Index i = 0; i < system.dimension(); ++i)
    signed_angles.push_back(dataset.is_signed_angle(i));
  // Unit snapshots need a declared structure, which allows neither partial rows nor error columns.
  return std::make_unique<ChunkedDataset>(RemoveErrorColumns(system), counts, std::move(store),
                                          dataset.unit_snapshots(), std::move(named_tracks),
                                          std::move(signed_angles));
}

}  // namespace driftfield
