# Each layer is a library that names only what it may depend on.

base = declare_dependency(
  include_directories: top,
  dependencies: [threads, libm],
  link_with: static_library(
    'base',
    'base/cgroup.c',
    'base/error.c',
    'base/lines.c',
    'base/log.c',
    'base/pool.c',
    files('../proto/text.c'),
    include_directories: top,
  ),
)

index = declare_dependency(
  dependencies: base,
  link_with: static_library(
    'index',
    'index/basis.c',
    'index/boxes.c',
    'index/build.c',
    'index/chart.c',
    'index/chunk.c',
    'index/dataset.c',
    'index/effort.c',
    'index/plan.c',
    'index/points.c',
    'index/ruler.c',
    'index/scalar.c',
    'index/select.c',
    'index/space.c',
    'index/tree.c',
    'index/trig.c',
    dependencies: base,
  ),
)

xxhash = dependency('libxxhash')
subdir('store')

opencl = dependency('OpenCL')
engine = declare_dependency(
  dependencies: [index, opencl],
  link_with: static_library(
    'engine',
    'engine/binaries.c',
    'engine/budget.c',
    'engine/chart.c',
    'engine/depot.c',
    'engine/device.c',
    'engine/engine.c',
    'engine/flush.c',
    'engine/journey.c',
    'engine/opencl.c',
    'engine/path.c',
    'engine/porter.c',
    'engine/probe.c',
    'engine/program.c',
    'engine/rehearsal.c',
    'engine/resident.c',
    'engine/roster.c',
    'engine/route.c',
    'engine/search.c',
    'engine/slot.c',
    'engine/station.c',
    'engine/toolkit.c',
    'engine/tour.c',
    'engine/trip.c',
    kernel_sources,
    dependencies: [index, opencl, xxhash],
  ),
)

check = declare_dependency(
  dependencies: engine,
  link_with: static_library(
    'check',
    'check/charts.c',
    'check/circuit.c',
    'check/sample.c',
    'check/scan.c',
    'check/self_test.c',
    'check/stage.c',
    'check/tours.c',
    'check/trial.c',
    'check/walks.c',
    dependencies: engine,
  ),
)

service_needs = [store, proto, xxhash, dependency('libcrypto', version: '>= 3.0')]
service = declare_dependency(
  dependencies: service_needs,
  link_with: static_library(
    'service',
    'service/admission.c',
    'service/batcher.c',
    'service/catalogue.c',
    'service/commit.c',
    'service/desk.c',
    'service/drop.c',
    'service/dispatch.c',
    'service/feed.c',
    'service/fitter.c',
    'service/fleet.c',
    'service/form.c',
    'service/gate.c',
    'service/health.c',
    'service/histogram.c',
    'service/keyring.c',
    'service/lease.c',
    'service/ledger.c',
    'service/meter.c',
    'service/metrics.c',
    'service/names.c',
    'service/nearest.c',
    'service/pace.c',
    'service/pairs.c',
    'service/planner.c',
    'service/queries.c',
    'service/question.c',
    'service/radius.c',
    'service/reply.c',
    'service/request.c',
    'service/restore.c',
    'service/room.c',
    'service/runner.c',
    'service/search.c',
    'service/service.c',
    'service/session.c',
    'service/task.c',
    'service/upload.c',
    dependencies: service_needs,
  ),
)

net_needs = [
  service,
  dependency('libuv', version: '>= 1.44'),
  dependency('libssl', version: '>= 3.0'),
  dependency('libmicrohttpd', version: '>= 0.9.71'),
  dependency('libsystemd'),
]
net = declare_dependency(
  dependencies: net_needs,
  link_with: static_library(
    'net',
    'net/connection.c',
    'net/http.c',
    'net/intake.c',
    'net/listener.c',
    'net/loop.c',
    'net/outbox.c',
    'net/patience.c',
    'net/port.c',
    'net/rules.c',
    'net/server.c',
    'net/stream.c',
    'net/tls.c',
    'net/warden.c',
    dependencies: net_needs,
  ),
)

settings_needs = [net, engine, dependency('inih')]
settings = declare_dependency(
  dependencies: settings_needs,
  link_with: static_library(
    'settings',
    'settings/config.c',
    'settings/options.c',
    'settings/rulebook.c',
    'settings/settings.c',
    'settings/values.c',
    dependencies: settings_needs,
  ),
)
