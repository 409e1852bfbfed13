// The flags of the subcommands that read tracks.
#include "client/cli/subcommands.h"

namespace driftfield::cli {
namespace {

// The flags that give the columns of a file of tracks their roles.
void AddTrackFlags(CLI::App& command, FitArguments& fit) {
  tables::TrackOptions& tracks = fit.tracks;
  command.option_defaults()->group("Time");
  auto* step = AddPositiveOption(command, "--dt", "STEP",
                                 "The time between rows, such as 0.01 or 1/6", tracks.step);
  AddStringOption(command, "--time", "COLUMN", "The column of times; dates count in days",
                  tracks.time)
      ->excludes(step);
  AddPositiveOption(command, "--time-scale", "FACTOR", "Multiply that column, as for frame numbers",
                    tracks.time_scale);
  AddFlag(command, "--backward", "The time is an age, or the rows are in reverse time order",
          tracks.backward);
  auto* keep_order =
      AddFlag(command, "--keep-order",
              "Do not sort; start a new track where the time does not increase", tracks.keep_order);
  AddChoiceOption<tables::DuplicatePolicy>(command, "--repeats",
                                           "Which row to keep of those with the same time",
                                           tracks.duplicate_policy,
                                           {{"first", tables::DuplicatePolicy::kKeepFirst},
                                            {"last", tables::DuplicatePolicy::kKeepLast}})
      ->excludes(keep_order);

  command.option_defaults()->group("Tracks and coordinates");
  AddStringOption(command, "--track", "COLUMN", "The column of track identifiers", tracks.track);
  AddStringListOption(command, "--columns", "A,B", "The coordinates, by name or number",
                      tracks.columns, true);
  AddStringListOption(command, "--covariates", "A,B",
                      "Measured inputs that act on the drift and the diffusion", tracks.covariates,
                      true);
  AddFlag(command, "--wide", "Each row is a track of one coordinate", tracks.wide);
  AddFlag(command, "--track-per-column", "Each column is a track of one coordinate",
          tracks.track_per_column);
  AddStringListOption(command, "--measurement-error", "COORDINATE=COLUMN",
                      "The column of a coordinate's error bars; may be repeated",
                      fit.measurement_errors, true);
}

void AddStateSpaceFlags(CLI::App& command, FitArguments& fit) {
  command.option_defaults()->group(
      "Hidden states and measurement (by default selected by evidence)");
  AddChoiceOption<int>(command, "--order", "2 fits a force of positions and hidden velocities",
                       fit.order, {{"1", 1}, {"2", 2}});
  AddChoiceOption<NoiseModel>(command, "--noise-model",
                              "Whether the process noise is correlated in time", fit.noise_model,
                              {{"white", NoiseModel::kWhite}, {"colored", NoiseModel::kColored}});
  AddRealOption(command, "--exposure", "TIME", "Each value is a mean over this time; 0 for none",
                fit.exposure);
  AddStringListOption(command, "--measurement-sd", "COORDINATE=VALUE",
                      "A known sd of measurement noise; 0 for none; may be repeated",
                      fit.measurement_sds, true);
}

void AddFormFlags(CLI::App& command, GivenForm& form) {
  command.option_defaults()->group("Your own equations (other names in them are parameters)");
  AddStringListOption(command, "--drift-equation", "X=EXPR",
                      "V, such as 'x=a*(b-x)'; end it in +... to select further terms",
                      form.drift_equations);
  AddStringListOption(command, "--diffusion-equation", "X=EXPR", "G, such as 'x=s*x^g'; D is G^2/2",
                      form.diffusion_equations);
  const std::string flag = "--initial-values";
  AddStringOption(command, flag, "A=1,B=2", "Where the search for these parameters starts",
                  [](StringRef) {})
      ->take_last()
      ->each([flag, &form](StringRef list) {
        for (StringRef text : SplitList(list)) {
          const auto [name, value] = SplitAssignment(flag, "PARAMETER=VALUE, such as a=1.5", text);
          form.initial_values.push_back({std::string(name), ParseReal(flag, value)});
        }
      });
}

}  // namespace

void AddFitCommand(CLI::App& app, Arguments& arguments) {
  CLI::App& command = AddCommand(app, arguments, "fit", "Fit a model to tracks",
                                 "  drift fit well trace.csv --dt 0.01\n"
                                 "  drift fit cells spots.csv --time T --track ID --columns X,Y\n"
                                 "  drift fit ring states.npy --dt 0.01 --ring=-2,-1,0,1\n"
                                 "  sensor | drift fit live - --dt 0.1 --append --follow");
  FitArguments& fit = arguments.fit;
  command.add_option("FILE", fit.files, "Delimited text or .npy, perhaps gzipped; - is stdin")
      ->type_name("")
      ->required();
  AddFlag(command, "--json", "Print the result as JSON", arguments.json);

  AddTrackFlags(command, fit);
  command.get_option("--time-scale")->needs("--time");
  AddStringOption(command, "--time-unit", "NAME", "The name of the time unit", fit.time_unit)
      ->group("Time");
  AddStringListOption(command, "--season", "PERIOD",
                      "The dynamics have this period: a number, year, week or day; may be repeated",
                      fit.tracks.seasons, true)
      ->group("Time");
  AddFlag(command, "--trend", "The dynamics change slowly with the time", fit.tracks.trend)
      ->group("Time");
  AddStringListOption(command, "--periodic", "COLUMN=PERIOD",
                      "An angle, such as phi=2pi; may be repeated", fit.periodic, true);
  auto* ring = AddStringOption(command, "--ring", "OFFSETS",
                               "All coordinates share one function of these neighbours", fit.ring);
  AddStringOption(command, "--structure", "FILE",
                  "A line for each coordinate: its name, unit and inputs", fit.structure_file)
      ->excludes(ring);

  command.option_defaults()->group("If the model exists");
  auto* replace = AddFlag(command, "--replace", "Replace it with a new fit", arguments.replace);
  auto* append =
      AddFlag(command, "--append", "Add these rows to it", fit.append)->excludes(replace);
  AddFlag(command, "--continue", "With --dt: these rows continue the existing tracks",
          fit.continue_tracks)
      ->needs(append);
  auto* follow = AddFlag(command, "--follow", "Update it as rows arrive on a pipe", fit.follow);
  AddPositiveOption(command, "--every", "SECONDS", "The minimum interval between updates [1]",
                    fit.update_interval)
      ->needs(follow);
  AddStringOption(command, "--request-id", "TEXT",
                  "An idempotency key: a repeated command is applied once", fit.request_id)
      ->excludes(follow);

  command.option_defaults()->group("Groups, or many fits");
  auto* each =
      AddStringOption(command, "--each", "COLUMN",
                      "Fit one model for each label in this column, and print a table", fit.each)
          ->excludes(append, follow, "--wide")
          ->check([](StringRef column) { return column.empty() ? "it needs a column" : ""; });
  AddStringOption(command, "--group", "COLUMN",
                  "Fit a shared law, and compare the groups in this column", arguments.group)
      ->excludes(each, follow, "--wide");
  AddFlag(command, "--keep", "Also store those models, as ID.LABEL", fit.keep)->needs(each);

  AddStateSpaceFlags(command, fit);
  AddFormFlags(command, fit.form);

  command.option_defaults()->group("Method");
  AddChoiceOption<Method>(command, "--method",
                          "auto needs no settings; paper is that of Das (2025)", fit.method,
                          {{"auto", Method::kAuto}, {"paper", Method::kPaper}});
  PaperOptions& paper = fit.paper;
  AddRealOption(command, "--eps1", "X", "paper: the smoothing bandwidth [no smoothing]",
                paper.smoothing_bandwidth);
  AddRealOption(command, "--eps2", "X", "paper: the kernel bandwidth [by validation]",
                paper.kernel_bandwidth);
  AddRealOption(command, "--eps3", "X", "paper: the Markov bandwidth [by validation]",
                paper.markov_bandwidth);
  AddRealOption(command, "--eta", "X", "paper: set eps2 and eps3 by the bandwidth rule", paper.eta);
  AddRealOption(command, "--ridge", "X", "paper: the ridge [by validation]", paper.ridge);
  AddIntegerOption<int>(command, "--centres", "paper: the number of centres", paper.centres);
  AddFormatFlags(command, arguments.format);
}

void AddFilterCommands(CLI::App& app, Arguments& arguments) {
  CLI::App& predict =
      AddCommand(app, arguments, "predict", "Predict each row of a file from the rows before it",
                 "  drift predict well held_out.csv\n"
                 "  drift predict well held_out.csv --lead 12");
  AddIntegerOption<int>(predict, "--lead", "Use the values up to this many rows earlier [1]",
                        arguments.lead)
      ->type_name("ROWS");
  CLI::App& smooth = AddCommand(app, arguments, "smooth",
                                "Estimate the state, without noise, at each row of a file",
                                "  drift smooth well trace.csv");
  for (CLI::App* command : {&predict, &smooth}) {
    AddStringOption(*command, "FILE", "",
                    "Read as the fit's file was, unless flags differ; - is stdin", arguments.file)
        ->required();
    AddTrackFlags(*command, arguments.fit);
    AddFormatFlags(*command, arguments.format);
  }
}

}  // namespace driftfield::cli
