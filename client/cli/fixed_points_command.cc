// drift fixed-points.
#include <fmt/core.h>

#include <cmath>

#include "client/cli/analysis_commands.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/covariate_flags.h"
#include "client/cli/values.h"
#include "client/tables/csv_writer.h"

namespace driftfield::cli {
namespace {

using tables::CsvWriter;
using tables::FormatCsvNumber;
using Names = std::vector<std::string>;

std::string FormatFixedPointKind(const FixedPoint& point) {
  if (point.stability == Stability::kSaddle) return point.spiral ? "saddle spiral" : "saddle";
  return fmt::format("{} {}", point.stability == Stability::kStable ? "stable" : "unstable",
                     point.spiral ? "spiral" : "node");
}

std::string FormatEvidence(const FixedPoint& point) {
  switch (point.evidence) {
    case Evidence::kEstablished:
      return "established";
    case Evidence::kKindUncertain:
      return "kind uncertain";
    case Evidence::kUncertain:
      return "uncertain";
    default:
      return "unknown";
  }
}

void AppendTimeScaleCells(const FixedPoint& point, Names& cells) {
  std::vector<std::complex<double>> errors = point.eigenvalue_errors;
  errors.resize(point.eigenvalues.size(), {NAN, NAN});
  for (const std::complex<double>& error : errors)
    cells.insert(cells.end(), {FormatCsvNumber(error.real()), FormatCsvNumber(error.imag())});
  const IntervalEstimate& period = point.period_estimate;
  for (const double value : {period.standard_error, period.low, period.high})
    cells.push_back(FormatCsvNumber(value));
  AppendIntervalCells(point.relaxation_time, cells);
}

}  // namespace

void RunFixedPoints(const Client& client, const Arguments& arguments) {
  const ModelInfo info = client.Get(arguments.id);
  const Description& model = info.description;
  const System& system = model.system;
  const std::vector<FixedPoint> points =
      client.FindFixedPoints(arguments.id, ReadFixedPointOptions(arguments.scenario, model));
  const PointColumns point_columns(model);
  Names header = {"stable", "kind", "period", "evidence"};
  AppendPrefixedNames("se_", system, header);
  for (Index i = 1; i <= system.dimension(); ++i) {
    header.insert(header.end(),
                  {fmt::format("eigenvalue{}_re", i), fmt::format("eigenvalue{}_im", i)});
  }
  if (!system.covariates.empty()) {
    header.insert(header.end(), point_columns.names().begin() + system.dimension(),
                  point_columns.names().end());
    header.insert(header.end(), {"restoring_rate", "restoring_rate_low", "restoring_rate_high"});
  }
  for (Index i = 1; i <= system.dimension(); ++i) {
    for (const char* part : {"re", "im"})
      header.push_back(fmt::format("se_eigenvalue{}_{}", i, part));
  }
  header.insert(header.end(), {"se_period", "period_low", "period_high"});
  AppendIntervalNames("relaxation_time", header);
  CsvWriter writer(stdout, MakeCsvHeader({}, system, header));
  std::int64_t uncertain_count = 0;
  for (const FixedPoint& point : points) {
    Names cells;
    for (const double x : point.position) cells.push_back(FormatCsvNumber(x));
    cells.insert(cells.end(),
                 {point.stability == Stability::kStable ? "1" : "0", FormatFixedPointKind(point),
                  point.spiral ? FormatCsvNumber(point.period) : "nan", FormatEvidence(point)});
    for (Index i = 0; i < system.dimension(); ++i) {
      cells.push_back(point.standard_error.size() > 0 ? FormatCsvNumber(point.standard_error[i])
                                                      : "nan");
    }
    for (const auto& value : point.eigenvalues) {
      cells.insert(cells.end(), {FormatCsvNumber(value.real()), FormatCsvNumber(value.imag())});
    }
    if (!system.covariates.empty()) {
      for (const double value : point_columns.CollapseCovariates(point.covariates))
        cells.push_back(FormatCsvNumber(value));
      for (const double rate :
           {point.restoring_rate, point.restoring_rate_low, point.restoring_rate_high})
        cells.push_back(FormatCsvNumber(rate));
    }
    AppendTimeScaleCells(point, cells);
    writer.Write(cells);
    uncertain_count +=
        point.evidence == Evidence::kUncertain || point.evidence == Evidence::kKindUncertain;
  }
  writer.Finish();
  if (points.empty()) PrintNotice("the drift has no isolated zero inside the data");
  PrintMetastableStatesNotice(client, info);
  if (uncertain_count > 0) {
    PrintNotice(
        fmt::format("the existence or stability is not established for {} of these: "
                    "see the column `evidence`",
                    uncertain_count));
  }
}

}  // namespace driftfield::cli
