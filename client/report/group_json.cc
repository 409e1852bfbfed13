#include "client/report/group_json.h"

namespace driftfield::report {

nlohmann::ordered_json FormatGroupAnalysis(const GroupAnalysis& analysis) {
  using Json = nlohmann::ordered_json;
  Json variations = Json::array(), differences = Json::array(), groups = Json::array();
  for (const GroupVariation& variation : analysis.variations) {
    variations.push_back(
        {{"coordinate", variation.coordinate},
         {"drift_between_groups", variation.drift_between_groups},
         {"drift_between_tracks", variation.drift_between_tracks},
         {"log_diffusion_between_groups", variation.log_diffusion_between_groups},
         {"log_diffusion_between_tracks", variation.log_diffusion_between_tracks}});
  }
  for (const GroupDifference& difference : analysis.differences) {
    differences.push_back({{"first", difference.first},
                           {"second", difference.second},
                           {"coordinate", difference.coordinate},
                           {"term", difference.term},
                           {"value", difference.value},
                           {"low", difference.low},
                           {"high", difference.high}});
  }
  for (Index g = 0; g < std::ssize(analysis.groups); ++g) {
    Json departures = Json::array();
    for (Index j = 0; j < std::ssize(analysis.terms); ++j) {
      departures.push_back({{"coordinate", analysis.terms[j].coordinate},
                            {"term", analysis.terms[j].term},
                            {"value", analysis.departures(g, j)},
                            {"standard_error", analysis.standard_errors(g, j)}});
    }
    const Group& group = analysis.groups[g];
    groups.push_back({{"label", group.label},
                      {"tracks", group.tracks},
                      {"steps", group.steps},
                      {"departures", std::move(departures)}});
  }
  return {{"group_test",
           {{"drift_p_value", analysis.test.drift_p_value},
            {"diffusion_p_value", analysis.test.diffusion_p_value},
            {"has_replicates", analysis.test.has_replicates}}},
          {"group_variations", std::move(variations)},
          {"group_differences", std::move(differences)},
          {"groups", std::move(groups)}};
}

}  // namespace driftfield::report
