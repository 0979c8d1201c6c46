EXAMPLES := $(patsubst plugins/%/Cargo.toml,%,$(wildcard plugins/*/Cargo.toml))
GUESTS := $(EXAMPLES) probe-unknown probe-wasip1 probe-wasip2 command-wasip1 command-wasip2

sources = Cargo.toml Cargo.lock $(shell find $(1) -name '*.rs' -o -name '*.wit' -o -name Cargo.toml)
SDK := $(call sources,plugin-sdk)

# Guests share one toolchain, which the first of them may have to install.
.NOTPARALLEL:
.SECONDEXPANSION:
.PHONY: plugins guests

## Builds each example to plugins/NAME.wasm.
plugins: $(EXAMPLES:%=plugins/%.wasm)

## Builds the plugins that tests load, to target/guests/.
guests: $(GUESTS:%=target/guests/%.wasm)

plugins/%.wasm: $(SDK) $$(call sources,plugins/$$*)
	scripts/build-guest lib $* wasm32-unknown-unknown $@

$(EXAMPLES:%=target/guests/%.wasm): target/guests/%.wasm: $(SDK) $$(call sources,plugins/$$*)
	scripts/build-guest lib $* wasm32-unknown-unknown $@

target/guests/probe-%.wasm: $(SDK) $(call sources,tests/guests/probe)
	scripts/build-guest lib probe wasm32-$(subst unknown,unknown-unknown,$*) $@

target/guests/command-%.wasm: $(call sources,tests/guests/command)
	scripts/build-guest bin command wasm32-$* $@
