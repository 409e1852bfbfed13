#include "server/service/catalog.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/edit_distance.h"
#include "core/errors.h"
#include "server/storage/model_file.h"

namespace driftfield::server {
namespace {

constexpr std::size_t kMaxIdLength = 63;
constexpr int kMaxIdsCompared = 10'000;  // Keeps NOT_FOUND quick in a huge store.

// Runs `read`, and reports a parsing failure as corruption of the stored model.
template <typename Read>
auto ReadStored(const std::string& id, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kDataLoss && error.code() != ErrorCode::kInvalidArgument) throw;
    throw DataLoss("the stored model '{}' is corrupt ({}); replace or delete it", id, error.what());
  }
}

}  // namespace

bool IsIdCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '.' || c == '_' || c == '-';
}

std::string ValidateId(std::string_view id, std::string_view field) {
  if (id.empty() || id.size() > kMaxIdLength || id.front() < 'a' || id.front() > 'z' ||
      !std::all_of(id.begin(), id.end(), IsIdCharacter)) {
    throw InvalidArgument(
        "{}: '{:.80}' is not a valid ID. An ID is 1 to {} of a-z 0-9 . _ - and starts with a "
        "letter",
        field, id, kMaxIdLength);
  }
  return std::string(id);
}

Catalog::Catalog(std::unique_ptr<Store> store, const Admission& admission)
    : store_(std::move(store)), limits_(admission.limits), cache_(admission.cache_bytes) {}

EntryPtr Catalog::Find(const std::string& id) {
  const std::optional<std::int64_t> version = store_->GetVersion(id);
  if (!version) {
    cache_.Erase(id);
    return nullptr;
  }
  if (EntryPtr entry = cache_.Find(id, *version)) return entry;
  const std::lock_guard lock(load_mutex_);
  if (EntryPtr entry = cache_.Find(id, *version)) return entry;
  return ReadStored(id, [&] { return Load(id); });
}

EntryPtr Catalog::Get(const std::string& id) {
  const std::size_t end = id.find(kGroupIdInfix);
  const std::string model_id = id.substr(0, end);
  EntryPtr entry = Find(model_id);
  if (!entry) throw MakeNotFoundError(model_id);
  if (end == id.npos) return entry;
  CatalogEntry group{entry->info,
                     SelectGroup(*entry->model, id.substr(end + kGroupIdInfix.size()))};
  group.info.id = id;
  return std::make_shared<const CatalogEntry>(std::move(group));
}

std::string Catalog::Export(const std::string& id) {
  return ReadStored(id, [&] {
    std::optional<StoredModel> stored = store_->Load(id);
    if (!stored) throw MakeNotFoundError(id);
    UnpackModelFile(stored->file);  // A backup must have a valid checksum.
    return std::move(stored->file);
  });
}

void Catalog::Delete(const std::string& id, const Poll& poll) {
  const auto lock = LockForWriting(id, poll);
  if (!store_->Delete(id)) throw MakeNotFoundError(id);
  cache_.Erase(id);
}

ModelWriteLock Catalog::LockForWriting(const std::string& id, const Poll& poll) {
  ModelWriteLock lock;
  {
    const std::lock_guard guard(queues_mutex_);
    std::erase_if(writer_queues_, [](const auto& entry) { return entry.second.expired(); });
    std::weak_ptr<Budget>& queue = writer_queues_[id];
    lock.queue = queue.lock();
    if (!lock.queue) queue = lock.queue = std::make_shared<Budget>(1, "");
  }
  lock.turn = std::make_unique<Lease>(*lock.queue, 1, poll);
  lock.store_lock = store_->Lock(id, poll);
  return lock;
}

void Catalog::CheckWritable(const std::string& id, std::optional<std::int64_t> version,
                            bool overwrite) {
  if (!version) {
    CheckModelCount(store_->CountModels() + 1, limits_.max_models);
  } else if (!overwrite) {
    throw Error(ErrorCode::kAlreadyExists,
                fmt::format("the model '{}' already exists; choose another ID, or replace it or "
                            "append to it",
                            id));
  }
}

EntryPtr Catalog::Publish(WriteRequest request) {
  CheckLimit(std::ssize(request.file), limits_.max_model_size, "bytes in a model",
             "--max-model-size");
  std::shared_ptr<const Model> model = Model::Deserialize(UnpackModelFile(request.file));
  CheckLimit(model->dimension(), limits_.max_coordinates, "coordinates", "--max-coordinates");
  request.info.dimension = model->dimension();
  request.info.rows = model->description().rows;
  request.info.method = model->description().options.method;
  request.max_models = limits_.max_models;
  return InsertIntoCache(store_->Put(request), std::move(model));
}

EntryPtr Catalog::Load(const std::string& id) {
  cache_.CountMiss();
  std::optional<StoredModel> stored = store_->Load(id);
  if (!stored) return nullptr;
  return InsertIntoCache(std::move(stored->info),
                         Model::Deserialize(UnpackModelFile(stored->file)));
}

EntryPtr Catalog::InsertIntoCache(ModelInfo info, std::shared_ptr<const Model> model) {
  const auto bytes = static_cast<std::int64_t>(model->MemoryBytes());
  auto entry =
      std::make_shared<const CatalogEntry>(CatalogEntry{std::move(info), std::move(model)});
  cache_.Insert(entry->info.id, entry->info.version, entry, bytes);
  return entry;
}

Error Catalog::MakeNotFoundError(const std::string& id) {
  std::vector<std::string> ids;
  for (ModelInfo& info : store_->List("", kMaxIdsCompared)) {
    if (info.id != id) ids.push_back(std::move(info.id));
  }
  std::string message = fmt::format("there is no model '{}'", id);
  if (const auto nearest = FindClosestName(id, ids)) {
    message += fmt::format("; did you mean '{}'?", *nearest);
  }
  return {ErrorCode::kNotFound, message};
}

}  // namespace driftfield::server
