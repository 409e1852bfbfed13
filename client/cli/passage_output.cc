#include "client/cli/passage_output.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "client/cli/console.h"
#include "client/tables/csv_writer.h"
#include "client/tables/text.h"

namespace driftfield::cli {
namespace {

void PrintPassageSummary(const Passage& passage, double duration) {
  const std::string paths = tables::FormatCount(std::ssize(passage.times), "path");
  const std::string median =
      std::isfinite(passage.median) ? fmt::format("; the median is {:.5g}", passage.median) : "";
  const auto [low, high] = passage.mean_interval;
  const std::string interval =
      fmt::format("95% interval {:.4g} to {:.4g}, {}", low, high,
                  passage.summary.fit_error == FitError::kNone ? "Monte Carlo error only"
                                                               : "with the error of the fit");
  if (passage.arrived == std::ssize(passage.times)) {
    PrintNotice(fmt::format("all {} arrived. The mean time is {:.5g} \u00B1 {:.2g} ({}){}", paths,
                            passage.mean, passage.standard_error, interval, median));
  } else {
    PrintNotice(fmt::format(
        "{} of {} arrived by t = {}, so the mean time is more than {:.5g} ({}){}. Increase "
        "--duration to estimate it.",
        tables::FormatInteger(passage.arrived), paths, duration, passage.mean, interval, median));
  }
}

}  // namespace

void PrintPassage(const Passage& passage, double duration) {
  Rows table(passage.times.size(), 3);
  for (Index i = 0; i < table.rows(); ++i) {
    table.row(i) << static_cast<double>(i), passage.times[i], std::isfinite(passage.times[i]);
  }
  tables::CsvWriter writer(stdout, {"path", "time", "arrived"});
  writer.Write(table);
  writer.Finish();
  PrintPassageSummary(passage, duration);
}

void PrintPassageAsJson(const Passage& passage, double duration) {
  constexpr std::array kFitErrorNames{"none", "drift_only", "complete"};
  const nlohmann::ordered_json result = {
      {"mean", passage.mean},
      {"mean_interval", passage.mean_interval},
      {"standard_error", passage.standard_error},
      {"monte_carlo_error", passage.monte_carlo_error},
      {"median", passage.median},
      {"paths", passage.times.size()},
      {"arrived", passage.arrived},
      {"fit_error", kFitErrorNames.at(static_cast<int>(passage.summary.fit_error))},
      {"outside_share", passage.summary.outside_share}};
  PrintResult(result.dump(2) + "\n");
  if (passage.arrived < std::ssize(passage.times)) PrintPassageSummary(passage, duration);
}

}  // namespace driftfield::cli
