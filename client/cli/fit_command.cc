// drift fit: from files to a request.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <random>
#include <set>

#include "client/cli/column_roles.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/covariate_flags.h"
#include "client/cli/describe.h"
#include "client/cli/each_table.h"
#include "client/cli/follow.h"
#include "client/cli/structure_file.h"
#include "client/cli/values.h"
#include "client/tables/text.h"
#include "client/tables/tracks.h"

namespace driftfield::cli {
namespace {

using tables::QuoteText;
using tables::ThrowInvalidArgument;

// The model to append to. With --follow it may not exist yet.
std::optional<ModelInfo> FindExistingModel(const Client& client, const Arguments& arguments) {
  if (!arguments.fit.append) return std::nullopt;
  try {
    return client.Get(arguments.id);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotFound || !arguments.fit.follow) throw;
    return std::nullopt;
  }
}

// `drift fit *.csv` would parse the first file as the ID, and fit the others.
void CheckIdIsNotFile(const Arguments& arguments) {
  const std::filesystem::path id = arguments.id, first = arguments.fit.files.front();
  std::error_code ignored;
  if (id.has_extension() && id.extension() == first.extension() && is_regular_file(id, ignored)) {
    ThrowInvalidArgument(
        fmt::format("{} is a file, but the model's name comes first: drift fit ID FILE...",
                    QuoteText(arguments.id)));
  }
}

std::vector<tables::Input> OpenInputs(const FitArguments& fit) {
  std::vector<tables::Input> inputs;
  std::set<std::string> seen_paths;
  for (const std::string& path : fit.files) {
    // Duplicated rows would halve the variance of every estimate.
    if (!seen_paths.insert(path).second) {
      ThrowInvalidArgument(fmt::format("the file {} is given twice", QuoteText(path)));
    }
    inputs.push_back(tables::Input::FromPath(path, fit.follow));
  }
  return inputs;
}

// Copies the existing model's names and periods. Unless the file has no header, its names must
// equal the model's, ignoring letter case.
void InheritCoordinates(const System& existing, bool has_header, System& system) {
  const auto has_same_name = [&](const Coordinate& a, const Coordinate& b) {
    return !has_header || tables::ToLower(a.name) == tables::ToLower(b.name);
  };
  if (!std::equal(system.coordinates.begin(), system.coordinates.end(),
                  existing.coordinates.begin(), existing.coordinates.end(), has_same_name)) {
    ThrowInvalidArgument(
        fmt::format("an append must have the model's coordinates ({}), but the file's columns are "
                    "{}. --columns chooses them.",
                    tables::FormatList(GetCoordinateNames(existing)),
                    tables::FormatList(GetCoordinateNames(system))));
  }
  for (Index i = 0; i < system.dimension(); ++i) {
    Coordinate& coordinate = system.coordinates[i];
    coordinate.name = existing.coordinates[i].name;
    if (coordinate.period == 0) coordinate.period = existing.coordinates[i].period;
  }
}

// Copies the existing model's names and periods to the covariates that match its own.
void InheritCovariateNames(const System& existing, bool has_header, System& system) {
  for (std::size_t k = 0; k < std::min(existing.covariates.size(), system.covariates.size()); ++k) {
    const Covariate& stored = existing.covariates[k];
    Covariate& covariate = system.covariates[k];
    if (stored.is_time() || !has_header ||
        tables::ToLower(stored.name) == tables::ToLower(covariate.name))
      covariate.name = stored.name;
    if (!covariate.is_time() && covariate.period == 0) covariate.period = stored.period;
  }
}

Structure ParseRing(const std::string& text, Index dimension) {
  std::vector<int> offsets;
  for (const double offset : ParseReals("--ring", text)) {
    if (offset != std::floor(offset) || std::abs(offset) >= dimension) {
      ThrowInvalidArgument(
          fmt::format("--ring: the offset {} is out of range: on a ring of {} it must be an "
                      "integer from {} to {}",
                      offset, dimension, 1 - dimension, dimension - 1));
    }
    offsets.push_back(static_cast<int>(offset));
  }
  return Structure::Ring(static_cast<int>(dimension), offsets);
}

System MakeSystem(const FitArguments& fit, const tables::TrackReader& reader,
                  const std::optional<ModelInfo>& existing) {
  System system;
  system.coordinates = reader.coordinates();
  system.time_unit = fit.time_unit.empty() ? reader.time_unit() : fit.time_unit;
  system.covariates = reader.covariates();
  if (existing) {
    InheritCoordinates(existing->description.GetObservedSystem(), reader.has_header(), system);
    InheritCovariateNames(existing->description.system, reader.has_header(), system);
  }
  // The reader lists the measured covariates first.
  std::vector<std::string> names = GetCoordinateNames(system);
  for (const std::string& name : GetMeasuredCovariateNames(system)) names.push_back(name);
  for (const std::string& text : fit.periodic) {
    const auto [name, period] =
        SplitAssignment("--periodic", "COLUMN=PERIOD, such as phi=2pi", text);
    const Index index = FindName("--periodic", "coordinate", name, names);
    (index < system.dimension() ? system.coordinates[index].period
                                : system.covariates[index - system.dimension()].period) =
        ParsePositive("--periodic", period);
  }
  if (!fit.ring.empty()) system.structure = ParseRing(fit.ring, system.dimension());
  if (!fit.structure_file.empty()) system.structure = ReadStructure(fit.structure_file, system);
  return system;
}

std::vector<MeasurementSd> ParseMeasurementSds(const FitArguments& fit, const System& system,
                                               const tables::TrackReader& reader) {
  constexpr std::string_view kFlag = "--measurement-sd";
  std::vector<MeasurementSd> sds;
  for (const std::string& text : fit.measurement_sds) {
    const auto [name, sd] = SplitAssignment(kFlag, "COORDINATE=VALUE, such as x=0.05", text);
    const int index =
        FindCoordinate(kFlag, reader.ResolveColumnIndex(name), {reader.coordinates()});
    sds.push_back({system.coordinates[index].name, ParseReal(kFlag, sd)});
  }
  return sds;
}

tables::TrackOptions MakeTrackOptions(const Arguments& arguments,
                                      const std::optional<ModelInfo>& existing) {
  tables::TrackOptions options = arguments.fit.tracks;
  options.format = arguments.format;
  options.label = arguments.group.empty() ? arguments.fit.each : arguments.group;
  options.error_columns = ParseErrorColumns(arguments.fit.measurement_errors);
  options.time_unit = arguments.fit.time_unit;
  if (!existing) return options;
  const System observed = existing->description.GetObservedSystem();
  if (options.label.empty()) options.label = observed.group;
  options.coordinate_order = GetCoordinateNames(observed);
  InheritCovariates(observed, options);
  if (options.step > 0 && (options.trend || !options.seasons.empty()) &&
      !arguments.fit.continue_tracks) {
    ThrowInvalidArgument(
        "the model has a season or a trend, so an append needs the rows' times: give --time, or "
        "--continue if they follow the model's tracks");
  }
  if (options.error_columns.empty()) options.error_columns = GetErrorColumns(observed, {});
  return options;
}

// The reader counts each partial row as excluded, but the fit may have used them.
void CountUsedPartialRows(const Description& model, tables::ReadSummary& summary) {
  if (model.partial_rows > 0) summary.missing_value -= summary.partial_rows;
}

FitJob MakeJob(const Arguments& arguments, const tables::TrackOptions& options,
               const tables::TrackReader& reader, const std::optional<ModelInfo>& existing) {
  const FitArguments& fit = arguments.fit;
  FitJob job{.id = arguments.id, .time_step = fit.tracks.step};
  FitSettings& settings = job.settings;
  settings.mode = existing            ? FitMode::kAppend
                  : fit.append        ? FitMode::kAppendOrCreate
                  : arguments.replace ? FitMode::kReplace
                                      : FitMode::kCreate;
  settings.system = MakeSystem(fit, reader, existing);
  if (fit.each.empty())
    settings.system.group = tables::EscapeText(reader.ResolveColumnIndex(options.label));
  const Method default_method = existing ? existing->method : Method::kAuto;
  settings.options = {.method = fit.method.value_or(default_method),
                      .paper = fit.paper,
                      .order = fit.order,
                      .noise_model = fit.noise_model,
                      .exposure = fit.exposure,
                      .measurement_sds = ParseMeasurementSds(fit, settings.system, reader),
                      .column_roles = MakeColumnRoles(options, reader)};
  settings.options.form = fit.form;
  if (existing && settings.options.method != default_method) {
    ThrowInvalidArgument(fmt::format("an append must use the model's method, which is {}",
                                     GetMethodName(default_method)));
  }
  if (settings.options.method != Method::kPaper && fit.paper != PaperOptions{}) {
    ThrowInvalidArgument(
        "--eps1, --eps2, --eps3, --eta, --ridge and --centres need --method paper");
  }
  settings.allow_gaps = true;
  settings.repeatable = true;
  settings.request_id = fit.request_id;
  // Without times, nothing shows whether these rows follow the earlier ones.
  if (existing && job.time_step > 0 && !fit.continue_tracks) {
    job.track_prefix = fmt::format("{}-{:x}/", existing->version, std::random_device()());
  }
  return job;
}

// Calls `fit` with a source of the reader's tracks, and returns the summary of the rows read.
tables::ReadSummary FitFromReader(const FitJob& job, tables::TrackReader& reader,
                                  const std::function<void(const FitSource&)>& fit) {
  std::optional<tables::ReadSummary> read_summary;
  const auto source = [&](Feed& feed) {
    const auto send = [&](auto... segment) { job.SendSegment(feed, segment...); };
    read_summary = reader.Read(send, ShowProgress);
    const tables::ReadSummary& summary = *read_summary;
    if (summary.rows + summary.partial_rows > summary.excluded_row_count()) return;
    const char* missing_part = summary.missing_time == summary.rows    ? "a time"
                               : summary.missing_track == summary.rows ? "a track label"
                               : summary.missing_value == summary.rows
                                   ? "a value"
                                   : "a value, a time or a track";
    ThrowInvalidArgument(fmt::format("none of the {} can be used: each lacks {}",
                                     tables::FormatCount(summary.rows, "row"), missing_part));
  };
  try {
    try {
      fit(source);
    } catch (const tables::RestartRequired&) {
      fit(source);
    }
  } catch (const Error&) {
    // Excluded rows are often the cause of the error.
    for (const std::string& notice :
         read_summary ? read_summary->notices : reader.initial_notices()) {
      PrintNotice(notice);
    }
    if (read_summary && read_summary->excluded_row_count() > 0)
      PrintNotice(DescribeReadSummary(*read_summary));
    const System& system = job.settings.system;
    if (!reader.has_header() && system.dimension() > 40 && system.structure.empty()) {
      PrintNotice(
          "each column was read as a coordinate; if each row is a track, add --wide, and if each "
          "column is, --track-per-column");
    }
    throw;
  }
  return read_summary.value_or(tables::ReadSummary());
}

FitResult FitOnce(const Client& client, const FitJob& job, tables::TrackReader& reader) {
  FitResult result;
  result.read_summary = FitFromReader(job, reader, [&](const FitSource& source) {
    result.model = client.Fit(job.id, source, job.settings, ShowProgress);
  });
  return result;
}

void FitEachLabel(const Client& client, const Arguments& arguments, const FitJob& job,
                  tables::TrackReader& reader) {
  std::vector<LabelFit> fits;
  const tables::ReadSummary summary = FitFromReader(job, reader, [&](const FitSource& source) {
    fits = client.FitEach(arguments.fit.keep ? job.id : "", source, job.settings, ShowProgress);
  });
  for (const std::string& notice : summary.notices) PrintNotice(notice);
  // Whether a row with a missing value was used depends on its label's fit.
  if (summary.excluded_row_count() > summary.missing_value)
    PrintNotice(DescribeReadSummary(summary));
  PrintLabelFits(std::move(fits), arguments.json);
}

}  // namespace

void RunFit(const Client& client, const Arguments& arguments) {
  const FitArguments& fit = arguments.fit;
  CheckIdIsNotFile(arguments);
  const std::optional<ModelInfo> existing = FindExistingModel(client, arguments);
  const tables::TrackOptions options = MakeTrackOptions(arguments, existing);
  const auto reader = std::make_shared<tables::TrackReader>(OpenInputs(fit), options);
  const FitJob job = MakeJob(arguments, options, *reader, existing);
  if (!fit.each.empty()) return FitEachLabel(client, arguments, job, *reader);

  std::vector<std::string> printed_notices;
  if (fit.follow) printed_notices = reader->initial_notices();
  for (const std::string& notice : printed_notices) PrintNotice(notice);
  FitResult result = fit.follow ? FitFromStream(client, job, reader,
                                                std::chrono::duration<double>(fit.update_interval))
                                : FitOnce(client, job, *reader);
  if (result.read_summary) CountUsedPartialRows(result.model.description, *result.read_summary);
  const tables::ReadSummary* read = result.read_summary ? &*result.read_summary : nullptr;
  for (std::size_t i = printed_notices.size(); read && i < read->notices.size(); ++i)
    PrintNotice(read->notices[i]);
  PrintResult(arguments.json ? DescribeAsJson(result.model, read)
                             : DescribeAsText(result.model, read));
}

}  // namespace driftfield::cli
