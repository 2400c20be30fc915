# Nothing here knows of forerun.
project('orders', 'c', default_options: ['buildtype=release', 'werror=true'])

orders = shared_library('orders', 'src/orders.c')
executable('app', 'src/main.c', link_with: orders)
