# Each layer is a library that names only what it may depend on.

base = declare_dependency(
  include_directories: top,
  dependencies: [threads, libm],
  link_with: static_library(
    'base',
    'base/error.c',
    'base/log.c',
    'base/pool.c',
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
    'engine/device.c',
    'engine/engine.c',
    'engine/flush.c',
    'engine/opencl.c',
    'engine/path.c',
    'engine/program.c',
    'engine/rehearsal.c',
    'engine/resident.c',
    'engine/route.c',
    'engine/search.c',
    'engine/slot.c',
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

service = declare_dependency(
  dependencies: [index, proto, xxhash],
  link_with: static_library(
    'service',
    'service/batcher.c',
    'service/catalogue.c',
    'service/desk.c',
    'service/feed.c',
    'service/fitter.c',
    'service/form.c',
    'service/lease.c',
    'service/names.c',
    'service/nearest.c',
    'service/pace.c',
    'service/pairs.c',
    'service/queries.c',
    'service/radius.c',
    'service/reply.c',
    'service/request.c',
    'service/runner.c',
    'service/search.c',
    'service/service.c',
    'service/session.c',
    'service/task.c',
    'service/upload.c',
    dependencies: [index, proto, xxhash],
  ),
)

net_needs = [service, dependency('libuv', version: '>= 1.44'), dependency('libsystemd')]
net = declare_dependency(
  dependencies: net_needs,
  link_with: static_library(
    'net',
    'net/connection.c',
    'net/listener.c',
    'net/loop.c',
    'net/outbox.c',
    'net/server.c',
    dependencies: net_needs,
  ),
)

knnd_sources = files('main.c', 'options.c')
