#include "core/data/track_groups.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/data/dataset_slice.h"
#include "core/data/system.h"
#include "core/errors.h"

namespace driftfield {
namespace {

constexpr char kGroupSeparator = '\n';

std::string_view GetGroupLabel(std::string_view name) {
  return name.substr(0, name.find(kGroupSeparator));
}

std::string_view GetWholeTrackName(std::string_view name) {
  return name.substr(0, name.find('\t'));
}

// Consecutive rows of the dataset that belong to one track.
struct TrackRange {
  std::int64_t begin;
  std::int64_t end;
  int track;
  bool starts_track;
};

}  // namespace

void CheckGroupLabel(std::string_view label) {
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7F; };
  if (label.empty() || !IsUtf8(label) || std::ranges::any_of(label, is_control)) {
    throw InvalidArgument(
        "a group's label must be UTF-8 text that is not empty, and has no control characters");
  }
}

std::string MakeGroupedTrackName(std::string_view label, std::string_view track) {
  return fmt::format("{}{}{}", label, kGroupSeparator, track);
}

TrackGroups::TrackGroups(const Dataset& dataset) : runs_(dataset.chunk_count()) {
  std::unordered_set<std::string_view> tracks_with_steps, groups_with_tracks;
  for (const NamedTrack& track : dataset.named_tracks()) {
    if (track.rows < 2) continue;
    tracks_with_steps.insert(GetWholeTrackName(track.name));
    groups_with_tracks.insert(GetGroupLabel(track.name));
  }
  std::unordered_map<std::string_view, int> group_indexes, track_indexes;
  std::vector<TrackRange> ranges;
  std::int64_t row_count = 0;
  for (const NamedTrack& track : dataset.named_tracks()) {
    const std::string_view label = GetGroupLabel(track.name), name = GetWholeTrackName(track.name);
    if (track.rows == 0) continue;
    if (label == track.name || track.begin != row_count) break;
    row_count += track.rows;
    if (!tracks_with_steps.contains(name) && !groups_with_tracks.insert(label).second) {
      ranges.push_back({track.begin, row_count, ranges.empty() ? 0 : ranges.back().track, false});
      continue;
    }
    const auto [group, is_new_group] = group_indexes.try_emplace(label, std::ssize(labels_));
    if (is_new_group) CheckGroupLabel(labels_.emplace_back(label));
    const auto [entry, is_new_track] = track_indexes.try_emplace(name, track_count());
    if (is_new_track) track_groups_.push_back(group->second);
    ranges.push_back({track.begin, row_count, entry->second, is_new_track});
  }
  if (row_count != CountTrackRows(dataset)) {
    throw InvalidArgument("row {} belongs to no group", row_count + 1);
  }

  std::int64_t first = 0;
  for (Index index = 0; index < dataset.chunk_count(); ++index) {
    const std::shared_ptr<const Chunk> chunk = dataset.chunk(index);
    auto range = std::ranges::upper_bound(ranges, first, {}, &TrackRange::end);
    for (Index row = 0; row < chunk->states.rows(); ++range) {
      const Index next_row = std::min<Index>(range->end - first, chunk->states.rows());
      runs_[index].push_back(
          {range->track, row, next_row - row, range->starts_track && range->begin >= first});
      row = next_row;
    }
    first += chunk->owned_row_count;
  }
}

}  // namespace driftfield
