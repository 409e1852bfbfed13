#include "core/analysis/markov_chain.h"

#include <algorithm>
#include <cmath>

namespace driftfield {
namespace {

constexpr double kMinChainValue = 1e-300;

// The chain with each state eliminated in turn, in the order of the ranks.
class BandedElimination {
 public:
  // A state whose entry of `cores` is not negative absorbs. `cores` may be empty.
  BandedElimination(const MarkovChain& chain, const std::vector<int>& cores)
      : size_(chain.state_count), pivots_(Vector::Zero(size_)) {
    for (const ChainEdge& edge : chain.edges)
      bandwidth_ = std::max(bandwidth_, std::abs(chain.ranks[edge.from] - chain.ranks[edge.to]));
    rates_.setZero(size_, 2 * bandwidth_ + 1);
    // Until a state is eliminated, its pivot holds its rate of absorption.
    const auto add_rate = [&](Index from, Index to, double rate) {
      if (!cores.empty() && cores[from] >= 0) return;
      const bool is_absorbed = !cores.empty() && cores[to] >= 0;
      (is_absorbed ? pivots_[chain.ranks[from]] : GetRate(chain.ranks[from], chain.ranks[to])) +=
          rate;
    };
    for (const ChainEdge& edge : chain.edges) {
      add_rate(edge.from, edge.to, edge.forward_rate);
      add_rate(edge.to, edge.from, edge.backward_rate);
    }
    for (Index k = 0; k < size_; ++k) Eliminate(k);
  }

  // The logarithms of unnormalized stationary probabilities, by rank.
  Vector SolveLogStationary() {
    Vector values = Vector::Ones(size_);
    Vector logarithms = Vector::Zero(size_);
    double log_scale = 0;
    for (Index k = size_ - 2; k >= 0; --k) {
      values[k] = std::clamp(SumInflow(values, k) / pivots_[k], kMinChainValue, 1 / kMinChainValue);
      logarithms[k] = std::log(values[k]) + log_scale;
      // Only this window is read again. Rescaling it prevents overflow.
      auto window = values.segment(k, std::min(bandwidth_, size_ - k));
      if (const double max = window.maxCoeff(); max > 1e30 || max < 1e-30) {
        window /= max;
        log_scale += std::log(max);
      }
    }
    return logarithms;
  }

  // The stationary mass in each state, by rank, when `values` flow in per unit of time.
  Vector SolveOccupation(Vector values) {
    for (Index k = 0; k < size_; ++k)
      values.segment(k + 1, CountLater(k)) += values[k] / pivots_[k] * GetLaterRates(k, k);
    for (Index k = size_ - 1; k >= 0; --k)
      values[k] = (values[k] + SumInflow(values, k)) / pivots_[k];
    return values;
  }

 private:
  Index CountLater(Index k) const { return std::min(bandwidth_, size_ - 1 - k); }
  double& GetRate(Index from, Index to) { return rates_(from, bandwidth_ + to - from); }

  // From `from` to the states in the band after k.
  Eigen::Map<Vector> GetLaterRates(Index from, Index k) {
    return {&GetRate(from, k) + 1, CountLater(k)};
  }

  void Eliminate(Index k) {
    const double absorption = pivots_[k];
    pivots_[k] = std::max(absorption + GetLaterRates(k, k).sum(), kMinChainValue);
    for (Index i = k + 1; i <= k + CountLater(k); ++i) {
      const double factor = GetRate(i, k) / pivots_[k];
      if (factor == 0) continue;
      GetLaterRates(i, k) += factor * GetLaterRates(k, k);
      pivots_[i] += factor * absorption;
    }
  }

  double SumInflow(const Vector& values, Index k) {
    double sum = 0;
    for (Index i = k + 1; i <= k + CountLater(k); ++i) sum += values[i] * GetRate(i, k);
    return sum;
  }

  Index size_;
  Index bandwidth_ = 1;
  Rows rates_;
  Vector pivots_;
};

}  // namespace

Vector MarkovChain::SolveLogStationary() const {
  Eigen::ArrayXd logarithms = BandedElimination(*this, {}).SolveLogStationary()(ranks);
  logarithms -= logarithms.maxCoeff();
  return logarithms - std::log(logarithms.exp().sum());
}

Matrix MarkovChain::ComputeCoreRates(const Vector& probabilities, const std::vector<int>& cores,
                                     int core_count) const {
  BandedElimination elimination(*this, cores);
  const auto for_each_rate = [&](const auto& visit) {
    for (const ChainEdge& edge : edges) {
      visit(edge.from, edge.to, edge.forward_rate);
      visit(edge.to, edge.from, edge.backward_rate);
    }
  };
  Matrix rates = Matrix::Zero(core_count, core_count);
  for (int core = 0; core < core_count; ++core) {
    Vector inflow = Vector::Zero(state_count);
    for_each_rate([&](Index from, Index to, double rate) {
      if (cores[from] == core && cores[to] < 0) inflow[ranks[to]] += probabilities[from] * rate;
    });
    // The probability of being in each state, with `core` as the last core visited.
    Vector masses = elimination.SolveOccupation(std::move(inflow))(ranks);
    for (Index state = 0; state < state_count; ++state) {
      if (cores[state] == core) masses[state] = probabilities[state];
    }
    for_each_rate([&](Index from, Index to, double rate) {
      if (cores[to] >= 0 && cores[to] != core) rates(core, cores[to]) += masses[from] * rate;
    });
    rates.row(core) /= std::max(masses.sum(), kMinChainValue);
  }
  return rates;
}

}  // namespace driftfield
