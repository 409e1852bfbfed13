// The text that describes a model's groups.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "client/cli/describe.h"
#include "client/cli/text_layout.h"
#include "client/tables/text.h"

namespace driftfield::cli {
namespace {

// With more differences than this, only those whose interval excludes 0 are listed.
constexpr std::size_t kMaxListedDifferences = 24;

std::string FormatPValue(double value) {
  return value < 1e-12 ? "p < 1e-12" : fmt::format("p = {:.2g}", value);
}

std::string DescribeDifferences(std::vector<GroupDifference> differences) {
  const bool is_filtered = differences.size() > kMaxListedDifferences;
  std::erase_if(differences, [&](const GroupDifference& difference) {
    return is_filtered && difference.low <= 0 && difference.high >= 0;
  });
  if (differences.empty()) return "";
  std::ranges::stable_sort(differences, {}, [](const GroupDifference& difference) {
    return std::tie(difference.first, difference.second);
  });
  std::vector<std::vector<std::string>> rows = {
      {"groups", "in", "term", "difference", "95% interval"}};
  for (const GroupDifference& difference : differences) {
    const bool is_ratio = difference.term == kLogDiffusionTerm;
    const auto format = [&](double value) {
      return fmt::format("{:.3g}", is_ratio ? std::exp(value) : value);
    };
    rows.push_back(
        {fmt::format("{} {} {}", difference.second, is_ratio ? '/' : '-', difference.first),
         difference.coordinate, is_ratio ? "D (ratio)" : difference.term, format(difference.value),
         format(difference.low) + " to " + format(difference.high)});
  }
  return FormatTable(rows) +
         (is_filtered
              ? "  Only the intervals that exclude equality are listed; by chance, 1 in 20 does.\n"
              : "");
}

}  // namespace

std::string DescribeGroups(const ModelInfo& info) {
  if (!info.description.groups) return "";
  const GroupAnalysis& analysis = *info.description.groups;
  std::vector<std::string> labels;
  for (const Group& group : analysis.groups)
    labels.push_back(
        fmt::format("{} ({})", group.label, tables::FormatCount(group.tracks, "track")));
  std::string text =
      FormatParagraph(fmt::format("Groups, by {}: {}. The law above is the shared one.",
                                  info.description.system.group, tables::FormatList(labels, 6)));
  if (analysis.groups.size() == 1)
    return text + "  There is only one group, so nothing is tested.\n\n";
  text += FormatParagraph(fmt::format("Test of one drift for all groups: {}. Test of one D: {}. {}",
                                      FormatPValue(analysis.test.drift_p_value),
                                      FormatPValue(analysis.test.diffusion_p_value),
                                      analysis.test.has_replicates
                                          ? "Both allow for the variation between a group's tracks."
                                          : "Each group has one track, so variation between tracks "
                                            "counts as a difference between groups."),
                          2);
  text += DescribeDifferences(analysis.differences);
  for (const GroupVariation& variation : analysis.variations) {
    const auto describe = [&](double between_groups, double between_tracks) {
      return fmt::format("{:.2g} between groups", between_groups) +
             (analysis.test.has_replicates
                  ? fmt::format(" and {:.2g} between tracks", between_tracks)
                  : "");
    };
    text += FormatParagraph(
        fmt::format("Standard deviations for {}: of the drift, {}; of log D, {}.",
                    variation.coordinate,
                    describe(variation.drift_between_groups, variation.drift_between_tracks),
                    describe(variation.log_diffusion_between_groups,
                             variation.log_diffusion_between_tracks)),
        2);
  }
  return text +
         FormatParagraph(fmt::format("`drift show {} --group LABEL` gives one group's law, and "
                                     "--json every group's departure.",
                                     info.id),
                         2) +
         '\n';
}

}  // namespace driftfield::cli
