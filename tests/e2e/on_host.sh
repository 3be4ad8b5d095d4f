#!/bin/sh
# Stands in for ssh between the hosts of hosts_test.cpp: on_host.sh HOST COMMAND...
# As with ssh, the command inherits no environment, and outlives this process.
set -eu
host=$1
shift
exec setsid --fork --wait nsenter --target "$(cat "$HOSTS_FOLDER/$host.id")" --net --uts --mount \
  env --ignore-environment PATH="$PATH" HOME="$HOSTS_FOLDER" TMPDIR=/dev/shm sh -c "$*"
