# shellcheck shell=bash
# Finds or installs a Rust that builds for WebAssembly. Source it from the project's root.

# shellcheck source=scripts/apt.sh
source scripts/apt.sh

conda_rust=$PWD/.tools/rust
conda_version=1.96.0
wasi_libc=/usr/lib/wasm32-wasi

# Sets the environment, and the array `toolchain_flags`, for `cargo rustc --target $1`.
# $2 is `lib` or `bin`.
use_guest_toolchain() {
    local target=$1 kind=$2
    toolchain_flags=()
    if has_target "$target"; then
        return
    elif [[ -x $conda_rust/bin/rustc ]] || command -v micromamba >/dev/null; then
        use_conda_rust "$target" "$kind"
    elif command -v rustup >/dev/null; then
        rustup target add "$target"
    else
        echo "No Rust here builds for $target. Install rustup (https://rustup.rs) or micromamba." >&2
        return 1
    fi
}

# Sets the environment so that `thallo plugin build` builds for wasm32-wasip2.
use_wasi_for_projects() {
    use_guest_toolchain wasm32-wasip2 lib
    export CARGO_BUILD_TARGET=wasm32-wasip2
    has_target wasm32-wasip2 || export CARGO_UNSTABLE_BUILD_STD=std,panic_abort
}

has_target() {
    local libraries
    libraries=$(rustc --print target-libdir --target "$1" 2>/dev/null) && [[ -d $libraries ]]
}

use_conda_rust() {
    local target=$1 kind=$2
    if [[ ! -x $conda_rust/bin/rustc ]]; then
        micromamba create --yes --quiet --prefix "$conda_rust" --channel conda-forge \
            {rust,rust-src,rust-std-wasm32-unknown-unknown}="$conda_version"
    fi
    export PATH=$conda_rust/bin:$PATH RUSTC=$conda_rust/bin/rustc
    # Only -Zbuild-std needs this, but switching it between targets would rebuild every macro crate.
    export RUSTC_BOOTSTRAP=1
    if ! has_target "$target"; then
        # conda-forge has no standard library for WASI, so it is built from source.
        install_wasi_libc
        export RUSTFLAGS="-C link-self-contained=no -L $wasi_libc"
        toolchain_flags+=("-Zbuild-std=std,panic_abort")
        if [[ $kind == bin ]]; then
            toolchain_flags+=(-- -C "link-arg=$wasi_libc/crt1-command.o")
        fi
    fi
}

install_wasi_libc() {
    [[ -f $wasi_libc/libc.a ]] && return
    if ! apt_install wasi-libc; then
        echo "WASI guests need the package wasi-libc, or \`rustup target add wasm32-wasip1 wasm32-wasip2\`." >&2
        return 1
    fi
}
