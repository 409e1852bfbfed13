// Holds the tracks of a FitEach call by label, within the server's limits, until they are fitted.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/data/memory_spool.h"
#include "driftfield/v1/fit.pb.h"
#include "server/service/backend.h"
#include "server/service/batch_receiver.h"

namespace driftfield::server {

class LabeledTracks {
 public:
  // The location of one serialized TrackBatch.
  struct Extent {
    std::uint64_t offset;
    std::uint32_t size;
    bool is_on_disk;
  };

  struct Label {
    std::string name;
    std::int64_t row_count = 0;
    std::int64_t bytes = 0;
    std::vector<Extent> extents;
  };

  explicit LabeledTracks(Backend& backend);

  // Checks the batch's shape, but not its values, which concern only their own label.
  void Add(const v1::TrackBatch& batch);

  // In order of first appearance.
  const std::vector<Label>& labels() const { return labels_; }
  std::int64_t row_count() const { return row_count_; }

  // Gives the label's segments to `receiver`, in order. Thread-safe after the last Add.
  void Replay(const Label& label, BatchReceiver& receiver) const;

 private:
  Label& FindOrAddLabel(const std::string& name, Index column_count);
  void Store(const v1::TrackBatch& segment, Label& label);

  const Limits& limits_;
  Lease row_memory_;
  Lease index_memory_;
  MemorySpool memory_spool_;
  const std::unique_ptr<Spool> file_spool_;

  std::vector<Label> labels_;
  std::unordered_map<std::string, std::size_t> label_indexes_;
  std::int64_t row_count_ = 0;
  std::int64_t value_count_ = 0;
  std::int64_t index_bytes_ = 0;  // Of the labels, their extents and their results.
};

}  // namespace driftfield::server
