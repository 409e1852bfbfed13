// The calls of analysis.proto, independent of the transport.
#pragma once

#include "driftfield/v1/analysis.pb.h"
#include "server/service/backend.h"

namespace driftfield::server {

void Analyze(Backend& backend, const v1::ComputeLandscapeRequest& request,
             v1::ComputeLandscapeResponse* response, const Progress& progress);

void Analyze(Backend& backend, const v1::ComputeEntropyProductionRequest& request,
             v1::ComputeEntropyProductionResponse* response, const Progress& progress);

void Analyze(Backend& backend, const v1::TestMarkovPropertyRequest& request,
             v1::TestMarkovPropertyResponse* response, const Progress& progress);

}  // namespace driftfield::server
