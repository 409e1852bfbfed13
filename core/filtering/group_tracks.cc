#include "core/filtering/group_tracks.h"

#include <map>

#include "core/errors.h"

namespace driftfield {

void ForEachGroup(const Model& model, const TrackTable& tracks, const GroupTracksVisitor& visit) {
  if (tracks.track_groups.size() != tracks.track_lengths.size()) {
    throw InvalidArgument(
        "the model has groups, so each track needs its value of '{}', but {} tracks have {}; give "
        "them, or select one group",
        model.description().system.group, tracks.track_lengths.size(), tracks.track_groups.size());
  }
  struct Members {
    std::vector<Index> rows;
    std::vector<double> times;
    std::vector<std::int64_t> track_lengths;
  };
  std::map<std::string_view, Members> groups;
  Index row = 0;
  for (std::size_t t = 0; t < tracks.track_lengths.size(); ++t) {
    Members& members = groups[tracks.track_groups[t]];
    members.track_lengths.push_back(tracks.track_lengths[t]);
    for (const Index end = row + tracks.track_lengths[t]; row < end; ++row) {
      members.rows.push_back(row);
      members.times.push_back(tracks.times[row]);
    }
  }
  for (const auto& [label, members] : groups) {
    const Rows values = tracks.values(members.rows, Eigen::all);
    visit(*SelectGroup(model, label), {values, members.times, members.track_lengths}, members.rows);
  }
}

}  // namespace driftfield
