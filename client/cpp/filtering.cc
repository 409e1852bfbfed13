// Client::Predict and Client::Smooth: each streams a table, and collects the streamed result.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "client/cpp/connection.h"
#include "proto/convert.h"

namespace driftfield {
namespace {

using Stub = v1::DriftService::Stub;

template <typename Response>
using FilterStream = grpc::ClientReaderWriter<v1::FilterRequest, Response>;

v1::FilterRequest MakeFilterHeader(const std::string& id, const TrackTable& tracks) {
  if (std::ssize(tracks.times) != tracks.values.rows()) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("the table has {} rows but {} times", tracks.values.rows(),
                            tracks.times.size()));
  }
  v1::FilterRequest request;
  request.mutable_header()->set_name(wire::FormatModelName(id));
  request.mutable_header()->mutable_track_lengths()->Assign(tracks.track_lengths.begin(),
                                                            tracks.track_lengths.end());
  for (const std::string& label : tracks.track_groups)
    request.mutable_header()->add_track_groups(label);
  return request;
}

// Stops early if the server has ended the call, whose status then holds the cause.
template <typename Response>
void WriteTable(const v1::FilterRequest& header, const TrackTable& tracks,
                FilterStream<Response>& stream) {
  if (!stream.Write(header)) return;
  const Index batch_rows = wire::ComputeRowsPerBatch(tracks.values.cols() + 1);
  v1::FilterRequest request;
  for (Index first = 0; first < tracks.values.rows(); first += batch_rows) {
    const Index count = std::min(batch_rows, tracks.values.rows() - first);
    wire::ToProto(tracks.values.middleRows(first, count),
                  request.mutable_batch()->mutable_values());
    wire::ColumnToProto(tracks.times.subspan(first, count),
                        request.mutable_batch()->mutable_times());
    if (!stream.Write(request)) return;
  }
  stream.WritesDone();
}

// Assembles one matrix of the result from its consecutive batches.
class MatrixCollector {
 public:
  explicit MatrixCollector(Index row_count) : matrix_(row_count, 0) {}

  void Add(const v1::Matrix& message) {
    const auto batch = wire::ViewMatrix(message, "the reply");
    if (filled_rows_ == 0) matrix_.resize(matrix_.rows(), batch.cols());
    RequireShape(batch.cols() == matrix_.cols() && batch.rows() <= matrix_.rows() - filled_rows_);
    matrix_.middleRows(filled_rows_, batch.rows()) = batch;
    filled_rows_ += batch.rows();
  }

  Rows Finish() && {
    RequireShape(filled_rows_ == matrix_.rows());
    return std::move(matrix_);
  }

 private:
  static void RequireShape(bool is_valid) {
    if (!is_valid) throw Error(ErrorCode::kInternal, "the server's reply has the wrong shape");
  }

  Rows matrix_;
  Index filled_rows_ = 0;
};

// Returns the matrices that `get_matrices(batch)` lists, each concatenated over the reply's
// batches.
template <typename Response, typename GetMatrices>
std::vector<Rows> CallFilter(
    const Client::Connection& connection,
    std::unique_ptr<FilterStream<Response>> (Stub::*method)(grpc::ClientContext*),
    const v1::FilterRequest& header, const TrackTable& tracks, const Progress& progress,
    GetMatrices get_matrices) {
  std::vector<MatrixCollector> collectors;
  connection.Retry([&] {
    Response response;
    collectors.assign(get_matrices(response.batch()).size(), MatrixCollector(tracks.values.rows()));
    grpc::ClientContext context;
    connection.PrepareLong(context);
    const auto stream = (connection.stub().*method)(&context);
    return RunStream(context, *stream, [&] {
      WriteTable(header, tracks, *stream);
      while (stream->Read(&response)) {
        if (ForwardProgress(response, progress)) continue;
        const auto matrices = get_matrices(response.batch());
        for (std::size_t i = 0; i < matrices.size(); ++i) collectors[i].Add(*matrices[i]);
      }
    });
  });
  std::vector<Rows> results;
  for (MatrixCollector& collector : collectors) results.push_back(std::move(collector).Finish());
  return results;
}

}  // namespace

Prediction Client::Predict(const std::string& id, const TrackTable& tracks, int lead,
                           const Progress& progress) const {
  v1::FilterRequest header = MakeFilterHeader(id, tracks);
  header.mutable_header()->set_lead(lead);
  std::vector<Rows> results =
      CallFilter(*connection_, &Stub::PredictObservations, header, tracks, progress,
                 [](const v1::PredictionBatch& batch) {
                   return std::array{&batch.mean(), &batch.sd(), &batch.log_likelihood()};
                 });
  return {std::move(results[0]), std::move(results[1]), results[2].reshaped()};
}

Smoothing Client::Smooth(const std::string& id, const TrackTable& tracks,
                         const Progress& progress) const {
  std::vector<Rows> results =
      CallFilter(*connection_, &Stub::SmoothStates, MakeFilterHeader(id, tracks), tracks, progress,
                 [](const v1::SmoothingBatch& batch) {
                   return std::array{&batch.states(), &batch.standard_errors()};
                 });
  return {std::move(results[0]), std::move(results[1])};
}

}  // namespace driftfield
