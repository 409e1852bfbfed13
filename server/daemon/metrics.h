// Prometheus metrics, served over HTTP. Labels contain no model ID or other client input.
#pragma once

#include <memory>
#include <string>

#include "server/service/backend.h"
#include "server/service/call_interceptor.h"

namespace driftfield::server {

class Metrics {
 public:
  // Throws Error if it cannot listen on `address`. `backend` must outlive it.
  Metrics(const std::string& address, Backend& backend);
  ~Metrics();

  int port() const;

  // Thread-safe.
  void Record(const CallRecord& call);

 private:
  struct State;
  const std::unique_ptr<State> state_;
};

}  // namespace driftfield::server
