cmake_minimum_required(VERSION 3.16)
project(orders C)

add_library(orders STATIC src/orders.c)
add_executable(app src/main.c)
target_link_libraries(app PRIVATE orders)

find_package(Forerun REQUIRED)
forerun_target(orders OPTIONS --strict)
