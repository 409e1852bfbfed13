// A dataset in a ChunkStore, and what the code that makes one from another shares.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "core/data/chunk_store.h"
#include "core/data/dataset.h"

namespace driftfield {

constexpr std::size_t kMaxBufferedBytes = 32 << 20;

// The value congruent to `angle` that is nearest to `previous`.
inline double UnwrapAngle(double angle, double previous, double period) {
  return angle + period * std::rint((previous - angle) / period);
}

class ChunkedDataset final : public Dataset {
 public:
  ChunkedDataset(System system, DatasetCounts counts, ChunkStore store,
                 std::vector<UnitSnapshots> snapshots, std::vector<NamedTrack> named_tracks,
                 std::vector<bool> signed_angles)
      : system_(std::move(system)),
        counts_(counts),
        store_(std::move(store)),
        snapshots_(std::move(snapshots)),
        named_tracks_(std::move(named_tracks)),
        signed_angles_(std::move(signed_angles)) {}

  const System& system() const override { return system_; }
  const DatasetCounts& counts() const override { return counts_; }
  Index chunk_count() const override { return store_.size(); }
  std::shared_ptr<const Chunk> chunk(Index index) const override { return store_.GetChunk(index); }
  const std::vector<UnitSnapshots>& unit_snapshots() const override { return snapshots_; }
  std::span<const NamedTrack> named_tracks() const override { return named_tracks_; }

  bool is_signed_angle(Index coordinate) const override { return signed_angles_[coordinate]; }

  const Storage& storage() const { return store_.storage(); }

 private:
  System system_;
  DatasetCounts counts_;
  ChunkStore store_;
  std::vector<UnitSnapshots> snapshots_;
  std::vector<NamedTrack> named_tracks_;
  std::vector<bool> signed_angles_;
};

// The storage of a dataset that is derived from `source`: its spool, and little memory.
inline Storage GetDerivedStorage(const Dataset& source) {
  const auto* stored = dynamic_cast<const ChunkedDataset*>(&source);
  Storage storage = stored != nullptr ? stored->storage() : Storage{};
  storage.memory_bytes = std::min(storage.memory_bytes, kMaxBufferedBytes);
  return storage;
}

// Reads chunks as a stream of rows and incoming time steps.
class RowReader {
 public:
  explicit RowReader(std::function<std::shared_ptr<const Chunk>(Index)> chunks)
      : chunks_(std::move(chunks)) {}

  // Calls `sink(states, incoming_steps)` on blocks of rows, up to the dataset's row `end`.
  template <class Sink>
  void ReadTo(std::int64_t end, Sink sink) {
    while (position_ < end) {
      if (row_ == states_.rows()) LoadNextChunk();
      const Index count = std::min<Index>(end - position_, states_.rows() - row_);
      sink(states_.middleRows(row_, count), incoming_steps_.data() + row_);
      row_ += count;
      position_ += count;
    }
  }

 private:
  void LoadNextChunk() {
    const std::shared_ptr<const Chunk> chunk = chunks_(next_chunk_++);
    states_ = chunk->states.topRows(chunk->owned_row_count);
    const double first_incoming_step = incoming_steps_[incoming_steps_.size() - 1];
    incoming_steps_.resize(chunk->owned_row_count + 1);
    incoming_steps_ << first_incoming_step, chunk->steps.head(chunk->owned_row_count);
    row_ = 0;
  }

  std::function<std::shared_ptr<const Chunk>(Index)> chunks_;
  Index next_chunk_ = 0;
  std::int64_t position_ = 0;
  Rows states_;
  // One for each row, and one for the next chunk's first.
  Vector incoming_steps_ = Vector::Zero(1);
  Index row_ = 0;
};

}  // namespace driftfield
