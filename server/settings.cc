#include "server/settings.h"

#include <CLI/CLI.hpp>
#include <cstdlib>

#include "core/errors.h"

namespace driftfield::server {
namespace {

constexpr const char* kFooter = R"(Environment:
  DRIFT_TOKEN       Every call but health needs this token. Required off loopback.
                    Without it, only the user who started driftd may call.
  DRIFT_READ_TOKEN  A second token, which cannot change a model or read its rows.
  PGPASSWORD        The password of a PostgreSQL store.

Examples:
  driftd --store models
  driftd --store models --copy-to backup
  DRIFT_TOKEN=... driftd --listen 0.0.0.0:50151 --tls-cert cert.pem --tls-key key.pem)";

class FlagGroup {
 public:
  FlagGroup(CLI::App& app, std::string group) : app_(app), group_(std::move(group)) {}

  template <typename Value>
  CLI::Option* Add(const std::string& flag, const char* type, Value& value, const char* help) {
    return Finish(flag, app_.add_option(flag, value, help))->type_name(type)->capture_default_str();
  }

  void AddSwitch(const std::string& flag, bool& value, const char* help) {
    Finish(flag, app_.add_flag(flag, value, help));
  }

  template <typename Value>
  CLI::Option* AddNumber(const std::string& flag, const char* type, Value& value, double min_value,
                         double max_value, const char* help) {
    return Add(flag, type, value, help)->check(CLI::Range(min_value, max_value).description(""));
  }

  void AddCount(const std::string& flag, std::int64_t& value, double max_value, const char* help) {
    AddNumber(flag, "N", value, 1, max_value, help);
  }

  void AddSize(const std::string& flag, std::int64_t& value, double min_value, double max_value,
               const char* help) {
    AddNumber(flag, "SIZE", value, min_value, max_value, help)
        ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
        ->default_str(FormatBytes(value));
  }

 private:
  CLI::Option* Finish(const std::string& flag, CLI::Option* option) {
    return option->envname(GetVariableName(flag))
        ->group(group_)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  }

  CLI::App& app_;
  const std::string group_;
};

void AddLimits(FlagGroup flags, Settings& settings) {
  Limits& limits = settings.limits;
  flags.AddSize("--memory", limits.memory, 1 << 26, 1e18,
                "For models and calls together: 3/4 of the machine's or container's");
  flags.AddSize("--max-scratch", limits.max_scratch, 0, 1e18,
                "Disk for the rows of all running fits");
  flags.AddCount("--max-coordinates", limits.max_coordinates, 1e7, "Of a model");
  flags.AddCount("--max-fit-rows", limits.max_fit_rows, 1e18, "Rows of one fit or append");
  flags.AddSize("--max-fit-size", limits.max_fit_size, 1, 1e18, "The data of one fit or append");
  flags.AddSize("--max-model-size", limits.max_model_size, 1, 9e8, "One stored model");
  flags.AddCount("--max-models", limits.max_models, 1e18, "In the store");
  flags.AddCount("--max-points", limits.max_points, 1e9, "Points, starts or paths of one request");
  flags.AddCount("--max-output-rows", limits.max_output_rows, 1e18,
                 "Of one integration or simulation");
  flags.AddCount("--max-steps", limits.max_steps, 1e18,
                 "Paths x inner steps x coordinates of one request");
  flags.AddCount("--max-fits", limits.max_fits, 1e4, "Concurrent fits; others queue");
  flags.AddCount("--max-streams", limits.max_streams, 1e4, "Open streams, in each direction");
  flags.AddNumber("--idle-timeout", "SECONDS", settings.idle_timeout, 0.1, 1e7,
                  "End a stream whose client neither sends nor reads for this long");
  flags.AddNumber("--threads", "N", settings.threads, 1, 4096,
                  "Cores to compute on: the machine's or container's");
  flags.AddNumber("--niceness", "N", settings.niceness, 0, 19,
                  "Nice increment of fits and simulations, relative to short calls");
}

std::string ReadVariable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

std::optional<int> ParseSettings(int argc, char** argv, Settings* settings) {
  CLI::App app("Driftfield's server: learns the drift of stochastic systems, and keeps the models.",
               "driftd");
  app.footer(kFooter);
  app.set_version_flag("--version", "driftd " DRIFTFIELD_VERSION);

  FlagGroup main(app, "Options");
  main.Add("--listen", "ADDRESS", settings->listen, "HOST:PORT or unix:PATH. Port 0: any free one");
  main.Add("--store", "DIR|URL", settings->store,
           "A directory, or postgresql://USER@HOST/DATABASE. Default: the XDG data directory")
      ->default_str("");
  main.Add("--scratch", "DIR", settings->scratch,
           "For the rows of large fits. Default: the store's directory, or TMPDIR")
      ->default_str("");

  FlagGroup access(app, "Access");
  access.Add("--tls-cert", "FILE", settings->tls_cert, "Serve TLS with this PEM certificate chain");
  access.Add("--tls-key", "FILE", settings->tls_key, "Its PEM private key");
  access.Add("--tls-client-ca", "FILE", settings->tls_client_ca,
             "Require of each client a certificate from this authority");
  access.AddSwitch("--plaintext", settings->plaintext,
                   "Accept tokens without TLS off loopback, as behind a proxy");

  AddLimits(FlagGroup(app, "Limits"), *settings);

  FlagGroup operation(app, "Operation");
  operation.Add("--metrics-listen", "HOST:PORT", settings->metrics_listen,
                "Serve Prometheus metrics at /metrics");
  operation.Add("--log-level", "", settings->log_level, "info: every call; warn: failed calls")
      ->check(CLI::IsMember({"info", "warn", "error"}));
  operation.Add("--log-format", "", settings->log_format, "Of the log, on standard error")
      ->check(CLI::IsMember({"text", "json"}));
  operation.AddNumber("--drain-timeout", "SECONDS", settings->drain_timeout, 0, 1e7,
                      "After SIGTERM, wait this long for running calls");
  operation.AddSwitch("--exit-with-stdin", settings->exit_with_stdin,
                      "Stop when standard input closes, as when the parent dies");
  operation.AddSwitch("--check", settings->check,
                      "Do not serve: exit with 0 if the server at --listen is healthy");
  app.add_option("--copy-to", settings->copy_to,
                 "Do not serve: copy --store, which may be in use, to this new store, as a backup")
      ->type_name("DIR|URL")
      ->group("Operation");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  settings->token = ReadVariable("DRIFT_TOKEN");
  settings->read_token = ReadVariable("DRIFT_READ_TOKEN");
  return std::nullopt;
}

Settings ReadLimitsFromEnvironment() {
  Settings settings;
  CLI::App app;
  AddLimits(FlagGroup(app, "Limits"), settings);
  try {
    app.parse(std::vector<std::string>());
  } catch (const CLI::ParseError& error) {
    throw InvalidArgument("a DRIFT_* environment variable is invalid: {}", error.what());
  }
  return settings;
}

}  // namespace driftfield::server
