#include "core/estimation/paper/search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "core/numerics/order_statistics.h"

namespace driftfield::paper {
namespace {

constexpr int kScanCentres = 128;
constexpr int kMinCentres = 16;
constexpr int kMaxCentres = 512;

// Ridges are powers of sqrt(10). Below the minimum, the normal equations lose all precision.
constexpr int kMinRidgePower = -30;
constexpr int kMaxRidgePower = 4;

// Bandwidths, in median squared distances.
constexpr double kMaxRelativeBandwidth = 100;
constexpr double kMinRelativeBandwidth = 1e-4;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double ComputeRidge(int power) { return std::pow(10, power / 2.0); }

// Among the distinct pairs of a tenth of the samples.
double ComputeSquaredDistanceQuantile(const Problem& problem, double fraction) {
  const Rows points = problem.Subsample(std::clamp<Index>(problem.samples.size() / 10, 50, 500));
  std::vector<double> squares;
  for (Index i = 0; i < points.rows(); ++i) {
    for (Index j = 0; j < i; ++j) {
      const double square = (points.row(i) - points.row(j)).squaredNorm();
      if (square > 0) squares.push_back(square);
    }
  }
  if (squares.empty()) return 1;
  return SelectOrderStatistic(squares, static_cast<Index>(fraction * (squares.size() - 1.0)));
}

class HyperparameterSearch {
 public:
  HyperparameterSearch(const Problem& problem, const PaperOptions& options)
      : problem_(problem), fixed_(options), median_(ComputeSquaredDistanceQuantile(problem, 0.5)) {
    if (options.eta) {
      const double bandwidth = ComputeRuleBandwidth(problem, *options.eta);
      fixed_.kernel_bandwidth = options.kernel_bandwidth.value_or(bandwidth);
      fixed_.markov_bandwidth = options.markov_bandwidth.value_or(bandwidth);
    }
  }

  Settings Run(const std::optional<Settings>& start) {
    best_ = start.value_or(Settings{kMaxRelativeBandwidth / 10 * median_, 0, 1e-10, kScanCentres});
    best_ = {fixed_.kernel_bandwidth.value_or(best_.kernel_bandwidth),
             fixed_.markov_bandwidth.value_or(0), fixed_.ridge.value_or(best_.ridge),
             CapCentreCount(fixed_.centres.value_or(best_.centres))};
    TrySettings(best_);
    if (!start) ScanBandwidths();
    RefineBandwidth(start ? 2 : std::pow(10, 0.25));
    RefineCentreCount();
    TryMarkovBandwidths();
    return best_;
  }

 private:
  int CapCentreCount(int centres) const {
    return static_cast<int>(std::min<Index>(centres, problem_.samples.size()));
  }

  // The loss may have one local minimum for each scale in the drift, so a local search is not
  // enough.
  void ScanBandwidths() {
    if (fixed_.kernel_bandwidth) return;
    const double min_bandwidth = median_ * (problem_.samples.features.cols() > 2 ? 1e-2 : 1e-3);
    for (Settings settings = best_; settings.kernel_bandwidth > 1.01 * min_bandwidth;) {
      settings.kernel_bandwidth /= std::sqrt(10);
      settings.ridge = last_ridge_;
      TrySettings(settings);
    }
  }

  void RefineBandwidth(double factor) {
    if (fixed_.kernel_bandwidth) return;
    const auto step = [&](double multiplier) {
      Settings settings = best_;
      settings.kernel_bandwidth *= multiplier;
      const double relative = settings.kernel_bandwidth / median_;
      return relative >= kMinRelativeBandwidth && relative <= kMaxRelativeBandwidth &&
             TrySettings(settings);
    };
    for (const double multiplier : {1 / factor, factor}) {
      bool moved = false;
      while (step(multiplier)) moved = true;
      if (moved) return;
    }
  }

  // More centres slow every evaluation, so they must reduce the loss by more than the expected cost
  // of one spurious parameter.
  void RefineCentreCount() {
    if (fixed_.centres) return;
    const double margin = 1 / static_cast<double>(problem_.samples.size());
    const auto resize = [&](int centres, double gain) {
      Settings settings = best_;
      settings.centres = centres;
      return centres != best_.centres && TrySettings(settings, gain);
    };
    bool grew = false;
    while (best_.centres < kMaxCentres && resize(CapCentreCount(2 * best_.centres), margin)) {
      grew = true;
      RefineBandwidth(2);
    }
    while (!grew && best_.centres >= 2 * kMinCentres && resize(best_.centres / 2, -margin / 4)) {
    }
  }

  void TryMarkovBandwidths() {
    if (fixed_.markov_bandwidth) return;
    const double margin = 1 / static_cast<double>(problem_.samples.size());
    for (const double eta : {0.1, 0.5}) {
      Settings settings = best_;
      settings.markov_bandwidth = ComputeRuleBandwidth(problem_, eta);
      if (!TrySettings(settings, margin)) return;
    }
  }

  // Optimizes the ridge for the other settings, and accepts them if the loss falls by more than
  // `gain`.
  bool TrySettings(Settings settings, double gain = 0) {
    const Regression regression(problem_, settings);
    const double loss = fixed_.ridge ? regression.ComputeLosses({settings.ridge})[0]
                                     : ChooseRidge(regression, settings.ridge);
    last_ridge_ = settings.ridge;
    if (!(loss < best_loss_ - gain)) return false;
    best_ = settings;
    best_loss_ = loss;
    return true;
  }

  // Widens a window of ridges until the best is inside it, and returns its loss.
  static double ChooseRidge(const Regression& regression, double& ridge) {
    std::map<int, double> losses;
    int best = static_cast<int>(
        std::clamp<double>(std::rint(2 * std::log10(ridge)), kMinRidgePower, kMaxRidgePower));
    const auto explore = [&](std::initializer_list<int> offsets) {
      std::vector<int> powers;
      std::vector<double> ridges;
      for (const int offset : offsets) {
        const int power = best + offset;
        if (power < kMinRidgePower || power > kMaxRidgePower) continue;
        if (losses.contains(power)) continue;
        powers.push_back(power);
        ridges.push_back(ComputeRidge(power));
      }
      if (powers.empty()) return false;
      const Vector found = regression.ComputeLosses(ridges);
      for (Index i = 0; i < found.size(); ++i) losses[powers[i]] = found[i];
      // On ties, including infinite losses, prefer the largest ridge.
      best = std::min_element(losses.rbegin(), losses.rend(), [](const auto& a, const auto& b) {
               return a.second < b.second;
             })->first;
      return true;
    };
    while (explore({-4, -2, 0, 2, 4})) {
    }
    explore({-1, 1});
    ridge = ComputeRidge(best);
    return losses[best];
  }

  const Problem& problem_;
  PaperOptions fixed_;
  double median_;
  Settings best_;
  double best_loss_ = kInfinity;
  double last_ridge_ = 1;
};

}  // namespace

double ComputeRuleBandwidth(const Problem& problem, double eta) {
  return ComputeSquaredDistanceQuantile(problem, eta) / std::log(1e14);
}

Settings SelectHyperparameters(const Problem& problem, const PaperOptions& options,
                               const std::optional<Settings>& start) {
  return HyperparameterSearch(problem, options).Run(start);
}

}  // namespace driftfield::paper
