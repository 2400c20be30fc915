# `make help` lists the targets. FORERUN_LLVM=19 narrows any of them to one LLVM.

CARGO ?= cargo
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
RELEASE := $(TARGET)/release
comma := ,
LLVM_VERSIONS = $(or $(subst $(comma), ,$(FORERUN_LLVM)),$(shell scripts/setup --list))

.PHONY: build setup install test lint package test-install test-tutorial third-party bench-build help
.PHONY: random fuzz test-aarch64
.PHONY: harness demo bench bench-off bench-stalls sweep bench-docs bench-record
.NOTPARALLEL:

build: setup ## Build the commands into target/release
	$(CARGO) build --locked --release

setup: ## Install clang and LLVM if they are missing
	@scripts/setup

install: setup ## Install the commands beside cargo, and check them
	$(CARGO) install --locked --path . --root "$(or $(PREFIX),$(CARGO_HOME),$(HOME)/.cargo)"
	"$(or $(PREFIX),$(CARGO_HOME),$(HOME)/.cargo)/bin/forerun" doctor

test: ## Run the tests, after installing the tools that they drive
	@scripts/setup --tests
	$(CARGO) test --locked --workspace
	for llvm in $(LLVM_VERSIONS); do \
	    $(CARGO) test --locked -p forerun-llvm-pass --features llvm$$llvm || exit; \
	done

random: setup ## Check PROGRAMS (10000) random programs from number FIRST on, in both stages
	FORERUN_RANDOM_PROGRAMS=$(or $(PROGRAMS),10000) FORERUN_RANDOM_FIRST=$(FIRST) \
	    $(CARGO) test --locked --release --test cli random:: -- --nocapture

fuzz: ## Fuzz the readers of each file format for SECONDS (60); TARGETS narrows it
	scripts/fuzz $(or $(SECONDS),60) $(TARGETS)

test-aarch64: ## Run the runtime and both stages for AArch64, under qemu-user
	@scripts/setup --tests --aarch64
	$(CARGO) build --locked
	PATH="$(TARGET)/debug:$$PATH" scripts/test-aarch64 "$(TARGET)/aarch64"

lint: ## Check formatting, and run clippy and shellcheck with warnings denied
	@scripts/setup --tests
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(CARGO) clippy --locked -p forerun-runtime --features stage1,stage2 -- -D warnings
	for llvm in $(LLVM_VERSIONS); do \
	    $(CARGO) clippy --locked -p forerun-llvm-pass --features llvm$$llvm --all-targets -- -D warnings || exit; \
	done
	shellcheck -x .ci/run scripts/* examples/*/run.sh

package: build ## Make a .deb and a tarball in target/dist
	scripts/package "$(RELEASE)/forerun" "$(TARGET)/dist"

test-install: package ## Install each package and the last commit outside the checkout, and use them
	scripts/test-install "$(TARGET)/dist"

test-tutorial: build ## Run the commands of docs/tutorial.md, which download a program
	@scripts/setup --bench
	sed -n '/^```sh/,/^```/{/^```/!p}' docs/tutorial.md >"$(TARGET)/tutorial.sh"
	PATH="$(RELEASE):$$PATH" sh -e "$(TARGET)/tutorial.sh"

third-party: build ## Run the test suites of SQLite, zstd, xz and PCRE2 in both stages
	PATH="$(RELEASE):$$PATH" scripts/third-party "$(TARGET)/third-party" $(PROJECTS)

bench-build: build ## Measure what forerun costs SQLite in compile time, plan time and code size
	PATH="$(RELEASE):$$PATH" scripts/bench-build "$(TARGET)/third-party"

HARNESS = "$(RELEASE)/forerun-bench" --out "$(TARGET)"
SELECTION = --only $(ONLY) $(if $(ROUNDS),--rounds $(ROUNDS)) $(if $(STEP),--step $(STEP))

harness: build
	$(CARGO) build --locked --release -p forerun-bench

demo: harness ## Take mcf through both stages, and print its nests and its speed-up
	@$(HARNESS) demo

bench: harness ## Compare forerun with its rivals; ONLY, BUILDS, INPUTS, ROUNDS and STEP narrow it
	@scripts/setup --bench
	@$(HARNESS) bench $(SELECTION) --builds $(BUILDS) --inputs $(INPUTS)

bench-off: harness ## Count the instructions that forerun adds with prefetching off; ONLY narrows it
	@scripts/setup --bench
	@$(HARNESS) off --only $(ONLY)

bench-stalls: harness ## Compare each plan's stall share with perf's samples; ONLY narrows it
	@scripts/setup --bench
	@$(HARNESS) stalls --only $(ONLY)

sweep: harness ## Time kernels from L1 to main memory; ONLY, ROUNDS and STEP narrow it
	@$(HARNESS) sweep $(SELECTION)

bench-record: harness ## Measure what profiling costs; ONLY, ROUNDS and STEP narrow it
	@$(HARNESS) recording $(SELECTION)

bench-docs: harness ## Put the results of bench and sweep into docs/benchmarks.md
	@$(HARNESS) docs

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-14s%s\n", $$1, $$2 }' $(MAKEFILE_LIST)
