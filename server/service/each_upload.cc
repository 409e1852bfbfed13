#include "server/service/each_upload.h"

#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <unordered_map>
#include <utility>

#include "core/errors.h"
#include "driftfield/fit.h"
#include "proto/convert.h"
#include "server/service/fit_steps.h"
#include "server/storage/model_file.h"

namespace driftfield::server {
namespace {

// Whether an error concerns one label's data or model. The others end the call.
bool IsLabelError(const Error& error) {
  constexpr std::array kCodes = {ErrorCode::kInvalidArgument, ErrorCode::kFailedPrecondition,
                                 ErrorCode::kAlreadyExists, ErrorCode::kLimitExceeded};
  return std::ranges::count(kCodes, error.code()) > 0;
}

int GetThreadCount() {
  const auto limit =
      tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism);
  return std::min(static_cast<int>(limit), tbb::this_task_arena::max_concurrency());
}

}  // namespace

EachUpload::EachUpload(Backend& backend, const v1::FitModelRequest& first)
    : backend_(backend),
      header_(ExtractHeader(first)),
      options_(wire::FromProto(header_.options())),
      tracks_(backend) {
  CheckMode(header_);
  if (header_.mode() == v1::FitHeader::APPEND) {
    throw InvalidArgument("FitEach cannot append; append to each stored model by its ID");
  }
  if (!header_.system().group().empty()) throw InvalidArgument("FitEach takes no `group`");
  if (stores_models()) ValidateId(header_.model_id(), "model_id");
  if (const Index dimension = GetDeclaredDimension(header_); dimension > 0) {
    system_ = MakeCheckedSystem(header_, dimension, options_, backend.admission.limits);
  }
}

void EachUpload::Add(const v1::FitModelRequest& batch) {
  RunForBatch(++batch_count_, [&] {
    if (!batch.has_tracks()) {
      throw InvalidArgument("after the header, a message must hold tracks or the closing");
    }
    const Index column_count = batch.tracks().states().columns();
    if (!system_) {
      system_ = MakeCheckedSystem(header_, InferDimension(header_, column_count), options_,
                                  backend_.admission.limits);
    }
    if (column_count != system_->column_count()) {
      throw InvalidArgument("states has {} columns, but the system has {}", column_count,
                            system_->column_count());
    }
    tracks_.Add(batch.tracks());
  });
}

std::string EachUpload::MakeModelId(const Label& label) const {
  std::string id = header_.model_id() + '.';
  for (const char c : label.name) {
    if ((c & 0xC0) == 0x80) continue;  // A UTF-8 continuation byte.
    const char lower = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    id += IsIdCharacter(lower) ? lower : '-';
  }
  return id;
}

void EachUpload::CheckModelIds() const {
  Store& store = backend_.catalog.store();
  std::unordered_map<std::string, const Label*> labels_by_id;
  std::int64_t model_count = store.CountModels();
  for (const Label& label : tracks_.labels()) {
    const std::string id = ValidateId(MakeModelId(label), "the ID of a label's model");
    if (const auto [entry, is_new] = labels_by_id.try_emplace(id, &label); !is_new) {
      throw InvalidArgument(
          "the labels '{}' and '{}' would both be stored as '{}'; nothing was stored",
          entry->second->name, label.name, id);
    }
    model_count += !store.GetVersion(id);
  }
  CheckModelCount(model_count, backend_.admission.limits.max_models);
}

void EachUpload::Finish(const v1::FitClosing& closing, const Send<v1::FitEachResponse>& send,
                        const Progress& progress) {
  CheckClosing(closing, tracks_.row_count());
  if (tracks_.labels().empty()) throw InvalidArgument("the fit has no rows");
  if (stores_models()) CheckModelIds();

  v1::FitEachResponse response;
  std::size_t bytes = 0;
  for (const std::string& result : FitAllLabels(progress)) {
    if (bytes >= wire::kBatchBytes) {
      send(response);
      response.Clear();
      bytes = 0;
    }
    response.mutable_fits()->add_fits()->ParseFromString(result);
    bytes += result.size();
  }
  send(response);
}

std::vector<std::string> EachUpload::FitAllLabels(const Progress& progress) const {
  const std::vector<Label>& labels = tracks_.labels();
  const std::int64_t fit_bytes =
      EstimateFitMemory(std::ranges::max_element(labels, {}, &Label::bytes)->bytes, *system_);
  const std::int64_t worker_count = std::clamp<std::int64_t>(
      std::min(backend_.admission.fit_memory.capacity() / fit_bytes, std::ssize(labels)), 1,
      GetThreadCount());
  const FitSlot slot(backend_.admission, worker_count * fit_bytes, progress);

  std::vector<std::string> results(labels.size());
  std::atomic<std::size_t> next_index = 0, finished_count = 0;
  const Progress report = [&](std::string_view, double) {
    slot.progress()("fitting",
                    static_cast<double>(finished_count) / static_cast<double>(labels.size()));
  };
  const auto fit_remaining_labels = [&](std::int64_t) {
    for (std::size_t i = next_index++; i < labels.size(); i = next_index++) {
      report("", 0);
      // An error in another worker must not cancel this fit's loops, or a truncated fit could be
      // stored. Isolation keeps a thread that waits in those loops from starting another worker.
      tbb::task_group_context context(tbb::task_group_context::isolated);
      const auto fit = [&](int) { results[i] = FitLabel(labels[i], report).SerializeAsString(); };
      try {
        tbb::this_task_arena::isolate([&] { tbb::parallel_for(0, 1, fit, context); });
      } catch (...) {
        next_index = labels.size();
        throw;
      }
      ++finished_count;
    }
  };
  tbb::parallel_for(std::int64_t{0}, worker_count, fit_remaining_labels, tbb::simple_partitioner());
  return results;
}

v1::LabelFit EachUpload::FitLabel(const Label& label, const Progress& progress) const {
  v1::LabelFit result;
  result.set_label(label.name);
  Description description{.system = *system_, .rows = label.row_count};
  try {
    BatchReceiver receiver(backend_, *system_, header_.allow_gaps(), label.bytes);
    tracks_.Replay(label, receiver);
    if (stores_models()) {
      description = FitAndStore(MakeModelId(label), receiver, progress);
      result.set_model_id(MakeModelId(label));
    } else {
      description = Fit(std::move(receiver.observations()), options_, progress)->description();
    }
  } catch (const Error& error) {
    if (!IsLabelError(error)) throw;
    result.set_error(error.what());
  }
  description.profiles.clear();
  description.sample = {};
  wire::ToProto(description, result.mutable_description());
  return result;
}

// Takes no write lock, whose holder may be waiting for this call's fit slot. A concurrent writer
// instead causes a version conflict, after which the client repeats the call.
Description EachUpload::FitAndStore(const std::string& id, BatchReceiver& receiver,
                                    const Progress& progress) const {
  Catalog& catalog = backend_.catalog;
  const IdempotencyRecord idempotency_record = {header_.request_id(), receiver.digest()};
  const std::optional<std::int64_t> version = catalog.store().GetVersion(id);
  if (WasApplied(catalog, id, idempotency_record)) return catalog.Get(id)->model->description();
  if (version && header_.mode() != v1::FitHeader::REPLACE) {
    throw Error(ErrorCode::kAlreadyExists,
                fmt::format("the model '{}' already exists; choose another ID, or replace it", id));
  }
  const std::string file =
      PackModelFile(Fit(std::move(receiver.observations()), options_, progress)->Serialize());
  const EntryPtr entry = catalog.Publish({.info = {.id = id},
                                          .file = file,
                                          .idempotency_record = idempotency_record,
                                          .expected_version = version});
  return entry->model->description();
}

}  // namespace driftfield::server
