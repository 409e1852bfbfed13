#include "server/service/labeled_tracks.h"

#include <utility>

#include "core/errors.h"
#include "proto/convert.h"
#include "server/storage/spool.h"

namespace driftfield::server {
namespace {

// A label's entries here, and its result, which is held serialized until all fits have ended.
constexpr std::int64_t kBytesPerLabel = 1024;
constexpr std::int64_t kResultBytesPerColumn = 512;

// The other half is for the fits, each of which copies its label's rows.
constexpr std::int64_t kRowMemoryDivisor = 2;

}  // namespace

LabeledTracks::LabeledTracks(Backend& backend)
    : limits_(backend.admission.limits),
      row_memory_(backend.admission.row_memory),
      index_memory_(backend.admission.upload_memory),
      file_spool_(MakeFileSpool(backend.scratch_directory, backend.admission.scratch)) {
  row_memory_.TryResize(backend.admission.row_memory.capacity() / kRowMemoryDivisor);
}

void LabeledTracks::Add(const v1::TrackBatch& batch) {
  const auto states = wire::ViewMatrix(batch.states(), "states");
  const std::span<const double> times = wire::ViewColumn(batch.times(), "times");
  CheckTrackBatch(batch);
  if (batch.labels().empty()) throw InvalidArgument("FitEach needs `labels`, one for each segment");
  row_count_ += states.rows();
  value_count_ += states.size() + std::ssize(times);
  CheckFitSize(limits_, row_count_, value_count_ * std::int64_t{sizeof(double)});

  v1::TrackBatch segment;
  Index first = 0;
  for (int i = 0; i < batch.labels_size(); ++i) {
    const Index length = batch.lengths().empty() ? states.rows() : batch.lengths(i);
    segment.Clear();
    wire::ToProto(states.middleRows(first, length), segment.mutable_states());
    if (!batch.track_ids().empty()) segment.add_track_ids(batch.track_ids(i));
    if (batch.has_times()) {
      wire::ColumnToProto(times.subspan(first, length), segment.mutable_times());
    } else {
      segment.set_step(batch.step());
    }
    Store(segment, FindOrAddLabel(batch.labels(i), states.cols()));
    // The message is in memory twice: as it came, and parsed.
    index_memory_.Resize(index_bytes_ + 2 * std::int64_t{sizeof(double)} * states.size());
    first += length;
  }
}

LabeledTracks::Label& LabeledTracks::FindOrAddLabel(const std::string& name, Index column_count) {
  const auto [entry, is_new] = label_indexes_.try_emplace(name, labels_.size());
  if (is_new) {
    index_bytes_ += kBytesPerLabel + 3 * std::ssize(name) + kResultBytesPerColumn * column_count;
    labels_.push_back({.name = name});
  }
  return labels_[entry->second];
}

void LabeledTracks::Store(const v1::TrackBatch& segment, Label& label) {
  const std::string serialized = segment.SerializeAsString();
  const bool is_on_disk =
      std::cmp_greater(memory_spool_.written_bytes() + serialized.size(), row_memory_.amount());
  Spool& spool = is_on_disk ? *file_spool_ : memory_spool_;
  label.extents.push_back({spool.Write(std::as_bytes(std::span(serialized))),
                           static_cast<std::uint32_t>(serialized.size()), is_on_disk});
  label.row_count += segment.states().rows();
  label.bytes += std::ssize(serialized);
  index_bytes_ += 2 * std::int64_t{sizeof(Extent)};  // A vector has spare capacity.
}

void LabeledTracks::Replay(const Label& label, BatchReceiver& receiver) const {
  std::string serialized;
  v1::TrackBatch segment;
  for (const Extent& extent : label.extents) {
    serialized.resize(extent.size);
    const Spool& spool = extent.is_on_disk ? std::as_const(*file_spool_) : memory_spool_;
    spool.Read(extent.offset, std::as_writable_bytes(std::span(serialized)));
    if (!segment.ParseFromString(serialized)) throw DataLoss("the scratch file is corrupt");
    receiver.Add(segment);
  }
}

}  // namespace driftfield::server
