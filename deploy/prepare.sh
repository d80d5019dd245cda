# shellcheck shell=bash
# Installing packages and building, for the scripts here, tests/run and .ci/run.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${KNND_BUILD:-$top/build}
# shellcheck disable=SC2034 # for those who source this
build_packages=(gcc libc6-dev meson pkgconf protobuf-c-compiler libprotobuf-c-dev libuv1-dev
    ocl-icd-opencl-dev libxxhash-dev libsystemd-dev libjansson-dev libssl-dev libinih-dev
    libmicrohttpd-dev libcfitsio-dev libutf8proc-dev libyaml-dev zlib1g-dev)
# shellcheck disable=SC2034 # likewise
debian_packages=(build-essential chrpath debhelper)
# shellcheck disable=SC2034 # likewise
fuzz_packages=(clang-14 libclang-rt-14-dev llvm-14 python3-numpy)
# shellcheck disable=SC2034 # likewise
lint_packages=(clang-14 clang-format-14 clang-tidy-14 shellcheck python3-venv)

say() {
    echo "${0##*/}: $*" >&2
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        say "there is no sudo: run this as root, or have those packages installed"
        return 1
    fi
}

# Prints those of the packages that are not installed.
missing() {
    local package
    for package; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -x installed >/dev/null ||
            echo "$package"
    done
}

# Installs those of the packages that are missing.
need() {
    if ! command -v apt-get >/dev/null; then
        say "this is not Debian or Ubuntu, so have your system's names for these installed: $*"
        return
    fi
    local absent
    mapfile -t absent < <(missing "$@")
    [ ${#absent[@]} -gt 0 ] || return 0
    say "installing ${absent[*]}"
    as_root apt-get -qq update >&2 || say "could not refresh every package list; going on"
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -y --no-install-recommends install "${absent[@]}" >&2
}

# Builds in $build, with any meson options given.
compile() {
    say "building in $build"
    local log
    if [ -e "$build/build.ninja" ]; then
        [ $# = 0 ] || log=$(meson configure "$build" "$@" 2>&1)
    else
        log=$(meson setup "$build" "$top" "$@" 2>&1)
    fi && log=$(meson compile -C "$build" 2>&1) && return
    echo "$log" >&2
    return 1
}
