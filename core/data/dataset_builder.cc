#include "core/data/dataset_builder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/data/chunked_dataset.h"
#include "core/data/covariates.h"
#include "core/data/system.h"

namespace driftfield {
namespace {

constexpr Index kSnapshotRows = 4;

// Advances the track's time to a row, and returns that row's incoming time step, which is 0 if the
// row starts a track.
double AdvanceTrackTime(NamedTrack& track, bool has_started, double time, double step) {
  const bool has_times = !std::isnan(time);
  const double elapsed_time = track.trailing_gap_duration + step;
  const double incoming_step = has_times ? time - track.last_time : elapsed_time;
  if (!has_started) {
    track.first_time = time;
    track.leading_gap_duration = elapsed_time;
  }
  track.last_time = has_times ? time : track.last_time + elapsed_time;
  track.trailing_gap_duration = 0;
  return has_started && incoming_step > 0 ? incoming_step : 0;
}

}  // namespace

DatasetBuilder::DatasetBuilder(System system, Storage storage)
    : system_(std::move(system)),
      storage_(std::move(storage)),
      angle_columns_(ListAngleColumns(system_)),
      signed_angles_(system_.point_size()),
      store_(CountStoredColumns(system_), storage_),
      incoming_steps_(store_.capacity()) {
  for (const std::vector<int>& coordinates : GroupCoordinatesByUnit(system_.structure)) {
    first_coordinate_of_unit_.push_back(coordinates.front());
  }
  unit_rows_.resize(first_coordinate_of_unit_.size());
}

double DatasetBuilder::GetLatestTime(std::string_view name) const {
  const auto found = tracks_by_name_.find(name);
  return found == tracks_by_name_.end() ? kUnknownTime : found->second->latest_time;
}

DatasetBuilder::Track& DatasetBuilder::OpenTrack(std::string_view name) {
  if (name.empty()) {
    unnamed_track_ = {};
    return *(newest_track_ = &unnamed_track_);
  }
  if (const auto found = tracks_by_name_.find(name); found != tracks_by_name_.end())
    return *found->second;
  Track& track = tracks_.emplace_back();
  track.name = name;
  track.begin = store_.row_count();
  tracks_by_name_.emplace(track.name, &track);
  return *(newest_track_ = &track);
}

void DatasetBuilder::AddTrack(std::string_view name, const RowsView& states, Timing timing,
                              bool has_gaps) {
  if (states.rows() == 0) return;
  Track& track = OpenTrack(name);
  for (Index first = 0; first < states.rows(); first += store_.capacity()) {
    const Index count = std::min(store_.capacity(), states.rows() - first);
    const auto times = timing.times.empty() ? timing.times : timing.times.subspan(first, count);
    const RowsView rows = states.middleRows(first, count);
    if (HasTimeCovariate(system_)) {
      const std::vector<double> clock = AdvanceClock(track, count, {times, timing.step});
      AddRows(track, InsertTimeCovariates(system_, rows, clock), {times, timing.step}, has_gaps);
    } else {
      AddRows(track, rows, {times, timing.step}, has_gaps);
    }
  }
  track.latest_time =
      timing.times.empty() ? track.last_time + track.trailing_gap_duration : timing.times.back();
}

// Returns the rows' times. It counts steps, so that the rounding does not depend on how the rows
// are split into calls.
std::vector<double> DatasetBuilder::AdvanceClock(Track& track, Index row_count, Timing timing) {
  const auto get_time = [&](std::int64_t step_count) {
    return track.clock_origin + static_cast<double>(step_count) * track.clock_step;
  };
  if (track.clock_step_count > 0 && (!timing.times.empty() || timing.step != track.clock_step))
    track.clock_origin = get_time(std::exchange(track.clock_step_count, 1) - 1);
  track.clock_step = timing.step;
  if (!timing.times.empty()) {
    track.clock_origin = timing.times.back();
    track.clock_step_count = 1;
    return {timing.times.begin(), timing.times.end()};
  }
  std::vector<double> times(row_count);
  for (double& time : times) time = get_time(track.clock_step_count++);
  return times;
}

void DatasetBuilder::AddRows(Track& track, const RowsView& states, Timing timing, bool has_gaps) {
  const Index count = states.rows();
  const bool has_times = !timing.times.empty();
  const auto time = [&](Index i) { return has_times ? timing.times[i] : kUnknownTime; };
  counts_.rows += count;
  if (!has_gaps) {
    incoming_steps_[0] = AdvanceTrackTime(track, track.rows > 0, time(0), timing.step);
    if (has_times) {
      for (Index i = 1; i < count; ++i) incoming_steps_[i] = timing.times[i] - timing.times[i - 1];
      track.last_time = timing.times.back();
    } else {
      std::fill(incoming_steps_.begin() + 1, incoming_steps_.begin() + count, timing.step);
      track.last_time += static_cast<double>(count - 1) * timing.step;
    }
    StoreRows(track, states, incoming_steps_.data());
    return;
  }
  Rows kept_rows(count, states.cols());
  Index kept_count = 0;
  const Index dimension = system_.dimension();
  // A row with no coordinate is kept for its measured covariates, which drive the motion.
  const bool has_measured_covariates =
      !std::ranges::all_of(system_.covariates, &Covariate::is_time);
  const Index max_missing_count =
      system_.structure.empty() ? dimension - (has_measured_covariates ? 0 : 1) : 0;
  for (Index i = 0; i < count; ++i) {
    const Index missing_count = states.row(i).head(dimension).array().isNaN().count();
    if (missing_count <= max_missing_count &&
        !states.row(i).segment(dimension, std::ssize(system_.covariates)).hasNaN()) {
      counts_.partial_rows += missing_count > 0;
      incoming_steps_[kept_count] =
          AdvanceTrackTime(track, track.rows + kept_count > 0, time(i), timing.step);
      kept_rows.row(kept_count++) = states.row(i);
    } else if (!has_times) {
      track.trailing_gap_duration += timing.step;
    } else if (!std::isnan(track.last_time)) {
      track.trailing_gap_duration = time(i) - track.last_time;
    }
  }
  counts_.gap_rows += count - kept_count;
  if (kept_count > 0) StoreRows(track, kept_rows.topRows(kept_count), incoming_steps_.data());
}

void DatasetBuilder::AddSnapshots(const RowsView& states, double step, bool has_gaps) {
  if (has_gaps) {
    for (Index first = 0; first < states.rows(); first += kSnapshotRows) {
      AddTrack("", states.middleRows(first, kSnapshotRows), {.step = step}, has_gaps);
    }
    return;
  }
  const Index block_size =
      std::min(store_.capacity() / kSnapshotRows * kSnapshotRows, states.rows());
  for (Index i = 0; i < block_size; ++i) incoming_steps_[i] = i % kSnapshotRows == 0 ? 0 : step;
  for (Index first = 0; first < states.rows(); first += block_size) {
    StoreRows(OpenTrack(""), states.middleRows(first, std::min(block_size, states.rows() - first)),
              incoming_steps_.data());
  }
  counts_.rows += states.rows();
}

void DatasetBuilder::AddUnitSnapshots(int unit, const RowsView& inputs, const RowsView& values,
                                      double step) {
  const double period = system_.coordinates[first_coordinate_of_unit_[unit]].period;
  std::vector<double>& rows = unit_rows_[unit];
  for (Index i = 0; i < inputs.rows(); ++i) {
    if (inputs.row(i).hasNaN() || values.row(i).hasNaN()) {
      ++counts_.gap_rows;
      continue;
    }
    rows.insert(rows.end(), inputs.row(i).begin(), inputs.row(i).end());
    for (Index k = 0; k < kSnapshotRows; ++k) {
      const double value = values(i, k);
      rows.push_back(period > 0 && k > 0 ? UnwrapAngle(value, rows.back(), period) : value);
    }
    rows.push_back(step);
  }
  counts_.rows += inputs.rows();
}

void DatasetBuilder::StoreRows(Track& track, const RowsView& states, const double* incoming_steps) {
  const auto route = [&](const RowsView& rows) {
    if (&track == newest_track_) {
      store_.AppendRows(rows, incoming_steps);
    } else {
      BufferOutOfOrderRows(track, rows, incoming_steps);
    }
  };
  if (angle_columns_.empty()) {
    route(states);
  } else {
    Rows unwrapped = states;
    UnwrapAngles(track, unwrapped, incoming_steps);
    route(unwrapped);
  }
  track.rows += states.rows();
}

void DatasetBuilder::UnwrapAngles(Track& track, Rows& states, const double* incoming_steps) {
  track.last_angles.resize(angle_columns_.size(), std::nan(""));
  for (Index i = 0; i < states.rows(); ++i) {
    for (std::size_t k = 0; k < angle_columns_.size(); ++k) {
      double& angle = states(i, angle_columns_[k]);
      if (angle < 0) signed_angles_[angle_columns_[k]] = true;
      double& previous = track.last_angles[k];  // NaN until the track has a value.
      if (incoming_steps[i] > 0 && !std::isnan(previous)) {
        angle = UnwrapAngle(angle, previous, GetPointColumnPeriod(system_, angle_columns_[k]));
      }
      if (incoming_steps[i] == 0 || !std::isnan(angle)) previous = angle;
    }
  }
}

void DatasetBuilder::BufferOutOfOrderRows(Track& track, const RowsView& states,
                                          const double* incoming_steps) {
  has_out_of_order_rows_ = true;
  if (track.buffered_values.empty()) buffering_tracks_.push_back(&track);
  for (Index i = 0; i < states.rows(); ++i) {
    track.buffered_values.insert(track.buffered_values.end(), states.row(i).begin(),
                                 states.row(i).end());
    track.buffered_values.push_back(incoming_steps[i]);
  }
  track.out_of_order_row_count += states.rows();
  buffered_bytes_ += sizeof(double) * (states.size() + states.rows());
  if (!storage_.spool || buffered_bytes_ <= std::min(kMaxBufferedBytes, storage_.memory_bytes)) {
    return;
  }
  for (Track* buffering_track : std::exchange(buffering_tracks_, {})) {
    const std::vector<double> buffered_values = std::move(buffering_track->buffered_values);
    buffering_track->buffered_values.clear();
    buffering_track->spilled.push_back(
        {storage_.spool->Write(std::as_bytes(std::span(buffered_values))), buffered_values.size()});
  }
  buffered_bytes_ = 0;
}

void DatasetBuilder::MergeOutOfOrderRows() {
  const Index column_count = CountStoredColumns(system_);
  ChunkStore merged(column_count, storage_);
  const auto copy = [&](const RowsView& states, const double* incoming_steps) {
    merged.AppendRows(states, incoming_steps);
  };
  const auto copy_buffered = [&](const std::vector<double>& values) {
    const Eigen::Map<const Rows> rows(values.data(), std::ssize(values) / (column_count + 1),
                                      column_count + 1);
    merged.AppendRows(rows.leftCols(column_count), Vector(rows.col(column_count)).data());
  };
  RowReader reader([&](Index index) { return store_.TakeChunk(index); });
  for (Track& track : tracks_) {
    reader.ReadTo(track.begin + track.rows - track.out_of_order_row_count, copy);
    for (const SpilledBlock& spilled : track.spilled) {
      std::vector<double> values(spilled.value_count);
      storage_.spool->Read(spilled.offset, std::as_writable_bytes(std::span(values)));
      copy_buffered(values);
    }
    copy_buffered(std::exchange(track.buffered_values, {}));
    track.begin = merged.row_count() - track.rows;
  }
  reader.ReadTo(store_.row_count(), copy);
  merged.Close();
  store_ = std::move(merged);
}

std::vector<UnitSnapshots> DatasetBuilder::FinishUnitSnapshots() {
  std::vector<UnitSnapshots> snapshots;
  for (std::size_t unit = 0; unit < unit_rows_.size(); ++unit) {
    const Index inputs = std::ssize(system_.structure.inputs[first_coordinate_of_unit_[unit]]);
    const Index width = inputs + kSnapshotRows + 1;
    const std::vector<double> values = std::move(unit_rows_[unit]);
    const Eigen::Map<const Rows> rows(values.data(), std::ssize(values) / width, width);
    snapshots.push_back(
        {rows.leftCols(inputs), rows.middleCols(inputs, kSnapshotRows), rows.col(width - 1)});
  }
  AddSnapshotCounts(snapshots, counts_);
  return snapshots;
}

std::unique_ptr<Dataset> DatasetBuilder::Finish() && {
  store_.Close();
  if (has_out_of_order_rows_) MergeOutOfOrderRows();
  counts_.tracks = store_.row_count() - store_.step_count();
  counts_.steps = store_.step_count();
  counts_.duration = store_.duration();
  std::vector<UnitSnapshots> snapshots = FinishUnitSnapshots();
  tracks_by_name_ = {};
  std::vector<NamedTrack> named_tracks;
  named_tracks.reserve(tracks_.size());
  for (; !tracks_.empty(); tracks_.pop_front()) named_tracks.push_back(std::move(tracks_.front()));
  return std::make_unique<ChunkedDataset>(std::move(system_), counts_, std::move(store_),
                                          std::move(snapshots), std::move(named_tracks),
                                          std::move(signed_angles_));
}

void DatasetBuilder::AddStoredRows(const DatasetSlice& slice) {
  AddStoredRows([&](Index) { return std::make_shared<Chunk>(slice.rows); },
                slice.rows.owned_row_count, slice.named_tracks);
  counts_.partial_rows += CountPartialRows(slice, system_);
  AddStoredRows(slice.unit_snapshots);
}

void DatasetBuilder::AddStoredRows(const Dataset& dataset) {
  AddStoredRows([&](Index index) { return dataset.chunk(index); }, CountTrackRows(dataset),
                dataset.named_tracks());
  AddStoredRows(dataset.unit_snapshots());
  counts_.rows += dataset.counts().gap_rows;
  counts_.gap_rows += dataset.counts().gap_rows;
  counts_.partial_rows += dataset.counts().partial_rows;
}

void DatasetBuilder::AddStoredRows(const ChunkSource& chunks, std::int64_t row_count,
                                   std::span<const NamedTrack> named_tracks) {
  RowReader reader(chunks);
  const auto copy = [&](std::int64_t end, Track& track) {
    reader.ReadTo(end, [&](const RowsView& states, const double* incoming_steps) {
      StoreRows(track, states, incoming_steps);
    });
  };
  std::int64_t position = 0;
  for (const NamedTrack& named : named_tracks) {
    if (position < named.begin) copy(named.begin, OpenTrack(""));
    position = named.begin + named.rows;
    Track& track = OpenTrack(named.name);
    if (named.rows > 0) {
      const double incoming_step =
          AdvanceTrackTime(track, track.rows > 0, named.first_time, named.leading_gap_duration);
      reader.ReadTo(named.begin + 1, [&](const RowsView& state, const double*) {
        StoreRows(track, state, &incoming_step);
      });
      copy(position, track);
      track.last_time = named.last_time;
    }
    track.trailing_gap_duration += named.trailing_gap_duration;
  }
  if (position < row_count) copy(row_count, OpenTrack(""));
  counts_.rows += row_count;
}

void DatasetBuilder::AddStoredRows(const std::vector<UnitSnapshots>& snapshots) {
  for (int unit = 0; unit < std::ssize(snapshots); ++unit) {
    const Rows inputs = snapshots[unit].inputs;
    const Rows values = snapshots[unit].values;
    for (Index i = 0; i < inputs.rows(); ++i) {
      AddUnitSnapshots(unit, inputs.middleRows(i, 1), values.middleRows(i, 1),
                       snapshots[unit].steps[i]);
    }
  }
}

std::unique_ptr<Dataset> JoinDatasets(const DatasetSlice& earlier, const Dataset& later) {
  DatasetBuilder builder(later.system(), GetDerivedStorage(later));
  builder.AddStoredRows(earlier);
  builder.AddStoredRows(later);
  return std::move(builder).Finish();
}

std::unique_ptr<Dataset> MakeDataset(const System& system, const DatasetSlice& slice) {
  DatasetBuilder builder(system, {});
  builder.AddStoredRows(slice);
  return std::move(builder).Finish();
}

}  // namespace driftfield
