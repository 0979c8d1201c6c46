EXAMPLES := $(patsubst plugins/%/Cargo.toml,%,$(wildcard plugins/*/Cargo.toml))
GUESTS := $(EXAMPLES) effects flawed reach script workflow probe-unknown probe-wasip1 probe-wasip2 command-wasip1 command-wasip2 witness

sources = Cargo.toml Cargo.lock $(shell find $(1) -name '*.rs' -o -name '*.wit' -o -name Cargo.toml)
SDK := $(call sources,plugin-sdk)

# The quickest target to build for. An example that uses files needs WASI.
EXAMPLE_TARGET := wasm32-unknown-unknown
plugins/report.wasm target/guests/report.wasm: EXAMPLE_TARGET := wasm32-wasip2

# Where scripts/test-tools puts the programs that it installs.
export PATH := $(CURDIR)/.tools/bin:$(PATH)
# Most tests wait for a lease or a server, so two share each core.
export RUST_TEST_THREADS ?= $(shell expr 2 \* $$(getconf _NPROCESSORS_ONLN))

# Guests share one toolchain, which the first of them may have to install.
.NOTPARALLEL:
.SECONDEXPANSION:
.PHONY: demo test test-long test-packages simulate chaos soak lint bench libraries dist test-dist app-plugin plugins guests

## Replaces a plugin on a running node while jobs flow. It needs no server.
demo: target/guests/greet.wasm target/guests/greet-french.wasm
	@# Building through a test target resolves features as `make test` does, so the two share one build.
	cargo $(CARGO_FLAGS) test --workspace --no-run --test e2e
	scripts/demo target/debug/thallo $^

## Runs the tests. With ARGS, it runs only cargo's, as in `make test ARGS="--test e2e reload"`.
test: guests
	scripts/test-tools test
	cargo $(CARGO_FLAGS) test --workspace --no-fail-fast $(ARGS)
	$(if $(ARGS),,scripts/test-ignored $(CARGO_FLAGS))
	$(if $(ARGS),,$(MAKE) test-packages)

## Runs what `make test` leaves out to save time: its longest tests on the other stores, and more seeds of its random ones.
test-long: guests
	scripts/test-tools test
	scripts/require-tests cargo $(CARGO_FLAGS) test --workspace --no-fail-fast --test e2e -- --ignored ::long::
	THALLO_TEST_SEEDS=64 scripts/require-tests cargo $(CARGO_FLAGS) test --workspace --test conformance differential
	THALLO_TEST_SEEDS=8 scripts/require-tests cargo $(CARGO_FLAGS) test --workspace --test conformance transfer::random
	$(MAKE) simulate SIM_SEEDS=4000

## Tests the Python and npm packages against real nodes, and installs them as a user would.
test-packages: guests
	scripts/test-tools test
	cargo $(CARGO_FLAGS) test --workspace --no-run --test e2e
	cargo $(CARGO_FLAGS) build --workspace --example rust_fake_host
	.tools/python-package/bin/pytest --quiet tests/packages/python tests/packages/conformance
	node --test --test-concurrency=2 --test-timeout=300000 --test-reporter=spec $(wildcard tests/packages/js/*/*.test.js)
	.tools/dist/bin/pytest --quiet tests/packages/install

## Runs the cluster's protocol in simulated time. SIM_SEED replays a seed, and SIM_SEEDS runs that many.
simulate:
	scripts/require-tests cargo $(CARGO_FLAGS) test --workspace --bin thallo every_promise_holds -- --nocapture

## Runs three nodes through faults, on Redis and then on PostgreSQL or on CHAOS_STORE alone. CHAOS_SEED picks the schedule.
chaos: export CHAOS_JOBS ?= 1000000
chaos: export CHAOS_FAULTS ?= 100
chaos: target/guests/witness.wasm
	scripts/test-tools test
	scripts/require-tests cargo test --release --package thallo --test e2e chaos::no_fault_breaks_a_promise_on_$(CHAOS_STORE) -- --nocapture --test-threads 1

## Keeps a node busy for SOAK_MINUTES, and checks that its memory, its descriptors and Redis's keys level off.
soak: export SOAK_MINUTES ?= 20
soak: guests
	scripts/test-tools test
	scripts/require-tests cargo test --release --package thallo --test e2e soak -- --ignored --nocapture

## Runs each language's linter.
lint:
	scripts/test-tools lint
	scripts/lint
	cargo clippy --workspace --all-targets -- -D warnings

## Measures a release build beside BullMQ. `make bench ARGS=--help` lists the options.
bench: $(patsubst %,target/guests/%.wasm,math markdown reach probe-wasip1 workflow)
	scripts/test-tools bench
	cargo bench --package thallo --bench bench -- $(ARGS)

## Runs real Python, JavaScript and Rust libraries in plugins, and prints a table. `ARGS=--help` lists the options.
libraries:
	scripts/test-tools libraries
	$(if $(findstring --thallo,$(ARGS)),,cargo $(CARGO_FLAGS) test --workspace --no-run --test e2e)
	PYTHONPATH=tests/libraries .tools/libraries/bin/python -m runner $(ARGS)

## Packs a release build in target/dist/: an archive with the manual, a wheel and npm tarballs.
dist: target/extensions
	scripts/test-tools dist
	cargo build --release --locked --package thallo
	rm -rf target/dist
	scripts/dist target/release/thallo $(ARGS)

## Installs what `make dist` made, with no Rust on PATH, and builds plugins with it. pydantic and jiter are among them.
test-dist:
	scripts/test-tools dist
	THALLO_DIST=target/dist .tools/dist/bin/pytest tests/packages/install $(ARGS)

# The Rust extensions that the wheel carries, built for WASI.
target/extensions: scripts/pack/extensions.py plugin-sdk/python/thallo_build/rust.py
	scripts/test-tools dist
	PYTHONPATH=scripts:plugin-sdk/python .tools/dist/bin/python -B -m pack.extensions $@

## Builds host/app/app.wasm, the plugin that delivers app tasks. That file is committed.
app-plugin:
	host/app/build

## Builds each Rust example to plugins/NAME.wasm.
plugins: $(EXAMPLES:%=plugins/%.wasm)

## Builds the plugins that tests load, to target/guests/.
guests: $(GUESTS:%=target/guests/%.wasm)

plugins/%.wasm: $(SDK) $$(call sources,plugins/$$*)
	scripts/build-guest lib $* $(EXAMPLE_TARGET) $@

$(EXAMPLES:%=target/guests/%.wasm): target/guests/%.wasm: $(SDK) $$(call sources,plugins/$$*)
	scripts/build-guest lib $* $(EXAMPLE_TARGET) $@

target/guests/greet-french.wasm: $(SDK) $(call sources,plugins/greet)
	GREETING=Bonjour scripts/build-guest lib greet wasm32-unknown-unknown $@

$(patsubst %,target/guests/%.wasm,effects flawed script workflow): target/guests/%.wasm: $(SDK) $$(call sources,tests/guests/$$*)
	scripts/build-guest lib $* wasm32-unknown-unknown $@

target/guests/probe-%.wasm: $(SDK) $(call sources,tests/guests/probe)
	scripts/build-guest lib probe wasm32-$(subst unknown,unknown-unknown,$*) $@

target/guests/reach.wasm: $(SDK) $(call sources,tests/guests/reach)
	scripts/build-guest lib reach wasm32-wasip2 $@

target/guests/command-%.wasm: $(call sources,tests/guests/command)
	scripts/build-guest bin command wasm32-$* $@

target/guests/witness.wasm: $(SDK) $(call sources,tests/guests/witness)
	scripts/build-guest lib witness wasm32-wasip2 $@
