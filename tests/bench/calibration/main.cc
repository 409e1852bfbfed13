// The calibration sweep: fits seeded random problems, and counts the confident wrong answers.
// docs/accuracy.md defines its figures. The exit status is 1 if one misses its target.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <cmath>

#include "tests/bench/calibration/score.h"

namespace driftfield::calibration {
namespace {

struct SweepOptions {
  std::uint64_t first_seed = 1;
  int problem_count = 1000;
  Index max_row_count = 1'000'000;
  std::string filter;
  bool lists_all = false;
  double tolerance = 0;
};

// A mean over some of the problems, and the range that it must be in.
struct Figure {
  const char* name;
  double min = 0;
  double max = 1;
  double sum = 0;
  int count = 0;

  void Add(double value) {
    sum += value;
    ++count;
  }

  // `tolerance` widens a range by that many binomial standard errors at its upper bound.
  bool Report(double tolerance) const {
    const double mean = sum / std::max(count, 1);
    const double margin = tolerance * std::sqrt(max * (1 - max) / std::max(count, 1));
    const bool is_met = count == 0 || (mean >= min - margin && mean <= max + margin);
    fmt::print("{:<44}{:6.1f}% of {:<5}", name, 100 * mean, count);
    if (max < 1)
      fmt::print(" target {:g}% to {:g}%{}", 100 * min, 100 * max, is_met ? "" : "  MISSED");
    fmt::print("\n");
    return is_met;
  }
};

bool RunSweep(const SweepOptions& options) {
  Figure silent_failures{"silent failures", 0, 0.01};
  Figure breakdowns{"numerical breakdowns", 0, 0};
  Figure false_verdicts{"false verdicts on clean problems", 0, 0.05};
  Figure coverage{"coverage of 95% intervals", 0.9, 0.98};
  Figure clean_coverage{"the same on clean problems"};
  Figure reported_failures{"wrong, with a verdict that names the cause"};
  Figure refusals{"refused"};
  for (int i = 0; i < options.problem_count; ++i) {
    const std::uint64_t seed = options.first_seed + i;
    const Problem problem = DrawProblem(seed, options.max_row_count);
    if (problem.name.find(options.filter) == std::string::npos) continue;
    const Score score = FitAndScore(problem);
    silent_failures.Add(score.is_silent_failure());
    breakdowns.Add(score.is_breakdown);
    reported_failures.Add(score.is_wrong && score.names_cause);
    refusals.Add(score.is_refused);
    if (problem.is_clean) false_verdicts.Add(score.has_false_verdict);
    if (problem.has_one_law && !std::isnan(score.coverage)) {
      coverage.Add(score.coverage);
      if (problem.is_clean) clean_coverage.Add(score.coverage);
    }
    const std::string_view label = score.is_breakdown                            ? "BREAKDOWN"
                                   : score.is_silent_failure()                   ? "SILENT"
                                   : problem.is_clean && score.has_false_verdict ? "FALSE VERDICT"
                                                                                 : "";
    if (label.empty() && !options.lists_all) continue;
    fmt::print("{} {} {}, {} x {} in {} tracks, rate x step {:.2g}: {}\n", seed, label,
               problem.name, problem.row_count, problem.dimension(), problem.tracks.size(),
               problem.rate * problem.time_step, score.details);
    std::fflush(stdout);
  }
  bool is_met = true;
  for (const Figure& figure : {silent_failures, breakdowns, false_verdicts, coverage,
                               clean_coverage, reported_failures, refusals})
    is_met &= figure.Report(options.tolerance);
  return is_met;
}

}  // namespace
}  // namespace driftfield::calibration

int main(int argc, char** argv) {
  driftfield::calibration::SweepOptions options;
  CLI::App app("Fits random problems with known answers, and counts confident wrong results.");
  app.option_defaults()->always_capture_default();
  app.add_option("--seed", options.first_seed, "The first problem's seed");
  app.add_option("--count", options.problem_count, "The number of problems");
  app.add_option("--max-rows", options.max_row_count, "The most rows in a problem")
      ->check(CLI::Range(30, 100'000'000));
  app.add_option("--filter", options.filter, "Fit only the problems whose name contains this");
  app.add_flag("--all", options.lists_all, "List every problem, and not only the failures");
  app.add_option("--tolerance", options.tolerance,
                 "Standard errors by which a short sweep may miss a target");
  CLI11_PARSE(app, argc, argv);
  return driftfield::calibration::RunSweep(options) ? 0 : 1;
}
