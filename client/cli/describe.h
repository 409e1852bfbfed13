// Formats a model's description, and the summary of the rows read, as text or JSON.
#pragma once

#include <string>
#include <vector>

#include "client/tables/tracks.h"
#include "driftfield/client.h"

namespace driftfield::cli {

// `read_summary` may be null.
std::string DescribeAsText(const ModelInfo& model, const tables::ReadSummary* read_summary);
std::string DescribeAsJson(const ModelInfo& model, const tables::ReadSummary* read_summary);
std::string FormatModelListAsJson(const std::vector<ModelInfo>& models);

// Empty for a model without groups.
std::string DescribeGroups(const ModelInfo& model);

// One sentence: the counts of rows read, used and excluded, with the reasons.
std::string DescribeReadSummary(const tables::ReadSummary& read_summary);

std::string GetMethodName(Method method);
const char* GetVerdictKindName(VerdictKind kind);

// RFC 3339, in UTC.
std::string FormatTimestamp(std::chrono::system_clock::time_point time);

}  // namespace driftfield::cli
