// Converts the analysis of a model's groups.
#pragma once

#include "driftfield/groups.h"
#include "driftfield/v1/groups.pb.h"

namespace driftfield::wire {

void ToProto(const GroupAnalysis& analysis, v1::GroupAnalysis* out);
GroupAnalysis FromProto(const v1::GroupAnalysis& analysis);

}  // namespace driftfield::wire
