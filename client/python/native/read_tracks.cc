// Runs the command's TrackReader on files or on a frame, and sends its tracks to Python.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "client/python/native/bridge.h"
#include "client/python/native/frame_table.h"
#include "client/python/native/reader_options.h"
#include "client/tables/columns.h"
#include "client/tables/text.h"
#include "client/tables/tracks.h"

namespace driftfield::python {
namespace {

// Collects track segments into the batches of a FitModel stream.
class Batcher {
 public:
  // If `is_grouped`, each track's rows are consecutive. A track that lies within one batch then
  // gets no ID, which saves the server's memory.
  Batcher(const Host& host, std::size_t max_values, bool is_grouped)
      : host_(host), max_values_(max_values), is_grouped_(is_grouped) {}

  void Add(std::string_view track, RowsView states, std::span<const double> times) {
    const Index max_rows = std::max<Index>(1, max_values_ / (states.cols() + 1));
    for (Index first = 0; first < states.rows();) {
      if (row_count_ >= max_rows || id_bytes_ > max_values_) Flush(track);
      if (ids_.empty() || ids_.back() != track) {
        ids_.emplace_back(track);
        lengths_.push_back(0);
        id_bytes_ += track.size();
      }
      const Index count = std::min(max_rows - row_count_, states.rows() - first);
      states_.resize((row_count_ + count) * states.cols());
      Eigen::Map<Rows>(states_.data(), row_count_ + count, states.cols()).bottomRows(count) =
          states.middleRows(first, count);
      if (!times.empty()) times_.insert(times_.end(), &times[first], &times[first] + count);
      lengths_.back() += count;
      row_count_ += count;
      first += count;
    }
  }

  void Flush(std::string_view next_track = {}) {
    if (row_count_ == 0) return;
    std::vector<std::string> labels;
    for (std::string& id : ids_) {
      auto [plain_id, label] = tables::SplitLabel(id);
      if (!label.empty()) labels.emplace_back(label);
      id = is_grouped_ && id != continued_track_ && id != next_track ? "" : std::move(plain_id);
    }
    continued_track_ = next_track;
    host_.Call({{"type", "batch"},
                {"states", MakeBuffer(states_)},
                {"times", MakeBuffer(times_)},
                {"lengths", lengths_},
                {"ids", ids_},
                {"labels", labels},
                {"progress", progress}});
    Clear();
  }

  void Clear() {
    states_.clear();
    times_.clear();
    lengths_.clear();
    ids_.clear();
    row_count_ = 0;
    id_bytes_ = 0;
  }

  double progress = 0;

 private:
  const Host& host_;
  const std::size_t max_values_;
  const bool is_grouped_;
  std::vector<double> states_, times_;
  std::vector<Index> lengths_;
  std::vector<std::string> ids_;
  std::string continued_track_;
  Index row_count_ = 0;
  std::size_t id_bytes_ = 0;
};

tables::Input OpenInput(const Json& file) {
  return file.contains("path")
             ? tables::Input::FromPath(std::string(ViewBytes(file["path"])))
             : tables::Input::FromBytes(file.at("name"), ViewBytes(file.at("contents")));
}

// With both dt= and time=, the time column must count frames.
void CheckFrameNumbers(const tables::Table& table, const tables::TrackOptions& options) {
  const tables::Column& column = table.columns[tables::ColumnFinder(table).Find(options.time)];
  if (column.kind != tables::CellKind::kNumber ||
      std::any_of(column.sample.begin(), column.sample.end(),
                  [](double value) { return value != std::floor(value); })) {
    tables::ThrowInvalidArgument(
        fmt::format("{}: give dt= or time=; both only where time= counts frames, which {} does not",
                    table.file, tables::QuoteText(column.name)));
  }
}

std::unique_ptr<tables::TrackReader> OpenReader(const Json& request, const Host& host) {
  const tables::TrackOptions options = ParseTrackOptions(request.at("options"));
  const bool counts_frames = !options.time.empty() && request["options"].contains("dt");
  if (request.contains("files")) {
    std::vector<tables::Input> inputs;
    for (const Json& file : request["files"]) inputs.push_back(OpenInput(file));
    if (counts_frames) {
      CheckFrameNumbers(*tables::OpenTable(inputs.at(0), options.format, {{options.time}}),
                        options);
    }
    return std::make_unique<tables::TrackReader>(std::move(inputs), options);
  }
  const auto table = std::make_shared<FrameTable>(request.at("frame"), options.format, host);
  // The reader would take "1" or "x1" for the first column. In a frame they are only names.
  const tables::ColumnFinder finder(*table);
  std::vector<std::string> names = tables::SplitTimeNames(*table, options.time);
  names.insert(names.end(), options.columns.begin(), options.columns.end());
  names.insert(names.end(), {options.track, options.label});
  names.insert(names.end(), options.covariates.begin(), options.covariates.end());
  for (const auto& [coordinate, column] : options.error_columns) {
    names.insert(names.end(), {coordinate, column});
  }
  for (const std::string& name : names) {
    if (!name.empty()) finder.Find(name, /*allow_index=*/false);
  }
  if (counts_frames) CheckFrameNumbers(*table, options);
  return std::make_unique<tables::TrackReader>(std::vector<std::shared_ptr<tables::Table>>{table},
                                               options, request["frame"].at("is_stream"));
}

}  // namespace

Json ReadTracks(const Json& request, const Host& host) {
  const auto reader = OpenReader(request, host);
  Json coordinates = Json::array();
  for (const Coordinate& coordinate : reader->coordinates()) {
    coordinates.push_back({{"name", coordinate.name},
                           {"period", coordinate.period},
                           {"error_column", coordinate.error_column}});
  }
  Json covariates = Json::array();
  for (const Covariate& covariate : reader->covariates()) {
    covariates.push_back({{"name", covariate.name},
                          {"source", covariate.is_time() ? "TIME" : "COLUMN"},
                          {"period", covariate.period}});
  }
  host.Call({{"type", "open"},
             {"covariates", covariates},
             {"coordinates", coordinates},
             {"has_header", reader->has_header()},
             {"time_unit", reader->time_unit()},
             {"notices", reader->initial_notices()}});

  const bool is_stream = request.contains("frame") && request["frame"].at("is_stream");
  Batcher batcher(host, request.at("batch_values"), request.at("omit_ids"));
  const auto read = [&] {
    return reader->Read([&](auto... segment) { batcher.Add(segment...); },
                        [&](std::string_view /*stage*/, double fraction) {
                          batcher.progress = fraction;
                          if (is_stream) batcher.Flush();  // The next frame may be slow to come.
                        });
  };
  tables::ReadSummary summary;
  try {
    summary = read();
  } catch (const tables::RestartRequired&) {
    batcher.Clear();
    host.Call({{"type", "restart"}});
    summary = read();
  }
  batcher.Flush();
  if (!summary.row_order.empty()) {
    const std::vector<double> row_order(summary.row_order.begin(), summary.row_order.end());
    host.Call({{"type", "row_order"}, {"indexes", MakeBuffer(row_order)}});
  }
  return {{"notices", summary.notices},
          {"missing_time", summary.missing_time},
          {"missing_track", summary.missing_track}};
}

}  // namespace driftfield::python
