// One function for each command. Each throws Error on failure.
#pragma once

#include "client/cli/arguments.h"
#include "driftfield/client.h"

namespace driftfield::cli {

void RunFit(const Client& client, const Arguments& arguments);
void RunEval(const Client& client, const Arguments& arguments);
void RunPredict(const Client& client, const Arguments& arguments);
void RunSmooth(const Client& client, const Arguments& arguments);

void RunIntegrate(const Client& client, const Arguments& arguments);
void RunSimulate(const Client& client, const Arguments& arguments);
void RunFixedPoints(const Client& client, const Arguments& arguments);

void RunShow(const Client& client, const Arguments& arguments);
void RunReport(const Client& client, const Arguments& arguments);
void RunList(const Client& client, const Arguments& arguments);
void RunDelete(const Client& client, const Arguments& arguments);
void RunExport(const Client& client, const Arguments& arguments);
void RunImport(const Client& client, const Arguments& arguments);

}  // namespace driftfield::cli
