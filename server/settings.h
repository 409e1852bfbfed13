// driftd's settings, from its flags and environment.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "server/resources/limits.h"

namespace driftfield::server {

struct Settings {
  std::string listen = "127.0.0.1:50151";
  std::string metrics_listen;
  std::string store;  // A directory, or a postgresql:// URL, which may contain a password.
  std::filesystem::path scratch;

  // From the environment alone, since other users can read a command line.
  std::string token;
  std::string read_token;

  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  bool plaintext = false;

  Limits limits;
  int threads = GetCpuLimit();
  int niceness = 5;
  double idle_timeout = 300;  // Seconds.
  double drain_timeout = 20;  // Seconds.

  std::string log_level = "info";
  std::string log_format = "text";

  bool exit_with_stdin = false;
  bool check = false;
  std::optional<std::string> copy_to;
};

// Returns an exit status if the program must exit, after printing help or a usage error.
std::optional<int> ParseSettings(int argc, char** argv, Settings* settings);

// For a service inside another program: reads only the variables of the limits, such as
// DRIFT_MAX_FIT_ROWS and DRIFT_THREADS. Throws Error if one is invalid.
Settings ReadLimitsFromEnvironment();

}  // namespace driftfield::server
