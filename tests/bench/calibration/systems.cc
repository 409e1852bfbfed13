// The kinds of system in the sweep.

#include "tests/bench/calibration/problem.h"

namespace driftfield::calibration {
namespace {

void SetSystem(Problem& problem, Index state_size, double rate, double noise, StateFunction drift) {
  problem.state_size = state_size;
  problem.rate = rate;
  problem.drift = std::move(drift);
  State amplitudes = State::Constant(state_size, noise);
  if (problem.order == 2) amplitudes.head(state_size / 2).setZero();
  problem.noise = [amplitudes](const State&) { return amplitudes; };
}

// Its symmetric part is negative definite, so it is stable.
Matrix DrawStableMatrix(Index d, double density, Random& random) {
  const Matrix couplings =
      Matrix::NullaryExpr(
          d, d, [&] { return random.DrawUniform() < density ? random.DrawNormal() : 0; }) /
      std::sqrt(d);
  return 0.4 * (couplings - couplings.transpose()) - 0.25 * couplings * couplings.transpose() -
         0.6 * Matrix::Identity(d, d);
}

void SetLinearSystem(Problem& problem, const Matrix& matrix, double rate) {
  SetSystem(problem, matrix.rows(), rate, 1,
            [matrix](const State& x) -> State { return matrix.lazyProduct(x); });
}

void DrawSmallLinear(Problem& problem, Random& random) {
  SetLinearSystem(problem, DrawStableMatrix(random.DrawIndex(1, 3), 1, random), 1.5);
}

void DrawLargeLinear(Problem& problem, Random& random) {
  const Index d = random.DrawIndex(4, kMaxStateSize);
  SetLinearSystem(problem, DrawStableMatrix(d, random.DrawUniform(0.1, 1.5), random), 1.5);
}

void DrawMeanField(Problem& problem, Random& random) {
  const double coupling = random.DrawUniform(0.5, 1.8);
  const double cubic = random.DrawUniform() < 0.5 ? 0 : 0.2;
  SetSystem(problem, random.DrawIndex(4, kMaxStateSize), 2.5, 1, [=](const State& x) -> State {
    return coupling * x.mean() - 2 * x.array() - cubic * x.array().cube();
  });
}

void DrawCoupledWells(Problem& problem, Random& random) {
  const Index d = random.DrawUniform() < 0.6 ? 1 : random.DrawIndex(2, 8);
  SetSystem(problem, d, 3, random.DrawUniform(0.5, 1), [d](const State& x) {
    State drift = x.array() - x.array().cube();
    drift.tail(d - 1) += 0.4 * (x.head(d - 1) - x.tail(d - 1));
    return drift;
  });
}

void DrawSaturatingForce(Problem& problem, Random& random) {
  const double slope = random.DrawUniform(1, 3);
  const double ripple = random.DrawUniform(0, 0.5);
  SetSystem(problem, 1, slope + 1, 1, [=](const State& x) -> State {
    return ripple * (3 * x.array()).sin() - (slope * x.array()).tanh() - 0.1 * x.array();
  });
}

void DrawLimitCycle(Problem& problem, Random& random) {
  const double frequency = random.DrawUniform(0.5, 3);
  SetSystem(problem, 2, 2 + frequency, random.DrawLogUniform(0.05, 0.7),
            [=](const State& x) -> State {
              return (1 - x.squaredNorm()) * x + frequency * Eigen::Vector2d(-x[1], x[0]);
            });
}

void DrawLorenz(Problem& problem, Random& random) {
  SetSystem(problem, 3, 15, random.DrawLogUniform(0.03, 0.5), [](const State& x) -> State {
    return Eigen::Vector3d(10 * (x[1] - x[0]), x[0] * (28 - 10 * x[2]) - x[1],
                           10 * x[0] * x[1] - 8.0 / 3 * x[2]);
  });
}

void DrawNetwork(Problem& problem, Random& random) {
  const Index d = random.DrawIndex(2, 4);
  const Matrix weights = 1.2 / std::sqrt(d) * random.DrawNormals(d, d);
  SetSystem(problem, d, 2.5, 0.8, [weights](const State& x) -> State {
    return weights.lazyProduct(State(x.array().tanh())) - x;
  });
}

void DrawRotor(Problem& problem, Random& random) {
  const double torque = random.DrawUniform(0, 1.5);
  SetSystem(problem, 1, 1.5, random.DrawUniform(0.5, 1.2),
            [=](const State& x) -> State { return torque - x.array().sin(); });
  problem.period = 2 * M_PI;
}

void DrawSquareRootProcess(Problem& problem, Random& random) {
  SetSystem(problem, 1, 1.5, 0, [](const State& x) -> State { return 1 - x.array(); });
  problem.noise = [amplitude = random.DrawUniform(0.3, 0.9)](const State& x) -> State {
    return amplitude * x.cwiseAbs().cwiseSqrt();
  };
}

void DrawRandomWalk(Problem& problem, Random& random) {
  SetSystem(problem, random.DrawIndex(1, 3), 1, 0.3, [](const State& x) -> State { return 0 * x; });
}

void DrawOscillator(Problem& problem, Random& random) {
  const double friction = random.DrawUniform(0.3, 1.5);
  const double cubic = random.DrawUniform() < 0.5 ? 0 : 0.5;
  problem.order = 2;
  SetSystem(problem, 2, 2, 1, [=](const State& x) -> State {
    return Eigen::Vector2d(x[1], -x[0] - cubic * std::pow(x[0], 3) - friction * x[1]);
  });
}

}  // namespace

const std::vector<SystemKind> kSystems = {
    {"small_linear", 4, DrawSmallLinear},
    {"large_linear", 2, DrawLargeLinear},
    {"mean_field", 1, DrawMeanField},
    {"coupled_wells", 3, DrawCoupledWells},
    {"saturating_force", 2, DrawSaturatingForce},
    {"limit_cycle", 1.5, DrawLimitCycle},
    {"lorenz", 0.5, DrawLorenz},
    {"network", 1, DrawNetwork},
    {"rotor", 1, DrawRotor},
    {"square_root", 1, DrawSquareRootProcess},
    {"random_walk", 1, DrawRandomWalk},
    {"oscillator", 2, DrawOscillator},
};

}  // namespace driftfield::calibration
