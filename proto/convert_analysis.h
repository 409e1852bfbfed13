// Converts between the messages of analysis.proto and the types of driftfield/analysis.h.
#pragma once

#include "driftfield/analysis.h"
#include "driftfield/v1/analysis.pb.h"

namespace driftfield::wire {

void ToProto(const IntervalEstimate& estimate, v1::IntervalEstimate* out);
IntervalEstimate FromProto(const v1::IntervalEstimate& estimate);

// A server of release 0.1.0 leaves it unspecified, and includes no error of the fit.
FitError FromProto(v1::FitError fit_error);

void ToProto(const LandscapeOptions& options, v1::ComputeLandscapeRequest* out);
LandscapeOptions FromProto(const v1::ComputeLandscapeRequest& request);

void ToProto(const Landscape& landscape, v1::ComputeLandscapeResponse* out);
Landscape FromProto(const v1::ComputeLandscapeResponse& response);

void ToProto(const EntropyProduction& production, v1::ComputeEntropyProductionResponse* out);
EntropyProduction FromProto(const v1::ComputeEntropyProductionResponse& response);

void ToProto(const MarkovTest& test, v1::TestMarkovPropertyResponse* out);
MarkovTest FromProto(const v1::TestMarkovPropertyResponse& response);

}  // namespace driftfield::wire
