// The read-only calls, independent of the transport: each checks its request against the
// limits, and passes it to the core.
#pragma once

#include <functional>

#include "driftfield/v1/service.pb.h"
#include "server/service/backend.h"

namespace driftfield::server {

// Sends one message of a streamed reply. Throws if the client has disconnected.
template <typename Response>
using Send = std::function<void(const Response&)>;

// Waits for `bytes`. Small calls reserve nothing, so that they never queue behind large ones.
Lease ReserveMemory(Budget& budget, std::int64_t bytes, const Progress& progress);

// Returns the validated ID in a request's `name`.
std::string ParseModelName(const std::string& name);

// The stored model of that name or, for `ID/draws/N` and `ID/groups/LABEL`, a draw from its
// posterior and one group's law.
EntryPtr GetQueriedModel(Backend& backend, const std::string& name);

void ToProto(const CatalogEntry& entry, v1::Model* out);

// Removes what reproduces values of the input: the sample, and each profile's exact extremes.
void RemoveRawValues(v1::Description* description);

void ListModels(Backend& backend, const v1::ListModelsRequest& request,
                v1::ListModelsResponse* response);

void ExportModel(Backend& backend, const v1::ExportModelRequest& request,
                 const Send<v1::ExportModelResponse>& send, const Progress& progress);

void EvaluateDrift(Backend& backend, const v1::EvaluateDriftRequest& request,
                   v1::EvaluateDriftResponse* response, const Progress& progress);

void IntegrateTrajectory(Backend& backend, const v1::IntegrateTrajectoryRequest& request,
                         const Send<v1::IntegrateTrajectoryResponse>& send,
                         const Progress& progress);

void SimulatePaths(Backend& backend, const v1::SimulatePathsRequest& request,
                   const Send<v1::SimulatePathsResponse>& send, const Progress& progress);

}  // namespace driftfield::server
