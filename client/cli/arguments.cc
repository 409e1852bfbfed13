#include "client/cli/arguments.h"

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <iostream>

#include "client/cli/subcommands.h"
#include "client/cli/values.h"
#include "client/tables/text.h"

namespace driftfield::cli {
namespace {

// Shows an option's value name, and omits the options that it needs or excludes.
class CompactFormatter : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_type_size() == 0 ? "" : " " + option->get_type_name();
  }
};

void AddConnectionFlags(CLI::App& app, Arguments& arguments) {
  app.option_defaults()->group("Server or store");
  auto* server = AddStringOption(app, "--server", "HOST:PORT", "Use this driftd [DRIFT_SERVER]",
                                 arguments.server);
  AddStringOption(app, "--store", "DIR",
                  "Use this directory, with no server [DRIFT_STORE, or ~/.local/share/driftfield]",
                  arguments.store)
      ->excludes(server);
  AddStringOption(app, "--token-file", "FILE",
                  "Read the server's token from this file [DRIFT_TOKEN is a token]",
                  arguments.token_file);
  ClientOptions& client = arguments.client;
  AddFlag(app, "--tls", "Use TLS for a local server too", client.tls);
  AddStringOption(app, "--tls-ca", "FILE",
                  "Trust this certificate authority instead of the system's", client.ca_file);
  AddStringOption(app, "--tls-cert", "FILE", "The client certificate, for mutual TLS",
                  client.certificate_file);
  AddStringOption(app, "--tls-key", "FILE", "The client certificate's private key",
                  client.key_file);
  AddFlag(app, "--plaintext", "Disable TLS, even for a remote server", client.plaintext);
  AddStringOption(app, "--timeout", "SECONDS", "The timeout of each call",
                  [&client](StringRef argument) {
                    client.timeout = client.long_timeout =
                        std::chrono::duration<double>(ParsePositive("--timeout", argument));
                    client.retry_time = std::min(client.retry_time, client.timeout);
                  });
  app.option_defaults()->group("Options");
}

// Adds a spelling suggestion to CLI11's message about an unexpected argument.
std::string FormatParseError(const CLI::App& app, const CLI::ParseError& error) {
  const auto subcommands = app.get_subcommands();
  const CLI::App& command = subcommands.empty() ? app : *subcommands.front();
  std::vector<std::string> known_names;
  for (const CLI::App* other : command.get_subcommands({}))
    known_names.push_back(other->get_name());
  for (const CLI::App* owner : {&command, &app}) {
    for (const CLI::Option* option : owner->get_options())
      known_names.push_back(option->get_name());
  }
  std::string text = tables::EscapeText(error.what());
  if (const auto unparsed = app.remaining(true); !unparsed.empty()) {
    const std::string argument = unparsed.front().substr(0, unparsed.front().find('='));
    text = tables::QuoteText(argument) + " is not expected here." +
           tables::FormatSuggestion(argument, known_names);
  }
  return text + "\nSee `drift " + (subcommands.empty() ? "" : command.get_name() + " ") +
         "--help`.";
}

std::string GetEnvironmentVariable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

}  // namespace

void AddFormatFlags(CLI::App& app, tables::Format& format) {
  using tables::DateOrder;
  app.option_defaults()->group("If the file is ambiguous");
  AddChoiceOption<char>(
      app, "--delimiter", "The field delimiter", format.delimiter,
      {{"comma", ','}, {"semicolon", ';'}, {"tab", '\t'}, {"space", ' '}, {"bar", '|'}});
  AddChoiceOption<char>(app, "--decimal", "The decimal mark", format.decimal,
                        {{"point", '.'}, {"comma", ','}});
  const auto add_order = [&](StringRef name, DateOrder order, StringRef help) {
    return app.add_flag_callback(
        name, [&format, order] { format.date_order = order; }, help);
  };
  auto* day = add_order("--day-first", DateOrder::kDayFirst, "01/02/2024 is 1 February");
  auto* month =
      add_order("--month-first", DateOrder::kMonthFirst, "01/02/2024 is 2 January")->excludes(day);
  add_order("--year-first", DateOrder::kYearFirst, "24/01/02 is 2 January 2024")
      ->excludes(day)
      ->excludes(month);
  AddStringListOption(app, "--missing", "TEXT", "This also marks a missing value; may be repeated",
                      format.missing);
  AddIntegerOption<int>(app, "--skip", "Skip the first N lines", format.skip_lines);
  AddStringOption(app, "--encoding", "NAME", "Such as latin1; the default is UTF-8",
                  format.encoding);
}

CLI::App& AddCommand(CLI::App& app, Arguments& arguments, StringRef name, StringRef help,
                     StringRef examples) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.footer("Examples:\n" + examples +
                 "\n\n`drift --help` has the flags that choose a server or a store.");
  if (name != "list")
    AddStringOption(command, "ID", "", "The model's name", arguments.id)->required();
  if (!tables::IsOneOf(name, "list fit delete export import"))
    AddStringOption(command, "--group", "LABEL", "Use this group's law, and not the shared one",
                    arguments.group);
  return command;
}

std::variant<Arguments, int> ParseArguments(int argc, char** argv) {
  constexpr int kUsageStatus = 2;
  Arguments arguments;
  CLI::App app("Estimates the drift V of dX = V(X) dt + G(X) dW from noisy tracks.", "drift");
  app.set_version_flag("--version", "drift " DRIFTFIELD_VERSION);
  app.formatter(std::make_shared<CompactFormatter>());
  app.get_formatter()->column_width(30);
  app.require_subcommand(1)->fallthrough();
  app.footer(
      "Examples:\n"
      "  drift fit well trace.csv --dt 0.01      fit a model, and describe it\n"
      "  drift report well well.html             plot it\n"
      "  drift eval well points.csv --se         the drift at points, with standard errors\n"
      "  drift integrate well --from 2 --duration 5 --step 0.1\n"
      "  drift fit --help                        the flags of one command");
  AddConnectionFlags(app, arguments);
  AddFitCommand(app, arguments);
  AddEvalCommand(app, arguments);
  AddFilterCommands(app, arguments);
  AddIntegrateCommand(app, arguments);
  AddSimulateCommand(app, arguments);
  AddAnalysisCommands(app, arguments);
  AddModelCommands(app, arguments);

  try {
    if (argc == 1) {
      std::cerr << app.help();
      return kUsageStatus;
    }
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::cerr << "drift: " << FormatParseError(app, error) << '\n';
    return kUsageStatus;
  } catch (const Error& error) {
    std::cerr << "drift: " << error.what() << '\n';
    return kUsageStatus;
  }
  arguments.command = app.get_subcommands().front()->get_name();
  for (const CLI::Option* option : app.get_subcommands().front()->get_options()) {
    if (option->count() > 0) arguments.given_flags.insert(option->get_name());
  }
  if (arguments.command != "fit" && arguments.given_flags.contains("--group"))
    arguments.id = MakeGroupId(arguments.id, arguments.group);
  if (arguments.server.empty() && arguments.store.empty()) {
    arguments.server = GetEnvironmentVariable("DRIFT_SERVER");
    arguments.store = GetEnvironmentVariable("DRIFT_STORE");
  }
  return arguments;
}

}  // namespace driftfield::cli
