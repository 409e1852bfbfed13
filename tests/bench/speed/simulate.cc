// Writes one track of a test system to standard output, as doubles. NumPy would take minutes over
// ten million steps. The drifts are those of cases.py.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <vector>

namespace {

using State = std::vector<double>;
using Drift = std::function<void(const State& x, State& rate)>;

State MakeDenseCoupling(std::size_t dimension) {
  State coupling(dimension * dimension);
  for (std::size_t i = 0; i < coupling.size(); ++i) {
    coupling[i] = std::sin(std::pow(i + 1, 2)) / std::sqrt(dimension);
  }
  return coupling;
}

const std::map<std::string, Drift> kDrifts = {
    {"double_well", [](const State& x, State& rate) { rate[0] = x[0] - x[0] * x[0] * x[0]; }},
    {"soft_well", [](const State& x, State& rate) { rate[0] = 2 * std::tanh(x[0]) - x[0]; }},
    {"lorenz63",
     [](const State& x, State& rate) {
       rate = {10 * (x[1] - x[0]), x[0] * (28 - x[2]) - x[1], x[0] * x[1] - 8.0 / 3 * x[2]};
     }},
    {"lorenz96",
     [](const State& x, State& rate) {
       const std::size_t d = x.size();
       for (std::size_t i = 0; i < d; ++i) {
         rate[i] = (x[(i + 1) % d] - x[(i + d - 2) % d]) * x[(i + d - 1) % d] - x[i] + 8;
       }
     }},
    {"thomas",
     [](const State& x, State& rate) {
       for (std::size_t i = 0; i < x.size(); ++i) {
         rate[i] = std::sin(x[(i + 1) % x.size()]) - 0.2 * x[i];
       }
     }},
    {"forced_lorenz63",
     [](const State& x, State& rate) {
       rate = {10 * (x[1] - x[0]), x[0] * (28 - x[2]) - x[1] + 10 * x[3],
               x[0] * x[1] - 8.0 / 3 * x[2] + 2 * x[0] * x[4], -0.5 * x[3], -0.5 * x[4]};
     }},
    {"independent_linear",
     [](const State& x, State& rate) { std::ranges::transform(x, rate.begin(), std::negate()); }},
    {"dense_linear",
     [](const State& x, State& rate) {
       static const State coupling = MakeDenseCoupling(x.size());
       for (std::size_t i = 0; i < x.size(); ++i) {
         rate[i] = std::inner_product(x.begin(), x.end(), &coupling[i * x.size()], -x[i]);
       }
     }},
};

// The state holds the positions, and then their velocities.
const std::map<std::string, Drift> kSecondOrderDrifts = {
    {"oscillator",
     [](const State& x, State& rate) {
       rate = {x[1], -x[0] - 0.5 * x[1]};
     }},
    {"van_der_pol",
     [](const State& x, State& rate) {
       rate = {x[1], (1 - x[0] * x[0]) * x[1] - x[0]};
     }},
    {"coupled_duffing",
     [](const State& x, State& rate) {
       const std::size_t d = x.size() / 2;
       for (std::size_t i = 0; i < d; ++i) {
         rate[i] = x[d + i];
         rate[d + i] = 0.5 * x[(i + 1) % d] - x[i] - x[i] * x[i] * x[i] - 0.5 * x[d + i];
       }
     }},
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 7 || !(kDrifts.contains(argv[1]) || kSecondOrderDrifts.contains(argv[1]))) {
    std::fputs("usage: simulate_track SYSTEM DIMENSION ROWS STEP NOISE SEED\n", stderr);
    return 2;
  }
  const bool is_second_order = kSecondOrderDrifts.contains(argv[1]);
  const Drift& drift = (is_second_order ? kSecondOrderDrifts : kDrifts).at(argv[1]);
  const std::size_t dimension = std::stoul(argv[2]);
  const long rows = std::stol(argv[3]);
  // With n substeps, the noise that a position gains in one row has a relative error of 1 / (2
  // n^2).
  const long substep_count = is_second_order ? 8 : 1;
  const std::size_t first_noisy_index = is_second_order ? dimension / 2 : 0;
  const double step = std::stod(argv[4]) / static_cast<double>(substep_count);
  std::normal_distribution<double> half_step_noise(0, std::stod(argv[5]) * std::sqrt(step / 2));
  std::mt19937_64 random(std::stoull(argv[6]));

  State x(dimension, 1.0);
  State stage_state(dimension);
  std::array<State, 4> slopes = {x, x, x, x};
  constexpr long kBurnInRows = 1000;
  constexpr std::array kStageOffsets = {0.0, 0.5, 0.5, 1.0};
  // Half the noise, a Runge-Kutta step, and the other half: weak order 2, and order 4 in the drift.
  const auto add_noise = [&] {
    for (std::size_t i = first_noisy_index; i < dimension; ++i) x[i] += half_step_noise(random);
  };
  for (long substep = -kBurnInRows * substep_count; substep < rows * substep_count; ++substep) {
    add_noise();
    drift(x, slopes[0]);
    for (int stage = 1; stage < 4; ++stage) {
      for (std::size_t i = 0; i < dimension; ++i) {
        stage_state[i] = x[i] + kStageOffsets[stage] * step * slopes[stage - 1][i];
      }
      drift(stage_state, slopes[stage]);
    }
    for (std::size_t i = 0; i < dimension; ++i) {
      x[i] += step / 6 * (slopes[0][i] + 2 * (slopes[1][i] + slopes[2][i]) + slopes[3][i]);
    }
    add_noise();
    if (substep < 0 || substep % substep_count != 0) continue;
    if (std::fwrite(x.data(), sizeof(double), dimension, stdout) != dimension) return 1;
  }
}
