// A model's report: one HTML page that needs no other file and no network.
#pragma once

#include <string>

#include "driftfield/client.h"

namespace driftfield {

std::string RenderReport(const Client& client, const std::string& id);

}  // namespace driftfield
