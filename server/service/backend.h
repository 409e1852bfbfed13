// The state that all calls share.
#pragma once

#include <filesystem>
#include <utility>

#include "server/resources/admission.h"
#include "server/service/catalog.h"

namespace driftfield::server {

struct Backend {
  Backend(std::unique_ptr<Store> store, std::filesystem::path scratch, const Limits& limits)
      : admission(limits),
        catalog(std::move(store), admission),
        scratch_directory(std::move(scratch)) {}

  Admission admission;
  Catalog catalog;
  const std::filesystem::path scratch_directory;
};

}  // namespace driftfield::server
