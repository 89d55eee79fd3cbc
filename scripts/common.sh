# shellcheck shell=bash
# What quickstart and test share: where the checkout is, and installing Debian packages.

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
export root

# These are defaults: a build folder that exists keeps its generator.
export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

# Installs what dynafs needs to build and mount, and the packages named. Does nothing if all are there.
need_packages() {
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian or Ubuntu, so no packages are installed. scripts/common.sh lists them." >&2
        return
    fi
    # Intel's AES-GCM is optional, and exists only for x86-64.
    [[ $(dpkg --print-architecture) != amd64 ]] || set -- libipsec-mb-dev "$@"
    for package in build-essential cmake ninja-build pkgconf fuse3 libfuse3-dev libssl-dev libsqlite3-dev \
        libxxhash-dev libargon2-dev libutf8proc-dev libjansson-dev libcurl4-openssl-dev libexpat1-dev \
        libinih-dev ca-certificates "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)) && ! command -v sudo >/dev/null; then
        echo "Packages are missing, and there is no sudo. As root, run: apt-get install ${missing[*]}" >&2
        return 1
    fi
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    echo "Installing ${missing[*]}"
    "${apt[@]}" update </dev/null
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" </dev/null
}
