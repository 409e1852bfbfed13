// The two calls that write a model, independent of the transport. Writers of one model are
// serialized across all processes on the store, so no concurrent append is lost.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "driftfield/v1/service.pb.h"
#include "server/service/backend.h"
#include "server/service/batch_receiver.h"

namespace driftfield::server {

class FitUpload {
 public:
  // Validates the header.
  FitUpload(Backend& backend, const v1::FitModelRequest& first);

  void Add(const v1::FitModelRequest& batch);

  // Acquires the model's write lock, fits and stores.
  EntryPtr Finish(const v1::FitClosing& closing, const Progress& progress);

 private:
  bool appends() const { return header_.mode() == v1::FitHeader::APPEND; }
  bool overwrites() const { return appends() || header_.mode() == v1::FitHeader::REPLACE; }
  EntryPtr FindBase();
  void StartNewModel(Index dimension);

  Backend& backend_;
  const v1::FitHeader header_;
  const std::string id_;
  FitOptions options_;
  std::optional<BatchReceiver> receiver_;  // Empty until the number of coordinates is known.
};

class ImportUpload {
 public:
  ImportUpload(Backend& backend, const v1::ImportModelRequest& first);

  void Add(const v1::ImportModelRequest& chunk);
  EntryPtr Finish(const Progress& progress);

 private:
  Backend& backend_;
  const v1::ImportHeader header_;
  const std::string id_;
  Lease memory_;
  std::string file_;
};

}  // namespace driftfield::server
