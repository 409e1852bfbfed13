// Updates a model from a live stream.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "client/tables/tracks.h"
#include "driftfield/client.h"

namespace driftfield::cli {

struct FitJob {
  std::string id;
  FitSettings settings;
  double time_step = 0;      // Used if the reader returns no times.
  std::string track_prefix;  // Makes the track names distinct from those of earlier fits.

  void SendSegment(Feed& feed, std::string_view track, RowsView states,
                   std::span<const double> times) const {
    const auto [id, label] = tables::SplitLabel(track);
    if (!label.empty()) feed.SetLabel(label);
    const std::string name = track_prefix + id;
    times.empty() ? feed.AddTrack(name, states, time_step) : feed.AddTrack(name, states, times);
  }
};

struct FitResult {
  ModelInfo model;
  std::optional<tables::ReadSummary> read_summary;  // Unset if the input was not read to its end.
};

// Updates the model with the rows received, at most once per `interval`, until end of input, SIGINT
// or SIGTERM. Rows before an invalid row are kept.
FitResult FitFromStream(const Client& client, FitJob job,
                        std::shared_ptr<tables::TrackReader> reader,
                        std::chrono::duration<double> interval);

}  // namespace driftfield::cli
