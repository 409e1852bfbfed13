// The drift command.
#include <fmt/core.h>
#include <malloc.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <fstream>
#include <map>
#include <set>

#include "client/cli/analysis_commands.h"
#include "client/cli/arguments.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/describe.h"
#include "client/cli/parameter_flags.h"
#include "client/tables/text.h"
#include "server/embedded.h"

namespace driftfield::cli {
namespace {

std::string ReadToken(const std::string& path) {
  std::ifstream file(path);
  if (!file) {
    tables::ThrowInvalidArgument(fmt::format("cannot open {}: {}", path, std::strerror(errno)));
  }
  std::string line;
  std::getline(file, line);
  if (tables::Trim(line).empty()) {
    tables::ThrowInvalidArgument(fmt::format("{} contains no token", path));
  }
  return std::string(tables::Trim(line));
}

Client Connect(const Arguments& arguments) {
  ClientOptions options = arguments.client;
  if (!arguments.token_file.empty()) options.token = ReadToken(arguments.token_file);
  if (!arguments.server.empty()) return Client(arguments.server, options);
  options.retry_time = {};  // An in-process service does not restart.
  const std::filesystem::path store =
      arguments.store.empty() ? server::GetDefaultStoreDirectory() : arguments.store.c_str();
  return Client(server::OpenEmbeddedService(store), options);
}

// After a result that rests on a model, the first sentence of each of that model's verdicts.
void RepeatVerdicts(const Client& client, const Arguments& arguments) {
  const std::set<std::string> queries = {"eval",      "predict",           "smooth",
                                         "integrate", "simulate",          "fixed-points",
                                         "density",   "metastable-states", "entropy-production"};
  if (!queries.contains(arguments.command)) return;
  const ModelInfo model = client.Get(arguments.id);
  for (const Verdict& verdict : model.description.verdicts) {
    PrintNotice(fmt::format("the model has the verdict {}: {}", GetVerdictKindName(verdict.kind),
                            verdict.message.substr(0, verdict.message.find(". "))));
  }
}

void RunCommand(const Arguments& arguments) {
  const std::map<std::string, void (*)(const Client&, const Arguments&)> commands = {
      {"fit", RunFit},
      {"eval", RunEval},
      {"predict", RunPredict},
      {"smooth", RunSmooth},
      {"integrate", RunIntegrate},
      {"simulate", RunSimulate},
      {"fixed-points", RunFixedPoints},
      {"density", RunDensity},
      {"metastable-states", RunMetastableStates},
      {"entropy-production", RunEntropyProduction},
      {"markov-test", RunMarkovTest},
      {"show", RunShow},
      {"report", RunReport},
      {"list", RunList},
      {"delete", RunDelete},
      {"export", RunExport},
      {"import", RunImport}};
  const Client client = Connect(arguments);
  try {
    commands.at(arguments.command)(client, arguments);
    ClearProgress();
    RepeatVerdicts(client, arguments);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kAlreadyExists) throw;
    const char* flags = arguments.command == "fit" ? "--replace, --append" : "--replace";
    throw Error(error.code(), fmt::format("{} ({})", error.what(), flags));
  }
}

}  // namespace
}  // namespace driftfield::cli

int main(int argc, char** argv) {
  namespace cli = driftfield::cli;
  // Row buffers are short-lived. Returning each to the kernel would slow reading by 20%.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size must be an error, as a full disk is.
  try {
    const auto parsed = cli::ParseArguments(argc, argv);
    if (const int* status = std::get_if<int>(&parsed)) return *status;
    cli::RunCommand(std::get<cli::Arguments>(parsed));
    return 0;
  } catch (const std::bad_alloc&) {
    cli::PrintNotice("out of memory");
  } catch (const std::exception& error) {
    cli::PrintNotice(cli::RewriteParametersAsFlags(error.what()));
  }
  return 1;
}
