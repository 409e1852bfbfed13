#include "client/tables/tracks.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "client/tables/columns.h"
#include "client/tables/covariate_columns.h"
#include "client/tables/row_order.h"
#include "client/tables/row_source.h"
#include "client/tables/table.h"
#include "client/tables/text.h"

namespace driftfield::tables {
namespace {

// Below this size, a pass that checks the order costs less than a restarted fit.
constexpr std::uint64_t kSmallInputBytes = 2 << 20;

// The options that select the data, as keywords of driftfield.fit.
std::string FormatPythonArguments(const TrackOptions& options) {
  std::string text;
  if (options.step > 0) text += fmt::format(", dt={}", options.step);
  if (!options.time.empty()) text += ", time=" + FormatPythonString(options.time);
  if (!options.track.empty()) text += ", track=" + FormatPythonString(options.track);
  if (!options.columns.empty()) {
    const auto append_name = [](std::string* out, const std::string& name) {
      *out += FormatPythonString(name);
    };
    text += ", columns=[" + absl::StrJoin(options.columns, ", ", append_name) + "]";
  }
  return text.empty() ? R"(, time="t")" : text;
}

LayoutHints MakeLayoutHints(const TrackOptions& options) {
  LayoutHints hints{options.columns, options.wide};
  hints.names.push_back(options.time);
  hints.names.push_back(options.track);
  hints.names.push_back(options.label);
  hints.names.insert(hints.names.end(), options.covariates.begin(), options.covariates.end());
  hints.python_arguments = FormatPythonArguments(options);
  return hints;
}

// `row_indexes` are of the rows that the sink receives next, in a file that `summary.rows` does not
// count yet.
void RecordRowOrder(std::span<const std::int64_t> row_indexes, ReadSummary& summary) {
  for (std::size_t i = 0; i < row_indexes.size(); ++i) {
    const std::size_t row = summary.rows + row_indexes[i];
    if (row >= summary.row_order.size()) summary.row_order.resize(row + 1, kExcludedRow);
    summary.row_order[row] = summary.emitted_rows + static_cast<std::int64_t>(i);
  }
}

}  // namespace

LabeledTrack SplitLabel(std::string_view track) {
  const std::size_t separator = track.find(kLabelSeparator);
  if (separator == track.npos) return {.id = std::string(track)};
  const std::string_view label = track.substr(separator + 1);
  return {fmt::format("{}/{}", label, track.substr(0, separator)), label};
}

// Converts one file's rows into sorted track segments.
class TrackReader::File {
 public:
  File(std::shared_ptr<Table> table, const TrackOptions& options)
      : options_(options),

        table_(std::move(table)),
        roles_(ChooseRoles(*table_, options)),
        width_(roles_.dimension()),
        source_(*table_, roles_, options_) {}

  const Table& table() const { return *table_; }

  bool has_named_coordinates() const {
    return !options_.wide && roles_.value_layout == ValueLayout::kCoordinates;
  }

  std::vector<Coordinate> coordinates() const {
    if (!has_named_coordinates()) return {{"x1"}};
    std::vector<Coordinate> coordinates;
    for (const int index : roles_.selection.values) {
      coordinates.push_back({table_->columns[index].name, table_->columns[index].period});
    }
    coordinates = roles_.error_columns.AssignTo(std::move(coordinates));
    coordinates.resize(coordinates.size() - roles_.covariate_columns.size());
    return coordinates;
  }

  std::vector<Covariate> covariates() const { return ListCovariates(*table_, roles_, options_); }

  std::string time_unit() const {
    return roles_.time_kind == TimeColumnKind::kTimes && options_.time_scale == 1 ? roles_.time_unit
                                                                                  : "";
  }

  // Adds to `summary`. Tracks' names start with `prefix`.
  void Read(bool check_order_first, const std::string& prefix, const TrackSink& sink,
            const std::function<void(double)>& progress, ReadSummary& summary) {
    BlockSource rows = [this](const BlockSink& next) { source_.Read(next); };
    can_restart_ = !check_order_first && !table_->is_live;
    order_.emplace(*table_, roles_, options_, source_);
    const bool orders_rows = roles_.time_kind != TimeColumnKind::kNone && !options_.keep_order;
    if (!orders_rows && options_.backward) rows = ReverseRows(rows);
    if (orders_rows && check_order_first) rows = order_->Arrange();
    order_->CheckForInterleavedLabels();
    max_step_ = order_->GetMaxStep();

    tracks_.clear();
    missing_value_count_ = duplicate_count_ = time_gap_count_ = restart_count_ = 0;
    missing_covariate_counts_.assign(roles_.covariate_columns.size(), 0);
    std::int64_t row_count = 0;
    rows([&](Block& block) {
      if (row_count == 0 && orders_rows && can_restart_ && order_->HasRoundedTimes(block))
        throw RestartRequired();
      row_count += block.size();
      GroupByTrack(block);
      tracks_.resize(source_.track_names().size());
      for (std::size_t i = 0; i < block.size();) i = EmitRun(block, i, prefix, sink, summary);
      progress(block.progress);
    });

    if (time_gap_count_ > 0) {
      table_->AddNotice(fmt::format(
          "column {} skips ahead at {}, read as gaps; {} would use its real steps",
          QuoteText(roles_.time_name), FormatCount(time_gap_count_, "row"), FormatOption("time")));
    }
    for (std::size_t k = 0; k < missing_covariate_counts_.size(); ++k) {
      if (missing_covariate_counts_[k] == 0) continue;
      table_->AddNotice(fmt::format("the covariate {} is missing in {}",
                                    QuoteText(table_->columns[roles_.covariate_columns[k]].name),
                                    FormatCount(missing_covariate_counts_[k], "row")));
    }
    const RowSource::Counts& counts = source_.counts();
    const std::int64_t superseded_count =
        counts.rows - counts.missing_time - counts.missing_track - row_count;
    summary.rows += counts.rows;
    if (options_.records_row_order) summary.row_order.resize(summary.rows, kExcludedRow);
    summary.missing_time += counts.missing_time;
    summary.missing_track += counts.missing_track;
    summary.missing_value += missing_value_count_;
    summary.repeated_time += duplicate_count_ + superseded_count;
    summary.tracks += std::ssize(source_.track_names()) + restart_count_;
  }

 private:
  struct Track {
    std::int64_t rows = 0;
    std::int64_t line = 0;  // Of the last row.
    double time = 0;
    int restarts = 0;
  };

  [[noreturn]] void ThrowOrderError(const Track& track, int track_index, std::int64_t line,
                                    bool repeat) const {
    const auto [label, name] = ParseTrackName(source_.track_names()[track_index]);
    const std::string other_row =
        fmt::format("{} {}{}{}", table_->row_noun, std::min(line, track.line),
                    name.empty() || name == label ? "" : " of track " + QuoteText(name),
                    label.empty() ? "" : " with the label " + QuoteText(label));
    const std::string location = table_->FormatLocation(std::max(line, track.line));
    if (!repeat) {
      ThrowInvalidArgument(fmt::format(
          "{}: its {} is before that of {}, and a live stream cannot be sorted. Add "
          "{} to start a new track there.",
          location, QuoteText(roles_.time_name), other_row, FormatOption("keep_order")));
    }
    ThrowInvalidArgument(fmt::format("{}: it has the same {} as {}. {}", location,
                                     QuoteText(roles_.time_name), other_row,
                                     order_->FormatAdvice()));
  }

  enum class Step { kNext, kAfterGap, kRestart, kDrop };

  // How a row at `time` follows the last of its track.
  Step ClassifyStep(const Track& track, int track_index, double time, std::int64_t line) const {
    const double time_step = time - track.time;
    if (time_step > 0)
      return max_step_ > 0 && time_step > max_step_ ? Step::kAfterGap : Step::kNext;
    if (options_.keep_order) return Step::kRestart;
    if (can_restart_) throw RestartRequired();
    if (time_step == 0 && options_.duplicate_policy != DuplicatePolicy::kReject) return Step::kDrop;
    if (time_step == 0 && order_->AllowsDuplicates()) return Step::kNext;
    ThrowOrderError(track, track_index, line, time_step == 0);
  }

  // How many frames are missing from `time_step`, if they are few. Otherwise 0: the track breaks
  // there.
  Index CountMissingFrames(double time_step) const {
    const double missing_frames = time_step / roles_.median_step - 1;
    const bool is_short_gap = roles_.time_kind == TimeColumnKind::kFrames &&
                              missing_frames == std::floor(missing_frames) && missing_frames <= 8;
    return is_short_gap ? static_cast<Index>(missing_frames) : 0;
  }

  // Gives the rows of one track from `first` on. Returns where they end.
  std::size_t EmitRun(Block& block, std::size_t first, const std::string& prefix,
                      const TrackSink& sink, ReadSummary& summary) {
    const int track_index = block.tracks[first];
    Track track = tracks_[track_index];
    const auto send = [&](RowsView states, std::span<const double> times) {
      if (states.rows() == 0) return;
      const auto [label, name_in_label] = ParseTrackName(source_.track_names()[track_index]);
      std::string name = prefix + EscapeText(name_in_label);
      if (track.restarts > 0) name += fmt::format("\t{}", track.restarts);
      if (!label.empty()) name += kLabelSeparator + EscapeText(label);
      summary.emitted_rows += states.rows();
      if (roles_.error_columns.parsed_count() == 0) return sink(name, states, times);
      sink(name, roles_.error_columns.ExpandRows(states), times);
    };
    const auto send_until = [&](std::size_t end) {
      const Eigen::Map<const Rows> states(block.values.data() + first * width_, end - first,
                                          width_);
      for (Index i = states.hasNaN() ? 0 : states.rows(); i < states.rows(); ++i) {
        const auto values = states.row(i).head(width_ - roles_.error_columns.parsed_count());
        missing_value_count_ += values.hasNaN();
        const auto covariates = values.tail(std::ssize(missing_covariate_counts_));
        summary.partial_rows +=
            values.hasNaN() && !values.array().isNaN().all() && !covariates.hasNaN();
        for (Index k = 0; k < covariates.size(); ++k)
          missing_covariate_counts_[k] += std::isnan(covariates[k]);
      }
      if (options_.records_row_order) {
        RecordRowOrder(std::span(block.row_indexes).subspan(first, end - first), summary);
      }
      const bool timed = roles_.time_kind == TimeColumnKind::kTimes;
      send(states,
           timed ? std::span(block.times).subspan(first, end - first) : std::span<double>());
      first = end;
    };

    std::size_t i = first;
    for (; i < block.size() && block.tracks[i] == track_index; ++i) {
      if (roles_.time_kind == TimeColumnKind::kNone) continue;

      const double time = block.times[i];
      const Step step =
          track.rows == 0 ? Step::kNext : ClassifyStep(track, track_index, time, block.lines[i]);
      if (step != Step::kNext) send_until(i);
      if (step == Step::kDrop) {
        ++duplicate_count_;
        ++first;
        continue;
      }
      if (step == Step::kAfterGap) {
        ++time_gap_count_;
        const Index missing_frames = CountMissingFrames(time - track.time);
        if (missing_frames == 0 && (options_.trend || !options_.seasons.empty())) {
          ThrowInvalidArgument(fmt::format(
              "{}: column {} skips ahead, so a season or a trend needs {} in place of {}",
              table_->FormatLocation(block.lines[i]), QuoteText(roles_.time_name),
              FormatOption("time", roles_.time_name), FormatOption("dt")));
        }
        send(Rows::Constant(missing_frames, width_, std::numeric_limits<double>::quiet_NaN()), {});
        track.restarts += missing_frames == 0;
      } else if (step == Step::kRestart) {
        ++restart_count_;
        ++track.restarts;
      }
      track = {track.rows + 1, block.lines[i], time, track.restarts};
    }
    send_until(i);
    tracks_[track_index] = track;
    return i;
  }

  const TrackOptions options_;

  const std::shared_ptr<Table> table_;
  const Roles roles_;
  const std::size_t width_;

  RowSource source_;
  std::optional<RowOrder> order_;
  bool can_restart_ = false;
  double max_step_ = 0;

  std::vector<Track> tracks_;
  std::int64_t missing_value_count_ = 0;
  std::vector<std::int64_t> missing_covariate_counts_;
  std::int64_t duplicate_count_ = 0;
  std::int64_t time_gap_count_ = 0;
  std::int64_t restart_count_ = 0;
};

TrackReader::TrackReader(std::vector<Input> inputs, TrackOptions options)
    : inputs_(std::move(inputs)), options_(std::move(options)) {
  if (inputs_.empty()) ThrowInvalidArgument("no file is given");
  const bool live = inputs_[0].live();
  if (live && (inputs_.size() > 1 || options_.backward ||
               options_.duplicate_policy == DuplicatePolicy::kKeepLast)) {
    ThrowInvalidArgument(fmt::format("{} takes one stream as it comes, so neither {} nor {}",
                                     FormatOption("follow"), FormatOption("backward"),
                                     FormatOption("repeats", "last")));
  }
  std::uint64_t bytes = 0;
  for (const Input& input : inputs_) bytes += input.size();
  check_order_first_ = !live && bytes < kSmallInputBytes;
  OpenFirstFile();
}

TrackReader::TrackReader(std::vector<std::shared_ptr<Table>> tables, TrackOptions options,
                         bool live)
    : tables_(std::move(tables)), options_(std::move(options)), check_order_first_(!live) {
  if (tables_.empty()) ThrowInvalidArgument("no table is given");
  for (const auto& table : tables_) table->is_live = live;
  OpenFirstFile();
}

std::unique_ptr<TrackReader::File> TrackReader::OpenFile(std::size_t index) const {
  if (inputs_.empty()) return std::make_unique<File>(tables_[index], options_);
  const Input& input = inputs_[index];
  return std::make_unique<File>(OpenTable(input, options_.format, MakeLayoutHints(options_)),
                                options_);
}

void TrackReader::OpenFirstFile() {
  first_ = OpenFile(0);
  coordinates_ = first_->coordinates();
  covariates_ = first_->covariates();
  has_header_ = first_->table().has_header();
  time_unit_ = first_->time_unit();
  initial_notices_ = first_->table().FormatNotices();

  // The other files must have the same coordinates, wherever they stand.
  if (options_.columns.empty() && first_->has_named_coordinates()) {
    for (const Coordinate& coordinate : coordinates_) options_.columns.push_back(coordinate.name);
  }
}

TrackReader::~TrackReader() = default;

std::string TrackReader::ResolveColumnIndex(const std::string& name_or_index) const {
  if (name_or_index.empty() || name_or_index.find_first_not_of("0123456789") != std::string::npos) {
    return name_or_index;
  }
  const Table& table = first_->table();
  return table.columns[ColumnFinder(table).Find(name_or_index)].name;
}

ReadSummary TrackReader::Read(const TrackSink& sink, const Progress& progress) {
  ReadSummary summary;
  const std::size_t file_count = inputs_.size() + tables_.size();
  for (std::size_t i = 0; i < file_count; ++i) {
    const auto other = i > 0 ? OpenFile(i) : nullptr;
    File& file = other ? *other : *first_;
    const Table& table = file.table();
    if (other && !has_header_ && first_->has_named_coordinates() &&
        table.columns.size() != first_->table().columns.size()) {
      ThrowInvalidArgument(fmt::format("{} has {}, but {} has {}", table.file,
                                       FormatCount(table.columns.size(), "column"),
                                       first_->table().file, first_->table().columns.size()));
    }
    if (file.coordinates().size() != coordinates_.size()) {
      ThrowInvalidArgument(fmt::format("{} has {}, but {} has {}", table.file,
                                       FormatCount(file.coordinates().size(), "coordinate"),
                                       first_->table().file, coordinates_.size()));
    }
    if (!time_unit_.empty() && !file.time_unit().empty() && file.time_unit() != time_unit_) {
      ThrowInvalidArgument(fmt::format("{} counts time in {}, but {} in {}", table.file,
                                       QuoteText(file.time_unit()), first_->table().file,
                                       QuoteText(time_unit_)));
    }
    const auto report = [&](double fraction) {
      if (progress) progress("reading", (i + fraction) / file_count);
    };
    try {
      file.Read(check_order_first_, fmt::format("{}:", i + 1), sink, report, summary);
    } catch (const RestartRequired&) {
      check_order_first_ = true;
      throw;
    }
    for (const std::string& notice : table.FormatNotices()) summary.notices.push_back(notice);
  }
  return summary;
}

}  // namespace driftfield::tables
