#include "server/service/batch_receiver.h"

#include <cmath>
#include <utility>

#include "core/errors.h"
#include "proto/convert.h"
#include "server/storage/spool.h"

namespace driftfield::server {
namespace {

constexpr std::int64_t kRowMemory = 96 << 20;  // Twelve million values stay off disk.
constexpr std::int64_t kMinRowMemory = 256 << 10;
constexpr std::int64_t kBytesPerNamedTrack = 320;
constexpr std::size_t kMaxTrackIdBytes = 4096;

std::size_t ClaimRowMemory(Lease& lease, std::int64_t max_data_bytes) {
  // Chunks hold time steps and look-back rows beside the values.
  const std::int64_t bytes =
      std::min(kRowMemory, kMinRowMemory + 4 * std::min(max_data_bytes, kRowMemory));
  return lease.TryResize(bytes) ? bytes : kMinRowMemory;
}

// `texts` is a field with one entry for each segment, or none.
void CheckSegmentTexts(const google::protobuf::RepeatedPtrField<std::string>& texts,
                       std::string_view field, int segment_count) {
  if (!texts.empty() && texts.size() != segment_count) {
    throw InvalidArgument("{} has {} entries for {} segments; give one for each, or none", field,
                          texts.size(), segment_count);
  }
  for (int i = 0; i < texts.size(); ++i) {
    if (texts[i].size() > kMaxTrackIdBytes) {
      throw InvalidArgument("{}[{}] has {} bytes, and the limit is {}", field, i, texts[i].size(),
                            kMaxTrackIdBytes);
    }
  }
}

}  // namespace

void CheckTrackBatch(const v1::TrackBatch& batch) {
  const Index rows = batch.states().rows();
  if (batch.timing_case() == v1::TrackBatch::TIMING_NOT_SET) {
    throw InvalidArgument("the tracks need a positive step, or times");
  }
  if (batch.has_times() && batch.times().rows() != rows) {
    throw InvalidArgument("times has {} rows, but states has {}", batch.times().rows(), rows);
  }
  Index total = batch.lengths().empty() ? rows : 0;
  for (int i = 0; i < batch.lengths_size(); ++i) {
    if (batch.lengths(i) < 0 || batch.lengths(i) > rows) {
      throw InvalidArgument("lengths[{}] is {}, but must be from 0 to the {} rows of states", i,
                            batch.lengths(i), rows);
    }
    total += batch.lengths(i);
  }
  if (total != rows) {
    throw InvalidArgument("lengths add up to {}, but states has {} rows", total, rows);
  }
  const int segment_count = std::max(1, batch.lengths_size());
  CheckSegmentTexts(batch.track_ids(), "track_ids", segment_count);
  CheckSegmentTexts(batch.labels(), "labels", segment_count);
}

void CheckFitSize(const Limits& limits, std::int64_t row_count, std::int64_t bytes) {
  CheckLimit(row_count, limits.max_fit_rows, "rows in a fit", "--max-fit-rows");
  CheckLimit(bytes, limits.max_fit_size, "bytes in a fit", "--max-fit-size");
}

BatchReceiver::BatchReceiver(Backend& backend, System system, bool allow_gaps,
                             std::int64_t max_data_bytes)
    : limits_(backend.admission.limits),
      allow_gaps_(allow_gaps),
      row_memory_(backend.admission.row_memory),
      other_memory_(backend.admission.upload_memory),
      observations_(std::move(system),
                    MakeFileSpool(backend.scratch_directory, backend.admission.scratch),
                    ClaimRowMemory(row_memory_, max_data_bytes)),
      hash_(XXH3_createState(), XXH3_freeState) {
  XXH3_64bits_reset(hash_.get());
}

void BatchReceiver::Add(const v1::FitModelRequest& request) {
  RunForBatch(++batches_, [&] {
    if (request.has_tracks()) {
      Add(request.tracks());
    } else if (request.has_snapshots()) {
      Add(request.snapshots());
    } else if (request.has_unit_snapshots()) {
      Add(request.unit_snapshots());
    } else {
      throw InvalidArgument("after the header, a message must hold a batch or the closing");
    }
  });
}

void BatchReceiver::Add(const v1::TrackBatch& batch) {
  const auto states = ValidateAndCount(batch.states(), "states", /*is_state=*/true);
  const std::span<const double> times = wire::ViewColumn(batch.times(), "times");
  CheckTrackBatch(batch);
  const bool has_groups = !observations_.system().group.empty();
  if (batch.labels().empty() == has_groups) {
    throw InvalidArgument("the tracks have {}labels, but the system has {} `group`",
                          has_groups ? "no " : "", has_groups ? "a" : "no");
  }
  CountValues(0, std::ssize(times));
  for (int i = 0; i < std::max(batch.track_ids_size(), batch.labels_size()); ++i) {
    const std::string name =
        (has_groups ? batch.labels(i) : "") + (batch.track_ids().empty() ? "" : batch.track_ids(i));
    // In a group, a track without an ID gets a name.
    const bool is_unnamed = has_groups && name.size() == batch.labels(i).size();
    if (is_unnamed || track_hashes_.insert(std::hash<std::string>{}(name)).second) {
      resident_bytes_ += kBytesPerNamedTrack + std::ssize(name);
    }
  }
  // The message is in memory twice: as it came, and parsed.
  other_memory_.Resize(resident_bytes_ + 2 * std::int64_t{sizeof(double)} * states.size());

  Index first = 0;
  for (int i = 0; i < std::max(1, batch.lengths_size()); ++i) {
    const Index length = batch.lengths().empty() ? states.rows() : batch.lengths(i);
    const auto id = batch.track_ids().empty() ? std::string_view() : batch.track_ids(i);
    if (has_groups) observations_.SetGroup(batch.labels(i));
    if (batch.has_times()) {
      observations_.AddTrack(id, states.middleRows(first, length), times.subspan(first, length));
    } else {
      observations_.AddTrack(id, states.middleRows(first, length), batch.step());
    }
    first += length;
  }
}

void BatchReceiver::Add(const v1::SnapshotBatch& batch) {
  const auto states = ValidateAndCount(batch.states(), "states", /*is_state=*/true);
  other_memory_.Resize(resident_bytes_ + 2 * std::int64_t{sizeof(double)} * states.size());
  observations_.AddSnapshots(states, batch.step());
}

void BatchReceiver::Add(const v1::UnitSnapshotBatch& batch) {
  const auto inputs = ValidateAndCount(batch.inputs(), "inputs", /*is_state=*/false);
  const auto values = ValidateAndCount(batch.values(), "values", /*is_state=*/false);
  resident_bytes_ +=
      2 * std::int64_t{sizeof(double)} * (inputs.size() + values.size() + values.rows());
  other_memory_.Resize(resident_bytes_);
  observations_.AddUnitSnapshots(batch.unit(), inputs, values, batch.step());
}

Eigen::Map<const Rows> BatchReceiver::ValidateAndCount(const v1::Matrix& matrix,
                                                       std::string_view field, bool is_state) {
  const auto view = wire::ViewMatrix(matrix, field);
  CountValues(view.rows(), view.size());
  XXH3_64bits_update(hash_.get(), view.data(), sizeof(double) * view.size());

  // Fast path: a sum that is not NaN implies that no value is NaN.
  const Eigen::Map<const Vector> values(view.data(), view.size());
  if (allow_gaps_ || !std::isnan(values.sum())) return view;
  const auto& coordinates = observations_.system().coordinates;
  for (Index i = 0; i < values.size(); ++i) {
    if (!std::isnan(values[i])) continue;
    const Index column = i % view.cols();
    throw InvalidArgument(
        "{}, row {}: {} is NaN, but values must be finite (with allow_gaps, a NaN marks a missing "
        "value)",
        field, observations_.rows() + i / view.cols() + 1,
        is_state && column < std::ssize(coordinates)
            ? fmt::format("coordinate '{}'", coordinates[column].name)
            : fmt::format("column {}", column + 1));
  }
  return view;
}

void BatchReceiver::CountValues(std::int64_t row_count, std::int64_t value_count) {
  bytes_ += value_count * std::int64_t{sizeof(double)};
  CheckFitSize(limits_, observations_.rows() + row_count, bytes_);
}

}  // namespace driftfield::server
