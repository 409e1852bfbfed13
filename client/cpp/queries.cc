// Queries of a model: evaluations, paths and fixed points.
#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "client/cpp/connection.h"
#include "proto/convert.h"

namespace driftfield {
namespace {

using Stub = v1::DriftService::Stub;

// Enough that the server always has work while this side copies.
constexpr std::size_t kPartsInFlight = 4;
// Restarts of a split evaluation, each caused by a change of the model's version.
constexpr int kMaxRestarts = 20;

Index ComputeRowsPerPart(Index dimension, Wanted requested_outputs) {
  // Larger systems have a declared structure, and so give far less than d x d.
  const Index square = dimension * std::min<Index>(dimension, 40);
  const Index width = dimension * (1 + requested_outputs.standard_errors) +
                      square * (requested_outputs.diffusion + requested_outputs.jacobians);
  return std::max<Index>(1, wire::kBatchBytes / sizeof(double) / std::max<Index>(1, width));
}

v1::EvaluateDriftRequest MakeRequest(const std::string& id, RowsView points,
                                     Wanted requested_outputs) {
  auto request = MakeModelRequest<v1::EvaluateDriftRequest>(id);
  wire::ToProto(points, request.mutable_points());
  request.set_standard_errors(requested_outputs.standard_errors);
  request.set_diffusion(requested_outputs.diffusion);
  request.set_jacobians(requested_outputs.jacobians);
  return request;
}

// One call in flight. Destroying it cancels the call.
class PendingEvaluation {
 public:
  PendingEvaluation(const Client::Connection& connection, const v1::EvaluateDriftRequest& request) {
    connection.PrepareShort(context_);
    reader_ = connection.stub().AsyncEvaluateDrift(&context_, request, &queue_);
    reader_->Finish(&response_, &status_, this);
  }
  ~PendingEvaluation() {
    if (!ended_) context_.TryCancel();
    Wait();
  }

  const grpc::Status& Wait() {
    void* tag = nullptr;
    bool ok = false;
    ended_ = ended_ || queue_.Next(&tag, &ok);
    return status_;
  }
  const v1::EvaluateDriftResponse& response() const { return response_; }

 private:
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncResponseReader<v1::EvaluateDriftResponse>> reader_;
  v1::EvaluateDriftResponse response_;
  grpc::Status status_;
  bool ended_ = false;
};

// Copies `part` to the rows from `first` on, of `rows` in all.
void CopyPartToResult(const v1::EvaluateDriftResponse& part, Index first, Index rows,
                      Evaluation& result) {
  if (part.inside_size() == 0 || first + part.inside_size() > rows) {
    throw Error(ErrorCode::kInternal, "the server's reply has the wrong number of rows");
  }
  const auto copy_matrix = [&](const v1::Matrix& from, Rows& to) {
    if (first == 0) to.resize(from.columns() > 0 ? rows : 0, from.columns());
    if (to.size() == 0) return;
    if (from.rows() != part.inside_size() || from.columns() != to.cols()) {
      throw Error(ErrorCode::kInternal, "the server's reply has the wrong shape");
    }
    to.middleRows(first, from.rows()) = wire::ViewMatrix(from, "the reply");
  };
  copy_matrix(part.drift(), result.drift);
  copy_matrix(part.standard_errors(), result.standard_errors);
  copy_matrix(part.diffusion(), result.diffusion);
  copy_matrix(part.jacobians(), result.jacobians);
  copy_matrix(part.diffusion_errors(), result.diffusion_errors);
  copy_matrix(part.jacobian_errors(), result.jacobian_errors);
  result.inside.resize(rows);
  std::ranges::copy(part.inside(), result.inside.begin() + first);
}

// Ends with ABORTED if the parts came from different versions of the model.
grpc::Status EvaluateInParts(const Client::Connection& connection, const std::string& id,
                             RowsView points, Wanted requested_outputs, const Progress& progress,
                             Evaluation& result) {
  const Index rows = points.rows();
  const Index max_rows = ComputeRowsPerPart(points.cols(), requested_outputs);
  std::deque<PendingEvaluation> parts;
  std::int64_t version = 0;
  for (Index sent = 0, copied = 0; copied < rows; copied += max_rows, parts.pop_front()) {
    for (; sent < rows && parts.size() < kPartsInFlight; sent += max_rows) {
      const RowsView part = points.middleRows(sent, std::min(max_rows, rows - sent));
      parts.emplace_back(connection, MakeRequest(id, part, requested_outputs));
    }
    if (const grpc::Status& status = parts.front().Wait(); !status.ok()) return status;
    const v1::EvaluateDriftResponse& response = parts.front().response();
    if (copied == 0) version = response.model_version();
    if (response.model_version() != version) {
      return {grpc::ABORTED, "the model kept changing during the evaluation; ask for fewer points"};
    }
    CopyPartToResult(response, copied, rows, result);
    if (progress)
      progress("evaluating", std::min(1.0, static_cast<double>(copied + max_rows) / rows));
  }
  return grpc::Status::OK;
}

// The server counts rows from the start of a part, whereas the caller needs the index in `points`.
void CheckFinite(RowsView points) {
  for (Index row = 0; row < points.rows(); ++row) {
    if (points.row(row).allFinite()) continue;
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("points: row {} (from 0) holds a value that is not finite", row));
  }
}

v1::SimulatePathsRequest MakeRequest(const std::string& id, const Vector& start,
                                     const SimulationOptions& options) {
  auto request = MakeModelRequest<v1::SimulatePathsRequest>(id);
  request.mutable_start()->Assign(start.begin(), start.end());
  wire::ToProto(options, request.mutable_options());
  return request;
}

SimulationSummary Simulate(const Client::Connection& connection,
                           const v1::SimulatePathsRequest& request, const Progress& progress,
                           const std::function<void(const v1::SimulatePathsResponse&)>& consume) {
  SimulationSummary summary;
  connection.Read(&Stub::SimulatePaths, request, [&](const v1::SimulatePathsResponse& response) {
    if (ForwardProgress(response, progress)) return false;
    if (response.has_summary()) {
      summary = wire::FromProto(response.summary());
    } else {
      consume(response);
    }
    return true;
  });
  return summary;
}

}  // namespace

Evaluation Client::Evaluate(const std::string& id, RowsView points, Wanted requested_outputs,
                            const Progress& progress) const {
  if (points.rows() <= ComputeRowsPerPart(points.cols(), requested_outputs)) {
    return wire::FromProto(
        connection_->Call(&Stub::EvaluateDrift, MakeRequest(id, points, requested_outputs)));
  }
  Evaluation result;
  connection_->Retry([&] {
    for (int restarts = 0;; ++restarts) {
      grpc::Status status =
          EvaluateInParts(*connection_, id, points, requested_outputs, progress, result);
      if (status.error_code() == grpc::INVALID_ARGUMENT) CheckFinite(points);
      if (status.error_code() != grpc::ABORTED) return status;
      if (restarts == kMaxRestarts) throw Error(ErrorCode::kUnavailable, status.error_message());
    }
  });
  return result;
}

std::vector<TrajectorySummary> Client::IntegrateTrajectory(const std::string& id, RowsView starts,
                                                           const TrajectoryOptions& options,
                                                           const PathSink& sink,
                                                           const Progress& progress) const {
  auto request = MakeModelRequest<v1::IntegrateTrajectoryRequest>(id);
  wire::ToProto(starts, request.mutable_starts());
  wire::ToProto(options, request.mutable_options());
  std::vector<TrajectorySummary> summaries;
  connection_->Read(&Stub::IntegrateTrajectory, request,
                    [&](const v1::IntegrateTrajectoryResponse& response) {
                      if (response.has_paths()) wire::ForEachPiece(response.paths(), sink);
                      if (response.has_summaries()) {
                        summaries = wire::FromProto(response.summaries());
                      }
                      return !ForwardProgress(response, progress);
                    });
  return summaries;
}

SimulationSummary Client::SimulatePaths(const std::string& id, const Vector& start,
                                        const SimulationOptions& options, const PathSink& sink,
                                        const Progress& progress) const {
  return Simulate(*connection_, MakeRequest(id, start, options), progress,
                  [&](const auto& response) { wire::ForEachPiece(response.paths(), sink); });
}

SimulationSummary Client::ForecastFan(const std::string& id, const Vector& start,
                                      const SimulationOptions& options,
                                      const std::vector<double>& levels, const FanSink& sink,
                                      const Progress& progress) const {
  v1::SimulatePathsRequest request = MakeRequest(id, start, options);
  request.mutable_fan()->mutable_levels()->Assign(levels.begin(), levels.end());
  return Simulate(*connection_, request, progress,
                  [&](const auto& response) { sink(wire::ViewMatrix(response.fan())); });
}

Passage Client::FirstPassage(const std::string& id, const Vector& start,
                             const SimulationOptions& options, const Region& region,
                             const Progress& progress) const {
  v1::SimulatePathsRequest request = MakeRequest(id, start, options);
  wire::ToProto(region, request.mutable_first_passage());
  Passage passage;
  passage.summary = Simulate(*connection_, request, progress, [&](const auto& response) {
    passage = wire::FromProto(response.passage());
  });
  return passage;
}

std::vector<FixedPoint> Client::FindFixedPoints(const std::string& id,
                                                const FixedPointOptions& options) const {
  auto request = MakeModelRequest<v1::FindFixedPointsRequest>(id);
  wire::ToProto(options, &request);
  return wire::FromProto(connection_->Call(&Stub::FindFixedPoints, request));
}

}  // namespace driftfield
