// Streams a simulated noisy Lorenz 63 to a server, and prints what it learned beside the truth.
//   lorenz_demo [ADDRESS]
#include <driftfield/client.h>
#include <fmt/core.h>

#include <cmath>
#include <random>

namespace {

using driftfield::Index;
using driftfield::Rows;
using State = Eigen::RowVector3d;

constexpr char kModel[] = "lorenz-demo";
constexpr double kStep = 0.01;
constexpr double kNoise = 0.5;

State ComputeLorenzDrift(const State& s) {
  return {10 * (s.y() - s.x()), s.x() * (28 - s.z()) - s.y(), s.x() * s.y() - 8.0 / 3 * s.z()};
}

// Stands in for an experiment: each call gives the next rows of one track.
class Experiment {
 public:
  Rows Observe(Index rows) {
    constexpr int kSubsteps = 20;
    constexpr double kSubstep = kStep / kSubsteps;
    std::normal_distribution<double> noise(0, kNoise * std::sqrt(kSubstep));
    Rows track(rows, 3);
    for (auto row : track.rowwise()) {
      for (int i = 0; i < kSubsteps; ++i) {  // Heun's scheme.
        const State increment{noise(random_), noise(random_), noise(random_)};
        const State slope = ComputeLorenzDrift(state_);
        state_ +=
            kSubstep / 2 * (slope + ComputeLorenzDrift(state_ + kSubstep * slope + increment)) +
            increment;
      }
      row = state_;
    }
    return track;
  }

 private:
  std::mt19937_64 random_{63};
  State state_{1, 1, 25};
};

std::string FormatState(const State& s) {
  return fmt::format("{:8.2f}{:8.2f}{:8.2f}", s.x(), s.y(), s.z());
}

void PrintEquations(const driftfield::Description& description) {
  fmt::print("\nThe truth:\n  dx/dt = 10 (y - x)\n  dy/dt = 28 x - y - x z\n");
  fmt::print("  dz/dt = x y - 2.667 z\n  D = G G'/2 = {}\n", kNoise * kNoise / 2);
  fmt::print("\nLearned from {} noisy rows, with no settings:\n", description.rows);
  for (const driftfield::Equation& equation : description.equations) {
    fmt::print("  d{}/dt ={}", equation.subject, equation.closed_form ? "" : " no polynomial");
    for (const auto& term : equation.terms) fmt::print(" {:+.3f} {}", term.coefficient, term.term);
    fmt::print(",  D = {:.3f}\n", equation.mean_diffusion);
  }
  for (const auto& verdict : description.verdicts) fmt::print("  {}\n", verdict.message);
}

void PrintDrift(const driftfield::Client& client, const Rows& test_states) {
  const Rows drift = client.Evaluate(kModel, test_states).drift;
  Rows truth(test_states.rows(), 3);
  for (Index i = 0; i < test_states.rows(); ++i)
    truth.row(i) = ComputeLorenzDrift(test_states.row(i));
  fmt::print("\n{:>24} | {:>24} | {:>24}\n", "test state", "estimated drift", "true drift");
  for (Index i = 0; i < test_states.rows(); i += test_states.rows() / 5) {
    fmt::print("{} | {} | {}\n", FormatState(test_states.row(i)), FormatState(drift.row(i)),
               FormatState(truth.row(i)));
  }
  fmt::print("Relative error over {} test states: {:.3f}%\n", test_states.rows(),
             100 * (drift - truth).norm() / truth.norm());
}

void PrintTrajectory(const driftfield::Client& client, const Rows& start) {
  fmt::print("\nA trajectory of the learned drift:\n{:>6}{:>8}{:>8}{:>8}\n", "t", "x", "y", "z");
  client.IntegrateTrajectory(
      kModel, start, {.duration = 2, .step = 0.2}, [](const driftfield::PathPiece& segment) {
        for (Index i = 0; i < segment.states.rows(); ++i) {
          fmt::print("{:6.1f}{}\n", segment.times[i], FormatState(segment.states.row(i)));
        }
      });
}

}  // namespace

int main(int argc, char** argv) try {
  const driftfield::Client client(argc > 1 ? argv[1] : "");
  Experiment experiment;
  const auto stream = [&](driftfield::Feed& feed) {
    for (int batch = 0; batch < 20; ++batch) feed.AddTrack("run", experiment.Observe(1000), kStep);
  };
  PrintEquations(
      client.Fit(kModel, stream, {.system = {.coordinates = {{"x"}, {"y"}, {"z"}}}}).description);
  PrintDrift(client, experiment.Observe(2000));
  PrintTrajectory(client, experiment.Observe(1));
  client.Delete(kModel);
} catch (const driftfield::Error& error) {
  fmt::print(stderr, "lorenz_demo: {}\n", error.what());
  return 1;
}
