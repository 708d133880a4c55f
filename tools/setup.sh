# shellcheck shell=bash
# What tools/run, tools/test and .ci/run share. All that it prints goes to standard error.

root=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build

say() {
  printf '%s\n' "==> $*" >&2
}

die() {
  say "$@"
  exit 1
}

is_installed() {
  grep -qx installed < <(dpkg-query --show --showformat='${db:Status-Status}\n' "$@" 2>/dev/null)
}

# Prints the packages of the given groups of packages.txt that are not installed.
missing_packages() {
  local fields
  while read -ra fields; do
    if [[ ${#fields[@]} -gt 1 && " $* " == *" ${fields[0]} "* ]]; then
      is_installed "${fields[@]:1}" || echo "${fields[1]}"
    fi
  done <"$root/tools/packages.txt"
}

install_packages() {
  if ! command -v apt-get >/dev/null; then
    say "This is not Debian or Ubuntu, so nothing is installed; see docs/building.md."
    return
  fi
  local missing apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
  mapfile -t missing < <(missing_packages "$@")
  [[ ${#missing[@]} -gt 0 ]] || return 0

  say "Installing missing packages: ${missing[*]}"
  if [[ $EUID -ne 0 ]]; then
    command -v sudo >/dev/null || die "That needs root, and there is no sudo. Install them as root."
    say "That needs root, so apt-get runs under sudo."
    apt=(sudo "${apt[@]}")
  fi
  "${apt[@]}" update >&2 || say "Some package lists could not be updated."
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >&2 ||
    die "The packages could not be installed."
}

# Sets up the build folder, or gives the Meson options to the one that is there.
configure() {
  if [[ ! -f $build/build.ninja ]]; then
    say "Configuring in $build"
    meson setup "$@" "$build" "$root" >&2
  elif [[ $# -gt 0 ]]; then
    meson configure "$@" "$build" >&2
  fi
}

# Arguments go to Ninja.
compile() {
  say "Building"
  ninja -C "$build" "$@" >&2
}
