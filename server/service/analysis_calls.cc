#include "server/service/analysis_calls.h"

#include <algorithm>

#include "proto/convert.h"
#include "proto/convert_analysis.h"
#include "server/service/queries.h"

namespace driftfield::server {
namespace {

// The grids, simulated paths and reply of one call. Their sizes are bounded for any model.
Lease ReserveAnalysisMemory(Backend& backend, const Progress& progress) {
  constexpr std::int64_t kAnalysisBytes = 256 << 20;
  Budget& budget = backend.admission.download_memory;
  return ReserveMemory(budget, std::min(kAnalysisBytes, budget.capacity()), progress);
}

}  // namespace

void Analyze(Backend& backend, const v1::ComputeLandscapeRequest& request,
             v1::ComputeLandscapeResponse* response, const Progress& progress) {
  const auto points = wire::ViewMatrix(request.points(), "points");
  CheckLimit(points.rows(), backend.admission.limits.max_points, "points in a request",
             "--max-points");
  const EntryPtr entry = GetQueriedModel(backend, request.name());
  const Lease memory = ReserveAnalysisMemory(backend, progress);
  wire::ToProto(ComputeLandscape(*entry->model, points, wire::FromProto(request), progress),
                response);
}

void Analyze(Backend& backend, const v1::ComputeEntropyProductionRequest& request,
             v1::ComputeEntropyProductionResponse* response, const Progress& progress) {
  const EntryPtr entry = GetQueriedModel(backend, request.name());
  const Lease memory = ReserveAnalysisMemory(backend, progress);
  const EntropyOptions options{request.seed(), wire::FromProto(request.scenario())};
  wire::ToProto(ComputeEntropyProduction(*entry->model, options, progress), response);
}

void Analyze(Backend& backend, const v1::TestMarkovPropertyRequest& request,
             v1::TestMarkovPropertyResponse* response, const Progress& progress) {
  const EntryPtr entry = GetQueriedModel(backend, request.name());
  const Lease memory = ReserveAnalysisMemory(backend, progress);
  wire::ToProto(TestMarkovProperty(*entry->model, request.seed(), progress), response);
}

}  // namespace driftfield::server
