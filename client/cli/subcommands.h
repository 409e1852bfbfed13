// Declares the subcommands of `drift`, with their flags and help.
#pragma once

#include "client/cli/arguments.h"
#include "client/cli/option_builders.h"

namespace driftfield::cli {

// With the model's ID and `--group`, where they apply.
CLI::App& AddCommand(CLI::App& app, Arguments& arguments, StringRef name, StringRef help,
                     StringRef examples);
void AddFormatFlags(CLI::App& app, tables::Format& format);

// Those that read tracks.
void AddFitCommand(CLI::App& app, Arguments& arguments);
void AddFilterCommands(CLI::App& app, Arguments& arguments);

// Those that query or manage a model.
void AddEvalCommand(CLI::App& app, Arguments& arguments);
void AddIntegrateCommand(CLI::App& app, Arguments& arguments);
void AddSimulateCommand(CLI::App& app, Arguments& arguments);
void AddAnalysisCommands(CLI::App& app, Arguments& arguments);
void AddModelCommands(CLI::App& app, Arguments& arguments);

}  // namespace driftfield::cli
