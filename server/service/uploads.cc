#include "server/service/uploads.h"

#include <algorithm>
#include <utility>

#include "core/errors.h"
#include "driftfield/fit.h"
#include "proto/convert.h"
#include "server/service/append_validation.h"
#include "server/service/fit_steps.h"
#include "server/storage/model_file.h"

namespace driftfield::server {
namespace {

// A model is in memory as a value, as bytes, as a file and in the store's buffer.
constexpr std::int64_t kCopiesOfModel = 4;

// Fails before the data are sent, unless this is a retry of the request that created the model.
void CheckWritableEarly(Catalog& catalog, const std::string& id, bool overwrite,
                        const std::string& request_id) {
  const std::optional<std::int64_t> version = catalog.store().GetVersion(id);
  try {
    catalog.CheckWritable(id, version, overwrite);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kUnavailable ||
        !catalog.store().FindRequestDigest(id, request_id))
      throw;
  }
}

// The caller then reads the model's version before anything else about the model. If the lock is
// lost and another writer commits, Store::Put rejects that version, so no stale read is acted on.
ModelWriteLock AcquireWriteLock(Catalog& catalog, const std::string& id, const Progress& progress) {
  return catalog.LockForWriting(id, [&] { progress("waiting for the model's other writer", 0); });
}

}  // namespace

FitUpload::FitUpload(Backend& backend, const v1::FitModelRequest& first)
    : backend_(backend),
      header_(ExtractHeader(first)),
      id_(ValidateId(header_.model_id(), "model_id")) {
  CheckMode(header_);
  if (const EntryPtr base = FindBase()) {
    const Description& description = base->model->description();
    options_ = description.options;
    receiver_.emplace(backend, description.GetObservedSystem(), header_.allow_gaps());
    return;
  }
  CheckWritableEarly(backend.catalog, id_, overwrites(), header_.request_id());
  options_ = wire::FromProto(header_.options());
  if (const Index dimension = GetDeclaredDimension(header_); dimension > 0)
    StartNewModel(dimension);
}

void FitUpload::StartNewModel(Index dimension) {
  receiver_.emplace(backend_,
                    MakeCheckedSystem(header_, dimension, options_, backend_.admission.limits),
                    header_.allow_gaps());
}

void FitUpload::Add(const v1::FitModelRequest& batch) {
  if (!receiver_) {
    const v1::Matrix& rows =
        batch.has_tracks() ? batch.tracks().states() : batch.snapshots().states();
    StartNewModel(InferDimension(header_, rows.columns()));
  }
  receiver_->Add(batch);
}

EntryPtr FitUpload::FindBase() {
  if (!appends()) return nullptr;
  Catalog& catalog = backend_.catalog;
  EntryPtr base = header_.allow_missing() ? catalog.Find(id_) : catalog.Get(id_);
  if (base) CheckAppend(header_, base->model->description());
  return base;
}

EntryPtr FitUpload::Finish(const v1::FitClosing& closing, const Progress& progress) {
  if (!receiver_) throw InvalidArgument("the fit has no coordinates and no rows");
  Observations& observations = receiver_->observations();
  CheckClosing(closing, observations.rows());
  Catalog& catalog = backend_.catalog;
  const IdempotencyRecord idempotency_record = {header_.request_id(), receiver_->digest()};
  const auto write_lock = AcquireWriteLock(catalog, id_, progress);
  const std::optional<std::int64_t> version = catalog.store().GetVersion(id_);
  if (WasApplied(catalog, id_, idempotency_record)) return catalog.Get(id_);

  catalog.CheckWritable(id_, version, overwrites());
  const EntryPtr base = FindBase();
  if (base && base->model->description().GetObservedSystem() != observations.system()) {
    throw FailedPrecondition(
        "cannot append to the model '{}': it was replaced by one of another system while the data "
        "arrived",
        id_);
  }
  const FitSlot slot(backend_.admission,
                     EstimateFitMemory(receiver_->bytes(), observations.system()) +
                         (base ? kCopiesOfModel * base->info.size_bytes : 0),
                     progress);
  std::shared_ptr<const Model> model =
      base ? Append(*base->model, std::move(observations), slot.progress())
           : Fit(std::move(observations), options_, slot.progress());
  slot.CheckAllocation((kCopiesOfModel - 1) * static_cast<std::int64_t>(model->MemoryBytes()));
  const std::string file = PackModelFile(std::exchange(model, nullptr)->Serialize());
  progress("storing", 1);
  return catalog.Publish({.info = {.id = id_},
                          .file = file,
                          .idempotency_record = idempotency_record,
                          .expected_version = version,
                          .is_append = appends()});
}

ImportUpload::ImportUpload(Backend& backend, const v1::ImportModelRequest& first)
    : backend_(backend),
      header_(ExtractHeader(first)),
      id_(ValidateId(header_.model_id(), "model_id")),
      memory_(backend.admission.upload_memory) {
  CheckWritableEarly(backend.catalog, id_, header_.replace(), header_.request_id());
}

void ImportUpload::Add(const v1::ImportModelRequest& chunk) {
  if (!chunk.has_chunk()) throw InvalidArgument("after the header, a message must hold a chunk");
  file_ += chunk.chunk();
  if (file_.size() < kModelFileHeaderBytes) return;
  const std::int64_t size = ReadModelFileSize(file_);
  CheckLimit(size, backend_.admission.limits.max_model_size, "bytes in a model",
             "--max-model-size");
  if (std::ssize(file_) > size) UnpackModelFile(file_);  // Throws: the file is too long.
  memory_.Resize(size);
  file_.reserve(size);
}

EntryPtr ImportUpload::Finish(const Progress& progress) {
  Catalog& catalog = backend_.catalog;
  const IdempotencyRecord idempotency_record = {header_.request_id(),
                                                XXH3_64bits(file_.data(), file_.size())};
  UnpackModelFile(file_);  // Reject a truncated stream before waiting for the lock.
  const auto write_lock = AcquireWriteLock(catalog, id_, progress);
  const std::optional<std::int64_t> version = catalog.store().GetVersion(id_);
  if (WasApplied(catalog, id_, idempotency_record)) return catalog.Get(id_);
  catalog.CheckWritable(id_, version, header_.replace());
  const FitSlot slot(backend_.admission, kCopiesOfModel * std::ssize(file_), progress);
  return catalog.Publish({.info = {.id = id_},
                          .file = file_,
                          .idempotency_record = idempotency_record,
                          .expected_version = version});
}

}  // namespace driftfield::server
