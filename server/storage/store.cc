#include "server/storage/store.h"

#include <utility>

#include "core/errors.h"
#include "server/resources/limits.h"
#include "server/storage/model_file.h"

namespace driftfield::server {

void CheckFormat(std::int64_t format) {
  if (format <= kStoreFormat) return;
  throw FailedPrecondition(
      "it has format {}, and this version of Driftfield reads formats up to {}", format,
      kStoreFormat);
}

void CheckModelCount(std::int64_t model_count, std::int64_t max_models) {
  CheckLimit(model_count, max_models, "models", "--max-models");
}

Error MakeOpenError(std::string_view store_name, const Error& cause) {
  return {cause.code(), fmt::format("cannot open the store '{}': {}", store_name, cause.what())};
}

Error MakeVersionConflictError(const std::string& id) {
  return {ErrorCode::kUnavailable,
          fmt::format("another writer changed the model '{}' during this call; nothing was "
                      "stored, and a retry is safe",
                      id)};
}

void CheckNeverWritten(std::int64_t last_version) {
  if (last_version == 0) return;
  throw FailedPrecondition(
      "the destination store has already been used; copy into a new directory or database");
}

CopySummary CopyStore(Store& source, Store& destination) {
  CopySummary summary;
  std::string last_id;
  const auto read_next = [&]() -> std::optional<ModelBackup> {
    std::optional<StoredModel> model;
    while (!model) {  // A listed model may be deleted before it is loaded.
      const std::vector<ModelInfo> next = source.List(last_id, 1);
      if (next.empty()) return std::nullopt;
      last_id = next.front().id;
      model = source.Load(last_id);
    }
    // A request that was applied after the load is not in the copy, so its retry must be applied.
    std::vector<IdempotencyRecord> records = source.ListIdempotencyRecords(last_id);
    std::erase_if(records,
                  [&](const auto& record) { return record.version > model->info.version; });
    try {
      UnpackModelFile(model->file);
    } catch (const Error&) {
      summary.corrupt_ids.push_back(last_id);
    }
    ++summary.model_count;
    return ModelBackup{std::move(*model), std::move(records)};
  };
  destination.Restore(read_next, source.GetLastVersion());
  return summary;
}

}  // namespace driftfield::server
