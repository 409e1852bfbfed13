// Splits a stream of rows into chunks, and stores them in memory or in a spool.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/data/dataset.h"
#include "core/data/memory_spool.h"
#include "driftfield/observations.h"

namespace driftfield {

// Chunks beyond `memory_bytes` are written to `spool`. Without a spool, memory is unbounded.
struct Storage {
  std::shared_ptr<Spool> spool;
  std::size_t memory_bytes = 0;
};

// After Close, it may be read from many threads.
class ChunkStore {
 public:
  ChunkStore(Index dimension, Storage storage);

  // `incoming_steps[i]` is the time step from the previous row to row i, or 0 where a track starts.
  void AppendRows(const RowsView& states, const double* incoming_steps);
  void Close();

  Index size() const { return std::ssize(entries_); }
  std::shared_ptr<const Chunk> GetChunk(Index index) const;

  // GetChunk for the last time: the store may free the chunks before `index`.
  std::shared_ptr<const Chunk> TakeChunk(Index index);

  const Storage& storage() const { return storage_; }

  // The maximum number of rows that a chunk owns.
  Index capacity() const { return capacity_; }
  std::int64_t row_count() const { return row_count_; }

  // Valid after Close.
  std::int64_t step_count() const { return step_count_; }
  double duration() const { return duration_; }

 private:
  struct Entry {
    bool in_memory = true;
    Index row_count = 0;
    Index owned_row_count = 0;
    double uniform_step = 0;  // If not 0, all time steps equal this value, and are not stored.
    std::uint64_t states_offset = 0;
    std::uint64_t steps_offset = 0;
  };

  void SealChunk();

  Index dimension_;
  Index capacity_;
  Storage storage_;
  std::vector<Entry> entries_;
  MemorySpool memory_;
  Chunk open_chunk_;
  Index open_row_count_ = 0;
  std::int64_t row_count_ = 0;
  std::int64_t step_count_ = 0;
  double duration_ = 0;
};

}  // namespace driftfield
