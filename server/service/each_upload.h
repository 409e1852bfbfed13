// The FitEach call, independent of the transport: one independent fit for each label.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "driftfield/v1/service.pb.h"
#include "server/service/backend.h"
#include "server/service/labeled_tracks.h"
#include "server/service/queries.h"

namespace driftfield::server {

class EachUpload {
 public:
  // Validates the header.
  EachUpload(Backend& backend, const v1::FitModelRequest& first);

  void Add(const v1::FitModelRequest& batch);

  // Fits all labels, on all cores and in one fit slot, and then sends their results in order.
  void Finish(const v1::FitClosing& closing, const Send<v1::FitEachResponse>& send,
              const Progress& progress);

 private:
  using Label = LabeledTracks::Label;

  bool stores_models() const { return !header_.model_id().empty(); }
  std::string MakeModelId(const Label& label) const;
  void CheckModelIds() const;

  // Returns each label's LabelFit, serialized.
  std::vector<std::string> FitAllLabels(const Progress& progress) const;
  v1::LabelFit FitLabel(const Label& label, const Progress& progress) const;
  Description FitAndStore(const std::string& id, BatchReceiver& receiver,
                          const Progress& progress) const;

  Backend& backend_;
  const v1::FitHeader header_;
  const FitOptions options_;
  std::optional<System> system_;  // Empty until the number of coordinates is known.
  LabeledTracks tracks_;
  std::int64_t batch_count_ = 0;
};

}  // namespace driftfield::server
