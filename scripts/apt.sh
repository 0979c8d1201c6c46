# shellcheck shell=bash
# Installs Debian packages, through sudo unless the caller is root.

apt_install() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    "${apt[@]}" update && "${apt[@]}" install --yes --no-install-recommends "$@"
}
