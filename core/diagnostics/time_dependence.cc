#include "core/diagnostics/time_dependence.h"

#include <fmt/core.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>
#include <unsupported/Eigen/FFT>

#include "core/diagnostics/normal_equations.h"
#include "core/numerics/order_statistics.h"
#include "core/numerics/products.h"
#include "core/numerics/significance.h"

namespace driftfield {
namespace {

constexpr Index kMinTimedRowCount = 100;
constexpr double kMaxTimeCellCount = 8192;
// In the record. A slower cycle cannot be told from a trend.
constexpr double kMinCycleCount = 3.5;
// Of a fit without a cycle, over all outputs, scores and frequencies.
constexpr double kCycleFalseAlarmRate = 0.002;
// p = 0.002 for one degree of freedom. Near a random walk the statistic has a heavier tail
// (Dickey-Fuller), so the second is added, over the number of relaxation times in the record.
constexpr double kDriftTrendChiSquare = 9.5;
constexpr double kUnitRootChiSquare = 50;
// Higher, since a variance that depends on the state in an unfitted way varies slowly too.
constexpr double kVarianceTrendChiSquare = 24;
// The estimated low-frequency power of white scores is below this in about 19 records of 20.
constexpr double kMaxWhiteBackground = 1.7;
// Of the variance of the residuals, from one end of the record to the other.
constexpr double kMinVarianceTrend = 0.25;

// Under a right model, each score has mean zero given the past.
enum class Score { kDriftOffset, kDriftSlope, kVariance };

struct TimeFinding {
  TestResult test;
  const TimedResiduals* output = nullptr;
  Score score = Score::kDriftOffset;
  double period = 0;

  double margin() const { return output == nullptr ? 0 : test.statistic / test.threshold; }
};

Eigen::ArrayXd StandardizeSeries(const Eigen::ArrayXd& values) {
  const Eigen::ArrayXd centred = values - values.mean();
  return centred / std::sqrt(centred.square().mean() + 1e-300);
}

// Bounded, so that a few outliers give no finding.
Eigen::ArrayXd ComputeScores(const TimedResiduals& output, Score score) {
  const Eigen::ArrayXd residuals = StandardizeSeries(output.residuals).max(-4).min(4);
  if (score == Score::kVariance) return residuals.square().min(9);
  if (score == Score::kDriftOffset) return residuals;
  return residuals * StandardizeSeries(output.values).max(-3).min(3);
}

// |sum of score x exp(-2 pi i f t)|^2 / the number of rows, which has mean 1 for white scores.
class Periodogram {
 public:
  Periodogram(const Eigen::ArrayXd& times, const Eigen::ArrayXd& scores, double time_step) {
    // It keeps a plan for each size, which is a power of 2 up to 4 kMaxTimeCellCount.
    thread_local Eigen::FFT<double> transform({}, Eigen::FFT<double>::HalfSpectrum);
    const double start = times.minCoeff();
    span_ = times.maxCoeff() - start + time_step;
    const double cell_width = time_step * std::ceil(span_ / time_step / kMaxTimeCellCount);
    // Zeros double the length, so that no peak falls between two frequencies.
    std::vector<double> cells(std::bit_ceil(static_cast<std::size_t>(2 * span_ / cell_width + 2)));
    for (Index i = 0; i < times.size(); ++i)
      cells[std::lround((times[i] - start) / cell_width)] += scores[i];
    std::vector<std::complex<double>> spectrum;
    transform.fwd(spectrum, cells);
    powers_ = Eigen::ArrayXcd::Map(spectrum.data(), std::ssize(cells) / 2).abs2() /
              static_cast<double>(times.size());
    bins_per_cycle_ = static_cast<double>(cells.size()) * cell_width / span_;
  }

  // Frequencies count cycles in the record.
  double span() const { return span_; }
  double GetMaxFrequency() const {
    return static_cast<double>(powers_.size() - 1) / bins_per_cycle_;
  }
  double GetPower(double frequency) const {
    return powers_[std::lround(frequency * bins_per_cycle_)];
  }

  // The frequency of the highest power above kMinCycleCount, by a parabola through three bins.
  double FindPeak() const {
    const auto first = static_cast<Index>(std::ceil(kMinCycleCount * bins_per_cycle_));
    Index peak = 0;
    powers_.segment(first, powers_.size() - 1 - first).maxCoeff(&peak);
    const Eigen::Array3d roots = powers_.segment<3>(first + peak - 1).sqrt();
    const double offset =
        (roots[2] - roots[0]) / (2 * (2 * roots[1] - roots[0] - roots[2]) + 1e-300);
    return (static_cast<double>(first + peak) + std::clamp(offset, -0.5, 0.5)) / bins_per_cycle_;
  }

  // A chi-square with 2 degrees of freedom, if there is no cycle at `frequency`.
  double ComputePeakChiSquare(double frequency) const {
    return 2 * GetPower(frequency) / EstimateBackground(frequency);
  }

  // The mean power around `frequency` without a peak there. The narrow mean follows a steep or a
  // resonant spectrum, and the wide median is more precise.
  double EstimateBackground(double frequency) const {
    constexpr int kNarrowRadius = 8;
    constexpr int kWideRadius = 60;
    constexpr std::size_t kMinPreciseCount = 40;
    std::vector<double> wide;
    Eigen::Array2d narrow = Eigen::Array2d::Zero();  // The sum and the count.
    for (int offset = -kWideRadius; offset <= kWideRadius; ++offset) {
      const double other = frequency + offset;
      if (std::abs(offset) < 2 || other < 1 || other > GetMaxFrequency()) continue;
      wide.push_back(GetPower(other));
      if (std::abs(offset) <= kNarrowRadius) narrow += Eigen::Array2d(wide.back(), 1);
    }
    if (narrow[1] == 0) return 1;
    return std::max({narrow[0] / narrow[1], SelectMedian(wide) / std::numbers::ln2,
                     wide.size() < kMinPreciseCount ? 1 : 0.5});
  }

 private:
  double span_;
  double bins_per_cycle_;
  Eigen::ArrayXd powers_;
};

bool IsHarmonicOfSeason(const System& system, double frequency, double span) {
  return std::ranges::any_of(system.covariates, [&](const Covariate& covariate) {
    return covariate.is_time() && covariate.period > 0 &&
           std::abs(std::remainder(frequency, span / covariate.period)) < 1;
  });
}

// The score test of a term that is linear in the time, for the `scores` of that kind. A fit without
// it absorbs the part that a function of the value explains, so a cubic is partialled out.
TestResult TestLinearTrend(const TimedResiduals& output, const Eigen::ArrayXd& scores, Score score,
                           double output_count) {
  const Eigen::ArrayXd times = StandardizeSeries(output.times);
  const auto row_count = static_cast<double>(times.size());
  if (score == Score::kVariance) {
    const double sum = (times * scores).sum();
    // Uniform times span sqrt(12) standard deviations, and z^2 has the standard deviation sqrt(2).
    if (std::sqrt(24) * std::abs(sum) / row_count < kMinVarianceTrend) return {};
    return {sum * sum / row_count, kVarianceTrendChiSquare, row_count};
  }
  const Eigen::ArrayXd values = StandardizeSeries(output.values).max(-4).min(4);
  const Index trend_index = score == Score::kDriftOffset ? 4 : 5;
  Matrix columns(times.size(), 7);
  columns << Vector::Ones(times.size()), values, values.square(), values.cube(), times,
      times * values, ComputeScores(output, Score::kDriftOffset);
  const NormalEquations equations{ComputeGram(columns), row_count};
  // About the rate of mean reversion times the record's duration.
  const double relaxation_count =
      (values.tail(values.size() - 1) - values.head(values.size() - 1)).square().sum() / 2;
  return TestMaxChiSquare((equations.ComputeExplainedChiSquare(trend_index + 1) -
                           equations.ComputeExplainedChiSquare(trend_index)) /
                              equations.ComputeMeanSquaredResidual(),
                          output_count,
                          kDriftTrendChiSquare + kUnitRootChiSquare / relaxation_count, row_count);
}

std::string DescribeTimeFinding(const TimeFinding& finding, double median_time_step) {
  constexpr double kMaxResamplingFactor = 10.5;
  const std::string subject =
      fmt::format("The {} of {}", finding.score == Score::kVariance ? "diffusion" : "drift",
                  finding.output->name);
  const std::string test = fmt::format("chi-square {:.0f}, threshold {:.0f}",
                                       finding.test.statistic, finding.test.threshold);
  if (finding.period == 0) {
    return fmt::format(
        "{} has a trend in time ({}), which can bias the rates. Fit it with --trend (in Python, "
        "trend=True).",
        subject, test);
  }
  return fmt::format(
      "{0} has a cycle of period about {1:.4g} ({2}), which can bias the rates. Fit it with "
      "--season {1:.4g} (in Python, season={1:.4g}), or with the exact period if you know it.{3}",
      subject, finding.period, test,
      finding.period < kMaxResamplingFactor * median_time_step
          ? " Values that were interpolated to a finer step have such a cycle too; then fit the "
            "original rows."
          : "");
}

constexpr std::array kScores = {Score::kDriftOffset, Score::kDriftSlope, Score::kVariance};

struct TimeFindings {
  TimeFinding cycle;
  TimeFinding trend;
};

TimeFindings TestScore(const System& system, const TimedResiduals& output, Score score,
                       double output_count, double median_time_step) {
  if (output.times.size() < kMinTimedRowCount) return {};
  const Eigen::ArrayXd scores = StandardizeSeries(ComputeScores(output, score));
  const Periodogram periodogram(output.times, scores, median_time_step);
  if (periodogram.GetMaxFrequency() < 2 * kMinCycleCount) return {};
  TimeFindings findings;
  if (const double frequency = periodogram.FindPeak();
      !IsHarmonicOfSeason(system, frequency, periodogram.span())) {
    // A continuous search has about twice as many independent frequencies.
    const double test_count = 2 * periodogram.GetMaxFrequency() * kScores.size() * output_count;
    findings.cycle = {
        {periodogram.ComputePeakChiSquare(frequency),
         2 * std::log(test_count / kCycleFalseAlarmRate), static_cast<double>(scores.size())},
        &output,
        score,
        periodogram.span() / frequency};
  }
  // A score is a product of residuals and values. If both have a cycle, it has one of half the
  // period. A season includes its harmonics, so the longer period is the safe advice.
  if (TimeFinding& cycle = findings.cycle; cycle.test.IsSignificant()) {
    const Periodogram values(output.times, StandardizeSeries(output.values), median_time_step);
    if (values.ComputePeakChiSquare(values.span() / (2 * cycle.period)) >
        -2 * std::log(kCycleFalseAlarmRate))
      cycle.period *= 2;
  }
  const bool has_trend = std::ranges::any_of(system.covariates, [](const Covariate& covariate) {
    return covariate.is_time() && covariate.period == 0;
  });
  if (has_trend) return findings;
  findings.trend = {TestLinearTrend(output, scores, score, output_count), &output, score};
  if (const double background = periodogram.EstimateBackground(1); background > kMaxWhiteBackground)
    findings.trend.test.statistic /= background;
  return findings;
}

}  // namespace

void AddTimeDependenceVerdict(const System& system, const std::vector<TimedResiduals>& outputs,
                              double median_time_step, std::vector<Verdict>& verdicts) {
  std::vector<TimeFindings> all_findings(outputs.size() * kScores.size());
  tbb::parallel_for(std::size_t{0}, all_findings.size(), [&](std::size_t i) {
    all_findings[i] = TestScore(system, outputs[i / kScores.size()], kScores[i % kScores.size()],
                                static_cast<double>(outputs.size()), median_time_step);
  });
  TimeFinding cycle;
  TimeFinding trend;
  const auto keep_larger = [](const TimeFinding& candidate, TimeFinding& best) {
    if (candidate.test.IsSignificant() && candidate.margin() > best.margin()) best = candidate;
  };
  // Regular calendar gaps give the variance a cycle, and have a verdict of their own.
  const bool has_gaps = HasVerdict(verdicts, VerdictKind::kUnevenSampling);
  for (const TimeFindings& findings : all_findings) {
    if (!has_gaps || findings.cycle.score != Score::kVariance) keep_larger(findings.cycle, cycle);
    keep_larger(findings.trend, trend);
  }

  for (const TimeFinding& finding : {cycle, trend}) {
    if (finding.output == nullptr) continue;
    auto verdict = std::ranges::find(verdicts, VerdictKind::kChangingDynamics, &Verdict::kind);
    if (verdict == verdicts.end())
      verdict = verdicts.insert(verdict, {VerdictKind::kChangingDynamics});
    if (std::ranges::count(verdict->subjects, finding.output->name) == 0)
      verdict->subjects.push_back(finding.output->name);
    verdict->message +=
        (verdict->message.empty() ? "" : " ") + DescribeTimeFinding(finding, median_time_step);
  }
}

}  // namespace driftfield
