#!/bin/sh
# Installs bubblewrap with the system's package manager if it is missing. Anyone but root is asked first.
set -eu

if [ "$(uname)" != Linux ] || command -v bwrap > /dev/null; then exit 0; fi

if command -v apt-get > /dev/null; then install="apt-get update -qq && apt-get install -y -qq bubblewrap"
elif command -v dnf > /dev/null; then install="dnf install -y bubblewrap"
elif command -v pacman > /dev/null; then install="pacman -S --noconfirm bubblewrap"
elif command -v zypper > /dev/null; then install="zypper --non-interactive install bubblewrap"
elif command -v apk > /dev/null; then install="apk add bubblewrap"
else
  echo "The sandbox needs bubblewrap, and no known package manager is here. Install it, then try again." >&2
  exit 2
fi

if [ "$(id -u)" = 0 ]; then
  echo "Installing bubblewrap: $install" >&2
  exec sh -c "$install"
fi
if [ -t 0 ]; then
  printf "The sandbox needs bubblewrap. Run sudo sh -c '%s'? [y/N] " "$install" >&2
  read -r answer
  case "$answer" in y | Y | yes) exec sudo sh -c "$install" ;; esac
fi
echo "The sandbox needs bubblewrap. Install it, then try again: sudo sh -c '$install'" >&2
exit 2
