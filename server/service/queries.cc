#include "server/service/queries.h"

#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>

#include "core/errors.h"
#include "driftfield/dynamics.h"
#include "driftfield/uncertainty.h"
#include "proto/convert.h"

namespace driftfield::server {
namespace {

constexpr std::int64_t kValueBytes = sizeof(double);
constexpr std::int64_t kUnreservedBytes = 512 << 10;
constexpr int kDefaultPageSize = 100;
constexpr int kMaxPageSize = 1000;
constexpr std::string_view kDrawIdInfix = "/draws/";

// A reply is in memory as the core's result, as a message and as bytes.
constexpr std::int64_t kCopiesOfReply = 3;

// The rows that the core buffers to emit paths in order.
constexpr std::int64_t kPathBufferBytes = 144 << 20;

void InfoToProto(const ModelInfo& info, v1::Model* out) {
  using google::protobuf::util::TimeUtil;
  out->set_name(wire::FormatModelName(info.id));
  out->set_version(info.version);
  *out->mutable_create_time() = TimeUtil::MicrosecondsToTimestamp(info.create_time);
  *out->mutable_update_time() = TimeUtil::MicrosecondsToTimestamp(info.update_time);
  out->set_size_bytes(info.size_bytes);
  out->set_dimension(info.dimension);
  out->set_rows(info.rows);
  out->set_method(wire::ToProto(info.method));
}

// Saturates at INT64_MAX, so that an overflowing request fails the limit check.
std::int64_t MultiplySaturating(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

std::int64_t ComputeReplyBytesPerPoint(const System& system, const Wanted& requested_outputs) {
  const Index dimension = system.dimension();
  const bool dense = system.structure.empty();
  Index values = dimension * (requested_outputs.standard_errors ? 2 : 1);
  if (requested_outputs.diffusion) values += dense ? dimension * dimension : dimension;
  if (requested_outputs.diffusion && requested_outputs.standard_errors) values += dimension;
  if (requested_outputs.jacobians) {
    Index entry_count = dense ? dimension * dimension : 0;
    for (const std::vector<int>& inputs : system.structure.inputs)
      entry_count += std::ssize(inputs);
    values += entry_count * (requested_outputs.standard_errors ? 2 : 1);
  }
  return values * kValueBytes + 1;
}

// Checks the size of an output of `paths` paths, and returns the memory that making it may take.
std::int64_t EstimateOutputMemory(const Admission& admission, std::int64_t paths,
                                  std::int64_t times, Index dimension) {
  const std::int64_t rows = MultiplySaturating(paths, times);
  CheckLimit(rows, admission.limits.max_output_rows, "rows of output", "--max-output-rows");
  const std::int64_t bytes =
      MultiplySaturating(MultiplySaturating(rows, dimension + 2), kCopiesOfReply * kValueBytes);
  return std::min({bytes, kPathBufferBytes, admission.download_memory.capacity() / 2});
}

// A group's label may contain the infix too, so after one only a final number is a draw's.
std::size_t FindDrawInfix(std::string_view id) {
  const std::size_t first = id.find(kDrawIdInfix);
  if (first == id.npos || first < id.find(kGroupIdInfix)) return first;
  const std::size_t last = id.rfind(kDrawIdInfix);
  return id.find_first_not_of("0123456789", last + kDrawIdInfix.size()) == id.npos ? last : id.npos;
}

// Merges short segments into messages, flushed by size or after kMaxFlushDelay.
template <typename Response>
class PathSender {
 public:
  explicit PathSender(const Send<Response>& send, bool times_once = false)
      : send_(send), times_once_(times_once) {}

  PathSink sink() {
    return [this](PathPiece piece) {
      if (times_once_ && piece.path > 0) piece.times = {};
      wire::AppendPiece(piece, response_.mutable_paths());
      const v1::PathBatch& batch = response_.paths();
      const std::size_t values = batch.states().values_size() + batch.times().values_size();
      if (2 * values * sizeof(double) >= wire::kBatchBytes || Clock::now() >= flush_deadline_)
        Flush();
    };
  }

  void Flush() {
    if (response_.paths().lengths().empty()) return;
    send_(response_);
    response_.mutable_paths()->Clear();
    flush_deadline_ = Clock::now() + kMaxFlushDelay;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kMaxFlushDelay{200};

  const Send<Response>& send_;
  const bool times_once_;
  Response response_;
  Clock::time_point flush_deadline_ = Clock::now() + kMaxFlushDelay;
};

}  // namespace

Lease ReserveMemory(Budget& budget, std::int64_t bytes, const Progress& progress) {
  if (bytes <= kUnreservedBytes) return Lease(budget);
  return {budget, bytes, [&] { progress("waiting for memory", 0); }};
}

std::string ParseModelName(const std::string& name) {
  const std::string_view id = wire::ParseModelId(name);
  const std::size_t end = std::min(id.find(kDrawIdInfix), id.find(kGroupIdInfix));
  if (end != std::string_view::npos) {
    throw InvalidArgument(
        "name: '{:.100}' is {}, which is not stored and can only be queried; the stored model is "
        "'{:.100}'",
        id, FindDrawInfix(id) != id.npos ? "a posterior draw" : "the law of one group",
        id.substr(0, end));
  }
  return ValidateId(id, "name");
}

EntryPtr GetQueriedModel(Backend& backend, const std::string& name) {
  const std::string_view id = wire::ParseModelId(name);
  const std::size_t separator = FindDrawInfix(id);
  ValidateId(id.substr(0, std::min(separator, id.find(kGroupIdInfix))), "name");
  if (separator == std::string_view::npos) return backend.catalog.Get(std::string(id));
  // ID/draws/N/groups/LABEL is ID/groups/LABEL/draws/N.
  const std::string_view suffix = id.substr(separator + kDrawIdInfix.size());
  const std::string_view number = suffix.substr(0, suffix.find(kGroupIdInfix));
  const EntryPtr entry = backend.catalog.Get(
      std::string(id.substr(0, separator)).append(suffix.substr(number.size())));
  std::uint64_t index = 0;
  const auto [end, error] = std::from_chars(number.begin(), number.end(), index);
  if (error != std::errc() || end != number.end())
    throw InvalidArgument("name: the number of a draw is '{:.40}', expected 0, 1, 2...", number);
  CatalogEntry draw{entry->info, DrawModel(*entry->model, index)};
  draw.info.id = fmt::format("{}{}{}", entry->info.id, kDrawIdInfix, index);
  return std::make_shared<const CatalogEntry>(std::move(draw));
}

void ToProto(const CatalogEntry& entry, v1::Model* out) {
  InfoToProto(entry.info, out);
  wire::ToProto(entry.model->description(), out->mutable_description());
}

void RemoveRawValues(v1::Description* description) {
  description->mutable_sample()->clear_rows();
  description->mutable_sample()->clear_values();
  for (v1::Profile& profile : *description->mutable_profiles()) {
    // Rounding outward, to a power of two of at most 1/8 of a bin, barely moves the histogram.
    const double bin_width = (profile.highest() - profile.lowest()) / profile.histogram_size();
    const double quantum = std::exp2(std::floor(std::log2(bin_width / 8)));
    if (!std::isnormal(quantum)) continue;
    profile.set_lowest(quantum * std::floor(profile.lowest() / quantum));
    profile.set_highest(quantum * std::ceil(profile.highest() / quantum));
  }
  // Inward, since a scan beyond the range is refused. An arc is already rounded.
  for (int k = 0; k < description->covariate_ranges_size(); ++k) {
    if (description->system().covariates(k).period() > 0) continue;
    v1::CovariateRange* range = description->mutable_covariate_ranges(k);
    const auto [lowest, highest] = CovariateRange{range->lowest(), range->highest()}.RoundInward();
    range->set_lowest(lowest);
    range->set_highest(highest);
  }
}

void ListModels(Backend& backend, const v1::ListModelsRequest& request,
                v1::ListModelsResponse* response) {
  if (request.page_size() < 0) {
    throw InvalidArgument("page_size is {}, but must not be negative", request.page_size());
  }
  const int size =
      request.page_size() == 0 ? kDefaultPageSize : std::min(request.page_size(), kMaxPageSize);
  // A token is the name of the page's last model, so pagination is stable under insertions and
  // deletions.
  const std::string& token = request.page_token();
  const std::string after(wire::ParseModelId(token));
  if (!token.empty() && after == token) {
    throw InvalidArgument("page_token is not a next_page_token that ListModels gave");
  }
  const std::vector<ModelInfo> models = backend.catalog.store().List(after, size + 1);
  for (int i = 0; i < std::min<Index>(size, std::ssize(models)); ++i) {
    InfoToProto(models[i], response->add_models());
  }
  if (std::ssize(models) > size) response->set_next_page_token(response->models(size - 1).name());
}

void ExportModel(Backend& backend, const v1::ExportModelRequest& request,
                 const Send<v1::ExportModelResponse>& send, const Progress& progress) {
  const std::string id = ParseModelName(request.name());
  Budget& budget = backend.admission.download_memory;
  const std::int64_t size = backend.catalog.Get(id)->info.size_bytes;
  const Lease memory = ReserveMemory(budget, std::min(size, budget.capacity()), progress);
  const std::string file = backend.catalog.Export(id);
  v1::ExportModelResponse response;
  for (std::size_t first = 0; first < file.size(); first += wire::kBatchBytes) {
    response.mutable_chunk()->assign(file, first, wire::kBatchBytes);
    send(response);
  }
}

void EvaluateDrift(Backend& backend, const v1::EvaluateDriftRequest& request,
                   v1::EvaluateDriftResponse* response, const Progress& progress) {
  const auto points = wire::ViewMatrix(request.points(), "points");
  CheckLimit(points.rows(), backend.admission.limits.max_points, "points in a request",
             "--max-points");
  const EntryPtr entry = GetQueriedModel(backend, request.name());
  const Wanted requested_outputs = {.standard_errors = request.standard_errors(),
                                    .diffusion = request.diffusion(),
                                    .jacobians = request.jacobians()};

  // The core rejects points of the wrong dimension, so they need no memory.
  const std::int64_t bytes =
      points.cols() == entry->model->description().system.point_size()
          ? points.rows() *
                ComputeReplyBytesPerPoint(entry->model->description().system, requested_outputs)
          : 0;
  if (bytes > wire::kMaxReplyBytes - 1024) {
    throw LimitExceeded("the reply would take {}, and the limit is {}; send fewer points a call",
                        FormatBytes(bytes), FormatBytes(wire::kMaxReplyBytes));
  }
  const Lease memory =
      ReserveMemory(backend.admission.evaluation_memory, kCopiesOfReply * bytes, progress);
  wire::ToProto(entry->model->Evaluate(points, requested_outputs, progress), response);
  response->set_model_version(entry->info.version);
}

void IntegrateTrajectory(Backend& backend, const v1::IntegrateTrajectoryRequest& request,
                         const Send<v1::IntegrateTrajectoryResponse>& send,
                         const Progress& progress) {
  Admission& admission = backend.admission;
  const auto starts = wire::ViewMatrix(request.starts(), "starts");
  CheckLimit(starts.rows(), admission.limits.max_points, "starts in a request", "--max-points");
  const EntryPtr entry = GetQueriedModel(backend, request.name());
  const Model& model = *entry->model;

  TrajectoryOptions options = wire::FromProto(request.options());
  const std::int64_t states = std::max<Index>(1, starts.rows()) * model.dimension();
  options.max_steps =
      std::min(options.max_steps, std::max<std::int64_t>(1, admission.limits.max_steps / states));
  const std::int64_t times = options.times.empty()
                                 ? CountOutputTimes(options.duration, options.step)
                                 : std::ssize(options.times);
  const Lease memory =
      ReserveMemory(admission.download_memory,
                    EstimateOutputMemory(admission, starts.rows(), times, model.dimension()) +
                        starts.rows() * kCopiesOfReply * std::int64_t{sizeof(TrajectorySummary)},
                    progress);

  PathSender sender(send);
  const auto summaries =
      driftfield::IntegrateTrajectory(model, starts, options, sender.sink(), progress);
  sender.Flush();
  v1::IntegrateTrajectoryResponse last;
  wire::ToProto(summaries, last.mutable_summaries());
  send(last);
}

void SimulatePaths(Backend& backend, const v1::SimulatePathsRequest& request,
                   const Send<v1::SimulatePathsResponse>& send, const Progress& progress) {
  Admission& admission = backend.admission;
  SimulationOptions options = wire::FromProto(request.options());
  CheckLimit(options.paths, admission.limits.max_points, "paths in a request", "--max-points");
  options.max_steps = request.options().has_max_steps()
                          ? std::min(options.max_steps, admission.limits.max_steps)
                          : admission.limits.max_steps;
  const EntryPtr entry = GetQueriedModel(backend, request.name());
  const Model& model = *entry->model;
  const Vector start = wire::ToVector(request.start());
  const std::int64_t paths = std::max<Index>(0, options.paths);  // The core rejects fewer than 1.
  const auto reserve = [&](std::int64_t bytes) {
    return ReserveMemory(admission.download_memory, bytes, progress);
  };

  v1::SimulatePathsResponse response;
  SimulationSummary summary;
  if (request.has_first_passage()) {
    const Lease memory = reserve(paths * kValueBytes * (kCopiesOfReply + 1));
    const Passage passage =
        FirstPassage(model, start, options, wire::FromProto(request.first_passage()), progress);
    wire::ToProto(passage, response.mutable_passage());
    send(response);
    summary = passage.summary;
  } else if (request.has_fan()) {
    const std::vector<double> levels(request.fan().levels().begin(), request.fan().levels().end());
    const std::int64_t times = CountOutputTimes(options.duration, options.step);
    // All the paths advance together.
    const Lease memory =
        reserve(EstimateOutputMemory(admission, 1, times,
                                     (paths + std::ssize(levels)) * model.dimension()) +
                2 * paths * model.dimension() * kValueBytes);
    const auto sink = [&](const FanPiece& piece) {
      wire::ToProto(piece, response.mutable_fan());
      send(response);
    };
    summary = ForecastFan(model, start, options, levels, sink, progress);
  } else {
    const std::int64_t times = CountOutputTimes(options.duration, options.step);
    const Lease memory = reserve(EstimateOutputMemory(admission, paths, times, model.dimension()));
    PathSender sender(send, request.times_once());
    summary = driftfield::SimulatePaths(model, start, options, sender.sink(), progress);
    sender.Flush();
  }
  wire::ToProto(summary, response.mutable_summary());
  send(response);
}

}  // namespace driftfield::server
