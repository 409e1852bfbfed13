// Streams a fit's data to the server in messages of an even size.
#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "client/cpp/connection.h"
#include "proto/convert.h"

namespace driftfield {
namespace {

// Returns false if the server has ended the call.
using RequestWriter = std::function<bool(const v1::FitModelRequest&)>;

// Unwinds the source when the server has ended the call. The call's status holds the cause.
struct StreamEnded {};

using wire::ComputeRowsPerBatch;

class StreamFeed : public Feed {
 public:
  StreamFeed(RequestWriter write, const std::string& request_id)
      : write_(std::move(write)), request_hash_(std::hash<std::string>()(request_id)) {}

  void AddTrack(std::string_view track, RowsView states, std::span<const double> times) override {
    if (std::ssize(times) != states.rows()) {
      throw Error(ErrorCode::kInvalidArgument,
                  fmt::format("a track has {} rows but {} times", states.rows(), times.size()));
    }
    AddSegments(track, states, times, 0);
  }

  void AddTrack(std::string_view track, RowsView states, double step) override {
    AddSegments(track, states, {}, step);
  }

  void SetLabel(std::string_view label) override {
    if (!label_) Flush();  // A batch labels all of its segments, or none.
    label_ = label;
  }

  void AddSnapshots(RowsView states, double step) override {
    if (states.rows() % 4 != 0) {
      throw Error(ErrorCode::kInvalidArgument,
                  fmt::format("snapshots take four rows each, but there are {}", states.rows()));
    }
    const Index max_rows = 4 * ComputeRowsPerBatch(4 * states.cols());
    for (Index first = 0; first < states.rows(); first += max_rows) {
      const RowsView part = states.middleRows(first, std::min(max_rows, states.rows() - first));
      ReserveInBatch(part, request_.snapshots().states().columns() == states.cols() &&
                               request_.snapshots().step() == step);
      request_.mutable_snapshots()->set_step(step);
      wire::AppendRows(part, request_.mutable_snapshots()->mutable_states());
    }
  }

  void AddUnitSnapshots(int unit, RowsView inputs, RowsView values, double step) override {
    if (values.rows() != inputs.rows() || values.cols() != 4) {
      throw Error(ErrorCode::kInvalidArgument,
                  fmt::format("values is {} x 4 for these inputs, not {} x {}", inputs.rows(),
                              values.rows(), values.cols()));
    }
    const Index max_rows = ComputeRowsPerBatch(inputs.cols() + 4);
    for (Index first = 0; first < inputs.rows(); first += max_rows) {
      const Index count = std::min(max_rows, inputs.rows() - first);
      const v1::UnitSnapshotBatch& pending = request_.unit_snapshots();
      ReserveInBatch(inputs.middleRows(first, count),
                     pending.unit() == unit && pending.inputs().columns() == inputs.cols() &&
                         pending.step() == step,
                     4 * sizeof(double) * count);
      v1::UnitSnapshotBatch* batch = request_.mutable_unit_snapshots();
      batch->set_unit(unit);
      batch->set_step(step);
      wire::AppendRows(inputs.middleRows(first, count), batch->mutable_inputs());
      wire::AppendRows(values.middleRows(first, count), batch->mutable_values());
    }
  }

  void Close() {
    Flush();
    request_.mutable_closing()->set_rows(rows_);
    Flush();
  }

 private:
  // Empty `times` mean that `step` applies.
  void AddSegments(std::string_view track, RowsView states, std::span<const double> times,
                   double step) {
    const bool timed = !times.empty();
    const Index max_rows = ComputeRowsPerBatch(states.cols() + timed);
    std::string id(track);
    // Segments are joined by track ID. This ID is stable across retries, and unique to the request.
    if (id.empty() && states.rows() > max_rows) id = fmt::format("{:x}-{}", request_hash_, rows_);
    for (Index first = 0; first < states.rows(); first += max_rows) {
      const RowsView part = states.middleRows(first, std::min(max_rows, states.rows() - first));
      const v1::TrackBatch& pending = request_.tracks();
      ReserveInBatch(
          part,
          pending.states().columns() == states.cols() && pending.has_times() == timed &&
              pending.step() == step,
          id.size() + (label_ ? label_->size() : 0) + timed * sizeof(double) * part.rows());
      v1::TrackBatch* batch = request_.mutable_tracks();
      if (!batch->has_states()) batch->mutable_states()->mutable_values()->Swap(&reusable_buffer_);
      wire::AppendRows(part, batch->mutable_states());
      batch->add_lengths(part.rows());
      batch->add_track_ids(id);
      if (label_) batch->add_labels(*label_);
      if (timed) {
        wire::AppendColumn(times.subspan(first, part.rows()), batch->mutable_times());
      } else {
        batch->set_step(step);
      }
    }
  }

  // Accounts for `rows`, after flushing the pending batch if they do not fit in it.
  void ReserveInBatch(const RowsView& rows, bool same_kind, std::size_t other_bytes = 0) {
    if (rows.cols() == 0) throw Error(ErrorCode::kInvalidArgument, "the data have no columns");
    const std::size_t bytes = sizeof(double) * rows.size() + other_bytes;
    if (!same_kind || bytes_ + bytes > wire::kBatchBytes) Flush();
    bytes_ += bytes;
    rows_ += rows.rows();
  }

  void Flush() {
    if (request_.part_case() == v1::FitModelRequest::PART_NOT_SET) return;
    if (!write_(request_)) throw StreamEnded{};
    if (request_.has_tracks())
      request_.mutable_tracks()->mutable_states()->mutable_values()->Swap(&reusable_buffer_);
    reusable_buffer_.Clear();
    request_.Clear();
    bytes_ = 0;
  }

  const RequestWriter write_;
  const std::size_t request_hash_;
  std::optional<std::string> label_;
  v1::FitModelRequest request_;  // The pending batch.
  std::size_t bytes_ = 0;        // In `request_`.
  std::int64_t rows_ = 0;        // In the whole stream.
  // The previous batch's buffer. Freeing it would unmap it, and the page faults of a new one take
  // longer than sending the rows.
  google::protobuf::RepeatedField<double> reusable_buffer_;
};

v1::FitModelRequest MakeHeader(const std::string& id, const FitSettings& settings) {
  v1::FitModelRequest request;
  v1::FitHeader* header = request.mutable_header();
  header->set_model_id(id);
  header->set_mode(settings.mode == FitMode::kCreate    ? v1::FitHeader::CREATE
                   : settings.mode == FitMode::kReplace ? v1::FitHeader::REPLACE
                                                        : v1::FitHeader::APPEND);
  header->set_allow_missing(settings.mode == FitMode::kAppendOrCreate);
  header->set_allow_gaps(settings.allow_gaps);
  header->set_request_id(settings.request_id.empty() ? GenerateRequestId() : settings.request_id);
  wire::ToProto(settings.system, header->mutable_system());
  wire::ToProto(settings.options, header->mutable_options());
  if (settings.options.method == FitOptions().method) header->mutable_options()->clear_method();
  return request;
}

// Runs FitModel or FitEach. Returns the replies that are not reports of progress.
template <typename Response>
std::vector<Response> RunFitCall(
    const Client::Connection& connection,
    std::unique_ptr<grpc::ClientReaderWriter<v1::FitModelRequest, Response>> (
        v1::DriftService::Stub::*method)(grpc::ClientContext*),
    const std::string& id, const FitSource& source, const FitSettings& settings,
    const Progress& progress) {
  const v1::FitModelRequest header = MakeHeader(id, settings);
  bool source_called = false;
  const auto send = [&](auto& stream) {
    if (!stream.Write(header)) return;
    source_called = true;
    try {
      StreamFeed feed([&](const v1::FitModelRequest& request) { return stream.Write(request); },
                      header.header().request_id());
      source(feed);
      feed.Close();
      stream.WritesDone();
    } catch (const StreamEnded&) {
      return;
    }
  };
  std::vector<Response> replies;
  connection.Retry(
      [&] {
        grpc::ClientContext context;
        connection.PrepareLong(context);
        const auto stream = (connection.stub().*method)(&context);
        return RunStream(context, *stream, [&] {
          replies.clear();
          send(*stream);
          for (Response response; stream->Read(&response);) {
            if (!ForwardProgress(response, progress)) replies.push_back(response);
          }
        });
      },
      [&] { return settings.repeatable || !source_called; });
  return replies;
}

}  // namespace

ModelInfo Client::Fit(const std::string& id, const FitSource& source, const FitSettings& settings,
                      const Progress& progress) const {
  const auto replies =
      RunFitCall(*connection_, &v1::DriftService::Stub::FitModel, id, source, settings, progress);
  if (replies.empty()) throw Error(ErrorCode::kInternal, "the server sent no model");
  return ToModelInfo(replies.back().model());
}

std::vector<LabelFit> Client::FitEach(const std::string& id_prefix, const FitSource& source,
                                      const FitSettings& settings, const Progress& progress) const {
  std::vector<LabelFit> fits;
  for (const v1::FitEachResponse& reply : RunFitCall(*connection_, &v1::DriftService::Stub::FitEach,
                                                     id_prefix, source, settings, progress)) {
    for (const v1::LabelFit& fit : reply.fits().fits()) {
      fits.push_back(
          {fit.label(), fit.error(), fit.model_id(), wire::FromProto(fit.description())});
    }
  }
  return fits;
}

ModelInfo Client::Fit(const std::string& id, RowsView states, double step, FitSettings settings,
                      const Progress& progress) const {
  settings.repeatable = true;
  return Fit(
      id, [&](Feed& feed) { feed.AddTrack("", states, step); }, settings, progress);
}

}  // namespace driftfield
