#include "core/data/chunk_store.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

namespace driftfield {
namespace {

constexpr Index kMaxChunkRows = 2048;
constexpr Index kMinChunkRows =
    32;  // With fewer, the overlap would be a large fraction of a chunk.
constexpr Index kValuesPerChunk = 1 << 17;

template <class M>
auto GetEntries(M& matrix) {
  return std::span(matrix.data(), matrix.size());
}

}  // namespace

ChunkStore::ChunkStore(Index dimension, Storage storage)
    : dimension_(dimension),
      capacity_(std::clamp(kValuesPerChunk / dimension, kMinChunkRows, kMaxChunkRows)),
      storage_(std::move(storage)),
      open_chunk_{Matrix(capacity_ + Chunk::kOverlap, dimension_),
                  Vector(capacity_ + Chunk::kOverlap)} {}

void ChunkStore::AppendRows(const RowsView& states, const double* incoming_steps) {
  for (Index copied_count = 0; copied_count < states.rows();) {
    const Index count =
        std::min(states.rows() - copied_count, open_chunk_.states.rows() - open_row_count_);
    if (states.outerStride() == 1) {  // Eigen would copy a single column value by value.
      std::copy_n(states.data() + copied_count, count, &open_chunk_.states(open_row_count_, 0));
    } else {
      open_chunk_.states.middleRows(open_row_count_, count) =
          states.middleRows(copied_count, count);
    }
    const Index skipped =
        open_row_count_ == 0 ? 1 : 0;  // The dataset's first row has no incoming step.
    std::copy(incoming_steps + copied_count + skipped, incoming_steps + copied_count + count,
              open_chunk_.steps.data() + (open_row_count_ + skipped - 1));
    open_row_count_ += count;
    copied_count += count;
    if (open_row_count_ == open_chunk_.states.rows()) SealChunk();
  }
  row_count_ += states.rows();
}

void ChunkStore::Close() {
  while (open_row_count_ > 0) SealChunk();
  open_chunk_ = {};
}

void ChunkStore::SealChunk() {
  if (open_row_count_ < open_chunk_.states.rows()) {
    open_chunk_.states.conservativeResize(open_row_count_, Eigen::NoChange);
    open_chunk_.steps.conservativeResize(open_row_count_);
  }
  open_chunk_.steps[open_row_count_ - 1] = 0;
  Entry entry{.row_count = open_row_count_,
              .owned_row_count = std::min(open_row_count_, capacity_)};
  const double* steps = open_chunk_.steps.data();
  const bool is_uniform =
      open_row_count_ > entry.owned_row_count && steps[0] > 0 &&
      std::memcmp(steps, steps + 1, sizeof(double) * (open_row_count_ - 2)) == 0;
  const auto owned_steps = open_chunk_.steps.head(entry.owned_row_count);
  step_count_ += is_uniform ? entry.owned_row_count : (owned_steps.array() > 0).count();
  duration_ +=
      is_uniform ? static_cast<double>(entry.owned_row_count) * steps[0] : owned_steps.sum();

  const std::size_t byte_count =
      sizeof(double) * (open_chunk_.states.size() + (is_uniform ? 0 : open_row_count_));
  entry.in_memory =
      !storage_.spool || memory_.written_bytes() + byte_count <= storage_.memory_bytes;
  Spool& spool = entry.in_memory ? memory_ : *storage_.spool;
  entry.states_offset = spool.Write(std::as_bytes(GetEntries(open_chunk_.states)));
  if (is_uniform) {
    entry.uniform_step = steps[0];
  } else {
    entry.steps_offset = spool.Write(std::as_bytes(GetEntries(open_chunk_.steps)));
  }
  entries_.push_back(entry);

  open_row_count_ -= entry.owned_row_count;
  open_chunk_.states.topRows(open_row_count_) = open_chunk_.states.bottomRows(open_row_count_);
  open_chunk_.steps.head(open_row_count_) = open_chunk_.steps.tail(open_row_count_);
}

std::shared_ptr<const Chunk> ChunkStore::GetChunk(Index index) const {
  const Entry& entry = entries_[index];
  const Spool& spool = entry.in_memory ? memory_ : std::as_const(*storage_.spool);
  auto chunk = std::make_shared<Chunk>(
      Chunk{Matrix(entry.row_count, dimension_), Vector(entry.row_count), entry.owned_row_count});
  spool.Read(entry.states_offset, std::as_writable_bytes(GetEntries(chunk->states)));
  if (entry.uniform_step == 0) {
    spool.Read(entry.steps_offset, std::as_writable_bytes(GetEntries(chunk->steps)));
  } else {
    chunk->steps.setConstant(entry.uniform_step);
    chunk->steps[entry.row_count - 1] = 0;
  }
  return chunk;
}

std::shared_ptr<const Chunk> ChunkStore::TakeChunk(Index index) {
  if (entries_[index].in_memory) memory_.ReleaseBefore(entries_[index].states_offset);
  return GetChunk(index);
}

}  // namespace driftfield
