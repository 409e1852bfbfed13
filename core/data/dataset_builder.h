// Concatenates validated pieces of tracks, in the order in which the tracks first appear.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/data/chunk_store.h"
#include "core/data/dataset.h"
#include "core/data/dataset_slice.h"

namespace driftfield {

// The observation times of a piece's rows.
struct Timing {
  std::span<const double> times;  // If empty, each row is `step` after the one before it.
  double step = 0;
};

// Rows of the newest track are appended directly to chunks. Out-of-order rows, which belong to an
// older track, are buffered, and one final pass merges them.
class DatasetBuilder {
 public:
  DatasetBuilder(System system, Storage storage);

  const System& system() const { return system_; }
  std::int64_t row_count() const { return counts_.rows; }

  // The time of the track's latest row, including gap rows. NaN if there is none.
  double GetLatestTime(std::string_view name) const;

  void AddTrack(std::string_view name, const RowsView& states, Timing timing, bool has_gaps);
  void AddSnapshots(const RowsView& states, double step, bool has_gaps);
  void AddUnitSnapshots(int unit, const RowsView& inputs, const RowsView& values, double step);

  // Adds the rows of a slice or dataset. Its named tracks continue those of the same name.
  void AddStoredRows(const DatasetSlice& slice);
  void AddStoredRows(const Dataset& dataset);

  std::unique_ptr<Dataset> Finish() &&;

 private:
  static constexpr double kUnknownTime = std::numeric_limits<double>::quiet_NaN();

  struct SpilledBlock {
    std::uint64_t offset = 0;
    std::size_t value_count = 0;
  };

  // `begin` counts only in-order rows until MergeOutOfOrderRows.
  struct Track : NamedTrack {
    Track() : NamedTrack{.first_time = kUnknownTime, .last_time = kUnknownTime} {}

    double latest_time = kUnknownTime;
    std::int64_t out_of_order_row_count = 0;
    // The next row without a time is `clock_step_count` steps of `clock_step` after `clock_origin`.
    double clock_origin = 0;
    double clock_step = 0;
    std::int64_t clock_step_count = 0;
    std::vector<double> last_angles;
    std::vector<double> buffered_values;  // Each row, followed by its incoming time step.
    std::vector<SpilledBlock> spilled;
  };

  using ChunkSource = std::function<std::shared_ptr<const Chunk>(Index)>;

  Track& OpenTrack(std::string_view name);
  void AddRows(Track& track, const RowsView& states, Timing timing, bool has_gaps);
  static std::vector<double> AdvanceClock(Track& track, Index row_count, Timing timing);
  void StoreRows(Track& track, const RowsView& states, const double* incoming_steps);
  void UnwrapAngles(Track& track, Rows& states, const double* incoming_steps);
  void BufferOutOfOrderRows(Track& track, const RowsView& states, const double* incoming_steps);
  void MergeOutOfOrderRows();
  void AddStoredRows(const ChunkSource& chunks, std::int64_t row_count,
                     std::span<const NamedTrack> named_tracks);
  void AddStoredRows(const std::vector<UnitSnapshots>& snapshots);
  std::vector<UnitSnapshots> FinishUnitSnapshots();

  System system_;
  Storage storage_;
  std::vector<int> angle_columns_;
  std::vector<bool> signed_angles_;  // One entry for each column of a point.
  std::vector<int> first_coordinate_of_unit_;
  ChunkStore store_;
  DatasetCounts counts_;
  std::deque<Track> tracks_;
  std::unordered_map<std::string_view, Track*> tracks_by_name_;
  Track unnamed_track_;
  Track* newest_track_ = nullptr;
  std::vector<Track*> buffering_tracks_;  // The tracks with out-of-order rows in memory.
  std::size_t buffered_bytes_ = 0;
  bool has_out_of_order_rows_ = false;
  std::vector<std::vector<double>> unit_rows_;  // Rows of inputs, four values and the step.
  std::vector<double> incoming_steps_;
};

// The rows of `earlier`, then those of `later`, whose named tracks continue theirs. Large results
// share the spool of `later`.
std::unique_ptr<Dataset> JoinDatasets(const DatasetSlice& earlier, const Dataset& later);

std::unique_ptr<Dataset> MakeDataset(const System& system, const DatasetSlice& slice);

}  // namespace driftfield
