// The command line, parsed. docs/command.md describes each flag.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "client/tables/track_options.h"
#include "driftfield/client.h"

namespace driftfield::cli {

struct FitArguments {
  std::vector<std::string> files;
  tables::TrackOptions tracks;  // Its `format` is unset: see Arguments::format.
  std::string time_unit;
  std::vector<std::string> periodic;
  std::string ring;
  std::string structure_file;
  std::optional<Method> method;
  PaperOptions paper;
  int order = 0;
  NoiseModel noise_model = NoiseModel::kAuto;
  std::optional<double> exposure;
  std::vector<std::string> measurement_errors;
  std::vector<std::string> measurement_sds;
  GivenForm form;
  bool append = false;
  bool continue_tracks = false;
  bool follow = false;
  double update_interval = 1;  // Minimum seconds between the updates of `follow`.
  std::string request_id;
  std::string each;  // The column of labels.
  bool keep = false;
};

struct EvalArguments {
  std::vector<std::string> columns;
  Wanted requested;
  bool full_diffusion = false;
};

// The arguments of `integrate` and `simulate`.
struct PathArguments {
  std::vector<std::string> initial_states;
  std::string starts_file;
  double duration = 0;
  double step = 0;

  std::string times;
  bool backward = false;
  TrajectoryOptions trajectory;

  std::optional<std::int64_t> path_count;
  SimulationOptions simulation;
  bool fan = false;
  std::string quantiles;
  std::vector<std::string> region_conditions;
};

// The values of a model's covariates, for `integrate`, `simulate` and `fixed-points`.
struct ScenarioArguments {
  std::string start_time;
  std::vector<std::string> constants;
  std::string series_file;
  std::string scan;
};

// The arguments of `density`, `metastable-states`, `entropy-production` and `markov-test`.
struct AnalysisArguments {
  std::vector<std::string> coordinates;
  std::uint64_t seed = 0;
  bool transitions = false;
};

struct Arguments {
  std::string command;
  std::string server;  // Empty: the service runs in this process, on `store`.
  std::string store;
  std::string token_file;
  ClientOptions client;

  std::string id;
  std::string
      group;  // For `fit`, the column of groups. For a query, a label, which `id` then includes.
  std::string file;
  tables::Format format;
  bool json = false;
  bool sympy = false;
  bool latex = false;
  bool replace = false;
  int lead = 1;
  std::set<std::string> given_flags;  // Those of the command.
  FitArguments fit;  // `predict` and `smooth` use its `tracks` and `measurement_errors`.
  EvalArguments eval;
  PathArguments path;
  AnalysisArguments analysis;
  ScenarioArguments scenario;
};

// Returns an exit status if it has printed the help or a usage error.
std::variant<Arguments, int> ParseArguments(int argc, char** argv);

}  // namespace driftfield::cli
