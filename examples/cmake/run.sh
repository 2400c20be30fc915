#!/bin/sh
# A plain clang and forerun's CMake module, which `forerun extras` installs.
set -eu

forerun extras prefix >/dev/null
cmake -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_COMPILER="${FORERUN_CLANG:-clang-19}" \
    -DCMAKE_PREFIX_PATH="$PWD/prefix" -DFORERUN_GENERATE=profile -DFORERUN_USE=
cmake --build build
build/app 100000
forerun plan profile -o plan.json
cmake -B build -DFORERUN_GENERATE= -DFORERUN_USE=plan.json
cmake --build build
