# Each layer is a library that names only what it may depend on.
subdir('index')
subdir('store')
subdir('engine')
subdir('service')
subdir('net')
subdir('settings')
