// The flags of the subcommands that query or manage a model.
#include "client/cli/subcommands.h"

namespace driftfield::cli {
namespace {

void AddScenarioFlags(CLI::App& command, ScenarioArguments& scenario) {
  const std::string group = "For a model with covariates, a season or a trend";
  AddStringOption(command, "--start-time", "TIME", "The time or date at the start",
                  scenario.start_time)
      ->group(group);
  AddStringListOption(command, "--covariates", "NAME=VALUE", "A constant value; may be repeated",
                      scenario.constants, true)
      ->group(group);
  AddStringOption(command, "--covariate-series", "FILE",
                  "A table of times and the other covariates", scenario.series_file)
      ->group(group);
}

void AddPathFlags(CLI::App& command, PathArguments& path) {
  auto* from =
      AddStringListOption(command, "--from", "X,Y,Z", "The initial state", path.initial_states);
  AddStringOption(command, "--starts", "FILE", "Or a file of initial states", path.starts_file)
      ->excludes(from);
  AddRealOption(command, "--duration", "T", "The length of the time interval", path.duration);
  AddPositiveOption(command, "--step", "S", "The time between output rows", path.step);
}

void AddShowCommand(CLI::App& app, Arguments& arguments) {
  CLI::App& command = AddCommand(app, arguments, "show", "Describe a model", "  drift show well");
  auto* json = AddFlag(command, "--json", "Print it as JSON", arguments.json);
  auto* sympy = AddFlag(command, "--sympy", "Print only its formulas, for SymPy", arguments.sympy)
                    ->excludes(json);
  AddFlag(command, "--latex", "Print only its formulas, as LaTeX", arguments.latex)
      ->excludes(json)
      ->excludes(sympy);
}

}  // namespace

void AddEvalCommand(CLI::App& app, Arguments& arguments) {
  CLI::App& command = AddCommand(app, arguments, "eval", "Print the drift at each point of a file",
                                 "  drift eval well points.csv --se --diffusion\n"
                                 "  seq -2 0.1 2 | drift eval well -");
  EvalArguments& eval = arguments.eval;
  AddStringOption(command, "FILE", "", "The points; - is stdin", arguments.file)->required();
  AddFlag(command, "--se", "Add standard errors, also of D and of the Jacobian",
          eval.requested.standard_errors);
  AddFlag(command, "--diffusion", "Add the diagonal of D = G G'/2", eval.requested.diffusion);
  AddFlag(command, "--full-diffusion", "Add all of D", eval.full_diffusion);
  AddFlag(command, "--jacobian", "Add jacobian_x_y, the derivative of drift_x with respect to y",
          eval.requested.jacobians);
  AddStringListOption(command, "--columns", "A,B", "The file's column for each coordinate",
                      eval.columns, true);
  AddFormatFlags(command, arguments.format);
}

void AddIntegrateCommand(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      AddCommand(app, arguments, "integrate", "Integrate dX/dt = V(X), without noise",
                 "  drift integrate lorenz --from 1,1,20 --duration 50 --step 0.01\n"
                 "  drift integrate well --from -2 --from 0.1 --duration 5 --step 0.1");
  PathArguments& path = arguments.path;
  AddPathFlags(command, path);
  AddScenarioFlags(command, arguments.scenario);
  AddStringOption(command, "--times", "T1,T2", "Print only these times", path.times)
      ->excludes("--duration")
      ->excludes("--step");
  AddFlag(command, "--backward", "Integrate backward in time, like a negative --duration",
          path.backward)
      ->excludes("--times");
  AddPositiveOption(command, "--rtol", "X", "The relative tolerance [1e-8]",
                    path.trajectory.relative_tolerance);
  AddPositiveOption(command, "--atol", "X",
                    "The absolute tolerance [--rtol times each coordinate's scale]",
                    path.trajectory.absolute_tolerance);
  AddIntegerOption<std::int64_t>(command, "--max-steps",
                                 "The maximum number of steps for each initial state",
                                 path.trajectory.max_steps);
}

void AddSimulateCommand(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      AddCommand(app, arguments, "simulate",
                 "Simulate sample paths, forecast quantiles or first-passage times",
                 "  drift simulate well --from 1 --duration 100 --step 0.1 --paths 5 --seed 7\n"
                 "  drift simulate well --from 1 --duration 10 --step 0.1 --fan\n"
                 "  drift simulate well --from -1 --duration 1000 --until 'x>1'");
  PathArguments& path = arguments.path;
  AddPathFlags(command, path);
  AddScenarioFlags(command, arguments.scenario);
  AddIntegerOption<std::int64_t>(
      command, "--paths", "The number of paths [1; 1000 with --fan or --until]", path.path_count);
  AddIntegerOption<std::uint64_t>(command, "--seed", "The same seed gives the same paths [0]",
                                  path.simulation.seed);
  auto* fan = AddFlag(command, "--fan", "Print only the mean and quantiles over time", path.fan);
  auto* quantiles = AddStringOption(command, "--quantiles", "P,Q",
                                    "The quantile levels of --fan [0.05,0.5,0.95]", path.quantiles);
  AddStringListOption(command, "--until", "REGION",
                      "Print first-passage times into a region, such as 'x>1', 'y<0', 'z=2:3'",
                      path.region_conditions, true)
      ->excludes(fan)
      ->excludes(quantiles);
  AddFlag(command, "--json", "With --until: print only the mean time and its interval",
          arguments.json)
      ->needs("--until");
  AddFlag(command, "--no-fit-error", "With --fan or --until: treat the fitted model as exact",
          path.simulation.exclude_fit_error);
  AddPositiveOption(command, "--inner-step", "S",
                    "The maximum integration step [chosen from the model]",
                    path.simulation.inner_step);
}

void AddAnalysisCommands(CLI::App& app, Arguments& arguments) {
  AnalysisArguments& analysis = arguments.analysis;
  CLI::App& density = AddCommand(app, arguments, "density",
                                 "Print the stationary density and its potential at points",
                                 "  drift density well points.csv\n"
                                 "  seq -20 0.5 20 | drift density lorenz - --coordinates x");
  AddStringOption(density, "FILE", "", "The points; - is stdin", arguments.file)->required();
  AddStringListOption(density, "--columns", "A,B", "The file's column for each coordinate",
                      arguments.eval.columns, true);
  CLI::App& states = AddCommand(app, arguments, "metastable-states",
                                "Find the density's peaks, barriers and switching rates",
                                "  drift metastable-states well\n"
                                "  drift metastable-states well --transitions");
  AddFlag(states, "--transitions", "Print the rates between the states", analysis.transitions);
  CLI::App& entropy = AddCommand(app, arguments, "entropy-production",
                                 "Estimate the entropy production, and test detailed balance",
                                 "  drift entropy-production rotor");
  CLI::App& markov =
      AddCommand(app, arguments, "markov-test",
                 "Test the Chapman-Kolmogorov equation over many lags", "  drift markov-test well");
  for (CLI::App* command : {&density, &states})
    AddStringListOption(*command, "--coordinates", "A,B", "Use the marginal density of these",
                        analysis.coordinates, true);
  for (CLI::App* command : {&density, &states, &entropy, &markov}) {
    AddIntegerOption<std::uint64_t>(*command, "--seed", "Of the draws and simulations [0]",
                                    analysis.seed);
    if (command != &markov) AddScenarioFlags(*command, arguments.scenario);
  }
  AddFormatFlags(density, arguments.format);
}

void AddModelCommands(CLI::App& app, Arguments& arguments) {
  const auto add_file = [&](CLI::App& command, StringRef help) -> CLI::App& {
    AddStringOption(command, "FILE", "", help, arguments.file)->required();
    return command;
  };
  CLI::App& fixed_points =
      AddCommand(app, arguments, "fixed-points", "Find the zeros of the drift, and their stability",
                 "  drift fixed-points well\n"
                 "  drift fixed-points driven --scan voltage");
  AddStringOption(fixed_points, "--scan", "NAME[=FROM:TO[:COUNT]]",
                  "Vary a covariate or the time [41 values over its range]",
                  arguments.scenario.scan);
  AddScenarioFlags(fixed_points, arguments.scenario);
  AddShowCommand(app, arguments);
  add_file(AddCommand(app, arguments, "report", "Write a self-contained HTML report",
                      "  drift report well well.html"),
           "The HTML file to write");
  AddFlag(AddCommand(app, arguments, "list", "List the models", "  drift list"), "--json",
          "Print them as JSON", arguments.json);
  AddCommand(app, arguments, "delete", "Delete a model", "  drift delete well");
  add_file(AddCommand(app, arguments, "export", "Save a model as one file",
                      "  drift export well well.drift"),
           "The file to write; - is stdout");
  AddFlag(add_file(AddCommand(app, arguments, "import", "Load a model from an exported file",
                              "  drift import well well.drift"),
                   "The file to read; - is stdin"),
          "--replace", "Replace a model of that name", arguments.replace);
}

}  // namespace driftfield::cli
