#include "server/service/filter_calls.h"

#include <algorithm>

#include "core/errors.h"
#include "proto/convert.h"

namespace driftfield::server {
namespace {

// The filter works on segments of bounded size, so its workspace stops growing with the rows.
constexpr double kMaxFilterWorkspaceBytes = 64 << 20;
constexpr double kFilterMatricesPerRow = 32;

std::vector<std::int64_t> GetTrackLengths(const v1::FilterRequest& first) {
  if (!first.has_header()) throw InvalidArgument("the first message must be the header");
  return {first.header().track_lengths().begin(), first.header().track_lengths().end()};
}

std::int64_t CountDeclaredRows(const std::vector<std::int64_t>& lengths, const Limits& limits) {
  std::int64_t row_count = 0;
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    if (lengths[i] < 0) {
      throw InvalidArgument("track_lengths[{}] is {}, but must not be negative", i, lengths[i]);
    }
    row_count += std::min(lengths[i], INT64_MAX - row_count);
  }
  CheckLimit(row_count, limits.max_output_rows, "rows of output", "--max-output-rows");
  return row_count;
}

// The table is in memory here and in the core, beside a result of up to 2 d + 1 columns.
std::int64_t EstimateFilterMemory(const Model& model, std::int64_t row_count) {
  const auto d = static_cast<double>(model.dimension());
  const auto columns = static_cast<double>(model.description().GetObservedSystem().column_count());
  const double column_bytes = static_cast<double>(row_count) * sizeof(double);
  const double workspace =
      std::min(column_bytes * kFilterMatricesPerRow * d * d, kMaxFilterWorkspaceBytes);
  return static_cast<std::int64_t>(
      std::min(column_bytes * (2 * (columns + 1) + 2 * d + 1) + workspace, 1e18));
}

// Calls `fill(batch, first row, row count)` for each reply that `row_count` rows need.
template <typename Response, typename Fill>
void SendInBatches(Index row_count, Index column_count, const Send<Response>& send, Fill fill) {
  const Index batch_rows = wire::ComputeRowsPerBatch(column_count);
  Response response;
  for (Index first = 0; first < row_count; first += batch_rows) {
    fill(*response.mutable_batch(), first, std::min(batch_rows, row_count - first));
    send(response);
  }
}

}  // namespace

FilterCall::FilterCall(Backend& backend, const v1::FilterRequest& first, const Progress& progress)
    : track_lengths_(GetTrackLengths(first)),
      track_groups_(first.header().track_groups().begin(), first.header().track_groups().end()),
      lead_(first.header().has_lead() ? first.header().lead() : 1),
      row_count_(CountDeclaredRows(track_lengths_, backend.admission.limits)),
      entry_(GetQueriedModel(backend, first.header().name())),
      memory_(ReserveMemory(backend.admission.download_memory,
                            EstimateFilterMemory(*entry_->model, row_count_), progress)),
      values_(row_count_, entry_->model->description().GetObservedSystem().column_count()) {
  times_.reserve(row_count_);
}

void FilterCall::Add(const v1::FilterRequest& request) {
  if (!request.has_batch()) throw InvalidArgument("after the header, a message must hold a batch");
  const auto values = wire::ViewMatrix(request.batch().values(), "values");
  const std::span<const double> times = wire::ViewColumn(request.batch().times(), "times");
  if (values.cols() != values_.cols()) {
    throw InvalidArgument(
        "values has {} columns, but the model reads {}: its observed coordinates, and then any "
        "covariates and error bars",
        values.cols(), values_.cols());
  }
  if (std::ssize(times) != values.rows()) {
    throw InvalidArgument("times has {} rows, but values has {}", times.size(), values.rows());
  }
  if (values.rows() > row_count_ - std::ssize(times_)) {
    throw InvalidArgument("track_lengths add up to {}, but more rows arrived", row_count_);
  }
  values_.middleRows(std::ssize(times_), values.rows()) = values;
  times_.insert(times_.end(), times.begin(), times.end());
}

TrackTable FilterCall::GetCompleteTable() const {
  if (std::ssize(times_) != row_count_) {
    throw InvalidArgument(
        "track_lengths add up to {}, but {} rows arrived before the stream ended, or before a "
        "message that was malformed or over the limit of {}",
        row_count_, times_.size(), FormatBytes(wire::kMaxRequestBytes));
  }
  return {values_, times_, track_lengths_, track_groups_};
}

void FilterCall::Finish(const Send<v1::PredictObservationsResponse>& send,
                        const Progress& progress) const {
  const Prediction result = Predict(*entry_->model, GetCompleteTable(), lead_, progress);
  SendInBatches(row_count_, 2 * result.mean.cols() + 1, send,
                [&](v1::PredictionBatch& batch, Index first, Index count) {
                  wire::ToProto(result.mean.middleRows(first, count), batch.mutable_mean());
                  wire::ToProto(result.sd.middleRows(first, count), batch.mutable_sd());
                  wire::ColumnToProto(std::span(result.log_likelihood.data() + first, count),
                                      batch.mutable_log_likelihood());
                });
}

void FilterCall::Finish(const Send<v1::SmoothStatesResponse>& send,
                        const Progress& progress) const {
  const Smoothing result = Smooth(*entry_->model, GetCompleteTable(), progress);
  SendInBatches(row_count_, 2 * result.states.cols(), send,
                [&](v1::SmoothingBatch& batch, Index first, Index count) {
                  wire::ToProto(result.states.middleRows(first, count), batch.mutable_states());
                  wire::ToProto(result.standard_errors.middleRows(first, count),
                                batch.mutable_standard_errors());
                });
}

}  // namespace driftfield::server
