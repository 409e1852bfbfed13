// drift show, report, list, delete, export and import.
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>

#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/describe.h"
#include "client/cli/describe_equations.h"
#include "client/cpp/output_file.h"
#include "client/report/report.h"
#include "client/tables/csv_writer.h"
#include "client/tables/text.h"

namespace driftfield::cli {
namespace {

[[noreturn]] void ThrowFileError(std::string_view operation, const std::string& path) {
  tables::ThrowInvalidArgument(
      fmt::format("cannot {} {}: {}", operation, path, std::strerror(errno)));
}

// "-" is standard output.
void WriteFile(const std::string& path, FileAccess access,
               const std::function<void(std::ostream&)>& write) {
  if (path == "-") {
    struct stat status = {};
    if (access == FileAccess::kPrivate && fstat(STDOUT_FILENO, &status) == 0 &&
        S_ISREG(status.st_mode)) {
      fchmod(STDOUT_FILENO, 0600);  // The shell created it with the umask's mode.
    }
    write(std::cout);
    if (!std::cout.flush()) ThrowFileError("write", path);
    return;
  }
  WriteOutputFile(path, access, write);
  PrintNotice(fmt::format("wrote {}", path));
}

}  // namespace

void RunShow(const Client& client, const Arguments& arguments) {
  const ModelInfo model = client.Get(arguments.id);
  if (arguments.sympy || arguments.latex)
    return PrintResult(ExportFormulas(model.description, arguments.latex));
  PrintResult(arguments.json ? DescribeAsJson(model, nullptr) : DescribeAsText(model, nullptr));
}

void RunReport(const Client& client, const Arguments& arguments) {
  WriteFile(arguments.file, FileAccess::kDefault,
            [&](std::ostream& file) { file << RenderReport(client, arguments.id); });
}

void RunList(const Client& client, const Arguments& arguments) {
  const std::vector<ModelInfo> models = client.List();
  if (arguments.json) return PrintResult(FormatModelListAsJson(models));
  tables::CsvWriter writer(
      stdout, {"id", "version", "method", "dimension", "rows", "size_bytes", "updated"});
  for (const ModelInfo& model : models) {
    const std::string cells[] = {tables::FormatCsvText(tables::EscapeText(model.id)),
                                 std::to_string(model.version),
                                 GetMethodName(model.method),
                                 std::to_string(model.dimension),
                                 std::to_string(model.rows),
                                 std::to_string(model.size_bytes),
                                 FormatTimestamp(model.update_time)};
    writer.Write(cells);
  }
  writer.Finish();
}

void RunDelete(const Client& client, const Arguments& arguments) {
  client.Delete(arguments.id);
  PrintNotice(fmt::format("deleted {}", arguments.id));
}

void RunExport(const Client& client, const Arguments& arguments) {
  if (arguments.file == "-" && isatty(STDOUT_FILENO)) {
    tables::ThrowInvalidArgument("an export is binary: name a file, or redirect standard output");
  }
  WriteFile(arguments.file, FileAccess::kPrivate,
            [&](std::ostream& file) { client.Export(arguments.id, file); });
}

void RunImport(const Client& client, const Arguments& arguments) {
  std::ifstream file;
  if (arguments.file != "-") {
    file.open(arguments.file, std::ios::binary);
    if (!file) ThrowFileError("open", arguments.file);
  }
  const ModelInfo model =
      client.Import(arguments.id, file.is_open() ? file : std::cin, arguments.replace);
  PrintNotice(fmt::format("imported {}: {}, {}", model.id,
                          tables::FormatCount(model.dimension, "coordinate"),
                          tables::FormatCount(model.rows, "row")));
}

}  // namespace driftfield::cli
