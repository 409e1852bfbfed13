// Converts between the API's messages and the core's types, for the server and the C++ client.
// Whatever reads a message throws Error if its shapes do not agree. Views point into the message.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "driftfield/description.h"
#include "driftfield/dynamics.h"
#include "driftfield/model.h"
#include "driftfield/options.h"
#include "driftfield/v1/service.pb.h"

namespace driftfield::wire {

// The size of message to aim for, and the largest that each side accepts.
constexpr std::size_t kBatchBytes = 1 << 20;
constexpr int kMaxRequestBytes = 16 << 20;
constexpr int kMaxReplyBytes = 128 << 20;

constexpr Index ComputeRowsPerBatch(Index column_count) {
  return std::max<Index>(1, kBatchBytes / sizeof(double) / std::max<Index>(1, column_count));
}

// "models/ID", and back. `ModelId` also takes a bare ID, and checks nothing.
std::string FormatModelName(std::string_view id);
std::string_view ParseModelId(std::string_view name);

// `field` names the matrix in an error's message.
Eigen::Map<const Rows> ViewMatrix(const v1::Matrix& matrix, std::string_view field);
std::span<const double> ViewColumn(const v1::Matrix& matrix, std::string_view field);

void ToProto(RowsView rows, v1::Matrix* out);
void ColumnToProto(std::span<const double> column, v1::Matrix* out);

// Adds rows below those that `out` has.
void AppendRows(RowsView rows, v1::Matrix* out);
void AppendColumn(std::span<const double> column, v1::Matrix* out);

v1::Method ToProto(Method method);
Method FromProto(v1::Method method);

void ToProto(const System& system, v1::System* out);
System FromProto(const v1::System& system);

// Always states the method. To leave it to the model in an append, clear it afterwards.
void ToProto(const FitOptions& options, v1::FitOptions* out);
FitOptions FromProto(const v1::FitOptions& options);

void ToProto(const Description& description, v1::Description* out);
Description FromProto(const v1::Description& description);

void ToProto(const Evaluation& evaluation, v1::EvaluateDriftResponse* out);
Evaluation FromProto(const v1::EvaluateDriftResponse& response);

void AppendPiece(const PathPiece& piece, v1::PathBatch* out);
void ForEachPiece(const v1::PathBatch& batch, const PathSink& sink);

void ToProto(const FanPiece& piece, v1::FanBatch* out);
FanPiece ViewMatrix(const v1::FanBatch& batch);

void ToProto(const Scenario& scenario, v1::Scenario* out);
Scenario FromProto(const v1::Scenario& scenario);

void ToProto(const TrajectoryOptions& options, v1::TrajectoryOptions* out);
TrajectoryOptions FromProto(const v1::TrajectoryOptions& options);

void ToProto(const std::vector<TrajectorySummary>& summaries, v1::TrajectorySummaries* out);
std::vector<TrajectorySummary> FromProto(const v1::TrajectorySummaries& summaries);

void ToProto(const SimulationOptions& options, v1::SimulationOptions* out);
SimulationOptions FromProto(const v1::SimulationOptions& options);

void ToProto(const SimulationSummary& summary, v1::SimulationSummary* out);
SimulationSummary FromProto(const v1::SimulationSummary& summary);

void ToProto(const Region& region, v1::Region* out);
Region FromProto(const v1::Region& region);

// Without `summary`, which travels in a message of its own.
void ToProto(const Passage& passage, v1::Passage* out);
Passage FromProto(const v1::Passage& passage);

void ToProto(const FixedPointOptions& options, v1::FindFixedPointsRequest* out);
FixedPointOptions FromProto(const v1::FindFixedPointsRequest& request);

void ToProto(const std::vector<FixedPoint>& points, v1::FindFixedPointsResponse* out);
std::vector<FixedPoint> FromProto(const v1::FindFixedPointsResponse& response);

Vector ToVector(const google::protobuf::RepeatedField<double>& values);

}  // namespace driftfield::wire
