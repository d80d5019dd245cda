# Each layer is a library that names only what it may depend on.
subdir('index')
subdir('store')
subdir('engine')
subdir('core')
subdir('server')
subdir('server/net')
subdir('server/settings')
