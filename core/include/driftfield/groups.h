// What a fit with System::group found about the groups, in the user's units.
//
// A track's drift is the shared law, plus its group's departure, plus a departure of its own. So is
// its log D. A group's law is that of its typical track.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "driftfield/types.h"

namespace driftfield {

// Each p-value tests that all groups have one law, in all coordinates.
struct GroupTest {
  double drift_p_value = 1;
  double diffusion_p_value = 1;
  // Whether some group has several tracks. If not, the variation between tracks is unknown, and it
  // counts as a difference between groups.
  bool has_replicates = false;
};

struct Group {
  std::string label;
  std::int64_t tracks = 0;  // The parts of a track that gaps separate count as one.
  std::int64_t steps = 0;   // Those that were used.
};

// A way in which groups may differ.
struct GroupTerm {
  std::string coordinate;
  // A term of its drift, such as "1" or "x^3"; kMeanDriftTerm; or kLogDiffusionTerm.
  std::string term;
};

constexpr std::string_view kMeanDriftTerm = "mean drift";  // Averaged over all groups' states.
constexpr std::string_view kLogDiffusionTerm = "log D";

// The second group's coefficient minus the first's, not shrunk, with its 95% confidence interval.
struct GroupDifference {
  std::string first;
  std::string second;
  std::string coordinate;
  std::string term;
  double value = 0;
  double low = 0;
  double high = 0;
};

// The standard deviations of one coordinate's departures. Those of the drift are RMS over states.
struct GroupVariation {
  std::string coordinate;
  double drift_between_groups = 0;
  double drift_between_tracks = 0;  // Of one group.
  double log_diffusion_between_groups = 0;
  double log_diffusion_between_tracks = 0;
};

constexpr Index kMaxComparedGroups = 12;

struct GroupAnalysis {
  GroupTest test;
  std::vector<Group> groups;  // In order of first appearance.
  std::vector<GroupTerm> terms;
  // groups x terms: each group's departure from the shared law, shrunk by the evidence.
  Rows departures;
  Rows standard_errors;
  std::vector<GroupDifference> differences;  // Of each pair, for up to kMaxComparedGroups groups.
  std::vector<GroupVariation> variations;    // One for each coordinate.
};

// The ID under which a server's queries find one group's model.
constexpr std::string_view kGroupIdInfix = "/groups/";
inline std::string MakeGroupId(std::string_view model_id, std::string_view label) {
  return std::string(model_id).append(kGroupIdInfix).append(label);
}

class Model;

// A model with groups evaluates the shared law. This returns the law of one group, as a model for
// queries only: it cannot be serialized or appended to. Throws Error if there is no such group.
std::shared_ptr<const Model> SelectGroup(const Model& model, std::string_view label);

}  // namespace driftfield
