// The client's counterparts of driftfield/analysis.h.
#include "client/cpp/connection.h"
#include "proto/convert_analysis.h"

namespace driftfield {

Landscape Client::ComputeLandscape(const std::string& id, RowsView points,
                                   const LandscapeOptions& options) const {
  auto request = MakeModelRequest<v1::ComputeLandscapeRequest>(id);
  wire::ToProto(options, &request);
  wire::ToProto(points, request.mutable_points());
  return wire::FromProto(connection_->Call(&v1::DriftService::Stub::ComputeLandscape, request));
}

EntropyProduction Client::ComputeEntropyProduction(const std::string& id,
                                                   const EntropyOptions& options) const {
  auto request = MakeModelRequest<v1::ComputeEntropyProductionRequest>(id);
  request.set_seed(options.seed);
  wire::ToProto(options.scenario, request.mutable_scenario());
  return wire::FromProto(
      connection_->Call(&v1::DriftService::Stub::ComputeEntropyProduction, request));
}

MarkovTest Client::TestMarkovProperty(const std::string& id, std::uint64_t seed) const {
  auto request = MakeModelRequest<v1::TestMarkovPropertyRequest>(id);
  request.set_seed(seed);
  return wire::FromProto(connection_->Call(&v1::DriftService::Stub::TestMarkovProperty, request));
}

}  // namespace driftfield
