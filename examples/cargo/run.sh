#!/bin/sh
# build.rs turns the two variables into flags for the cc crate and for the link.
set -eu

FORERUN_GENERATE="$PWD/profile" cargo run --release 100000
forerun plan profile -o plan.json
FORERUN_USE="$PWD/plan.json" cargo build --release
