#include "server/daemon/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/exposer.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <unistd.h>

#include <fstream>
#include <optional>

#include "core/errors.h"
#include "server/daemon/log.h"

namespace driftfield::server {
namespace {

using prometheus::MetricFamily;
using prometheus::MetricType;

const prometheus::Histogram::BucketBoundaries kLatencyBucketSeconds = {
    1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300};

std::int64_t ReadResidentBytes() {
  std::int64_t total = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> total >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

void AddSample(MetricFamily& family, std::int64_t value,
               std::vector<prometheus::ClientMetric::Label> labels = {}) {
  prometheus::ClientMetric& sample = family.metric.emplace_back();
  sample.label = std::move(labels);
  (family.type == MetricType::Counter ? sample.counter.value : sample.gauge.value) =
      static_cast<double>(value);
}

// Reads the server's state at each scrape.
class StateCollector final : public prometheus::Collectable {
 public:
  explicit StateCollector(Backend& backend) : backend_(backend) {}

  std::vector<MetricFamily> Collect() const override {
    const Admission& admission = backend_.admission;
    const CacheUsage cache = backend_.catalog.cache_usage();
    std::vector<MetricFamily> families;
    const auto add = [&](const char* name, const char* help, std::int64_t value) {
      const bool is_counter = std::string_view(name).ends_with("_total");
      families.push_back({name, help, is_counter ? MetricType::Counter : MetricType::Gauge});
      AddSample(families.back(), value);
    };
    add("driftfield_cache_models", "Models in the cache.", cache.entries);
    add("driftfield_cache_hits_total", "Cache hits.", cache.hits);
    add("driftfield_cache_misses_total", "Cache misses, each of which loads from the store.",
        cache.misses);
    add("driftfield_fits_running", "Running fits.",
        admission.fits.used() - admission.fit_memory.waiting());
    add("driftfield_fits_queued", "Fits waiting for a slot or for memory.",
        admission.fits.waiting() + admission.fit_memory.waiting());
    add("driftfield_uploads_open", "Open fits and imports.", admission.uploads.used());
    add("driftfield_downloads_open",
        "Open trajectories, simulations, searches, analyses, filters and exports.",
        admission.downloads.used());
    add("driftfield_scratch_bytes", "Rows spooled to disk.", admission.scratch.used());
    add("process_resident_memory_bytes", "Resident memory.", ReadResidentBytes());

    MetricFamily used = {"driftfield_memory_reserved_bytes", "Memory reserved, by use.",
                         MetricType::Gauge};
    MetricFamily limits = {"driftfield_memory_limit_bytes",
                           "The budget of each use, out of --memory.", MetricType::Gauge};
    AddSample(used, cache.bytes, {{"use", "cache"}});
    AddSample(limits, admission.cache_bytes, {{"use", "cache"}});
    for (const auto& [use, budget] : {std::pair{"fits", &admission.fit_memory},
                                      {"rows", &admission.row_memory},
                                      {"uploads", &admission.upload_memory},
                                      {"evaluations", &admission.evaluation_memory},
                                      {"downloads", &admission.download_memory}}) {
      AddSample(used, budget->used(), {{"use", use}});
      AddSample(limits, budget->capacity(), {{"use", use}});
    }
    families.insert(families.end(), {used, limits});
    return families;
  }

 private:
  Backend& backend_;
};

}  // namespace

struct Metrics::State {
  std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();
  prometheus::Family<prometheus::Counter>& calls = prometheus::BuildCounter()
                                                       .Name("driftfield_calls_total")
                                                       .Help("Finished calls.")
                                                       .Register(*registry);
  prometheus::Family<prometheus::Histogram>& seconds = prometheus::BuildHistogram()
                                                           .Name("driftfield_call_seconds")
                                                           .Help("Call latency.")
                                                           .Register(*registry);
  std::shared_ptr<StateCollector> collector;
  std::optional<prometheus::Exposer> exposer;
};

Metrics::Metrics(const std::string& address, Backend& backend) : state_(std::make_unique<State>()) {
  try {
    state_->exposer.emplace(address);
  } catch (const std::exception&) {
    throw FailedPrecondition("cannot serve metrics on {}: it is in use, or is not a local IP:PORT",
                             address);
  }
  state_->collector = std::make_shared<StateCollector>(backend);
  state_->exposer->RegisterCollectable(state_->registry);
  state_->exposer->RegisterCollectable(state_->collector);
}

Metrics::~Metrics() = default;

int Metrics::port() const { return state_->exposer->GetListeningPorts().front(); }

void Metrics::Record(const CallRecord& call) {
  const std::string method(call.method), status(GetStatusName(call.status.error_code()));
  state_->calls.Add({{"method", method}, {"status", status}}).Increment();
  state_->seconds.Add({{"method", method}}, kLatencyBucketSeconds).Observe(call.time.count());
}

}  // namespace driftfield::server
