#!/usr/bin/env bash
# The first process in the suite's namespaces. It puts the machine out of a node's reach, then runs its
# arguments. All that it mounts, and every process, ends with it.
set -euo pipefail
[ $$ = 1 ] || { echo "run scripts/check-real-pods instead" >&2; exit 1; }

for folder in /run /var/cache /var/lib /var/log; do
    mount -t tmpfs tmpfs "$folder"
done
findmnt --raw --noheadings --output TARGET --submounts /sys | while read -r folder; do
    mount -o remount,bind,ro "$folder"
done

# Only the network's sysctls belong to these namespaces.
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
# The kubelet sets these as it starts, so it gets plain files.
for sysctl in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}}; do
    cat "/proc/sys/$sysctl" >"/run/${sysctl##*/}"
    mount --bind "/run/${sysctl##*/}" "/proc/sys/$sysctl"
done
mount --make-rshared /

hostname real-node
ip link set lo up
# The API server, the broker and the node: see servers.py.
for host in 1 2 3; do
    ip address add "10.96.0.$host/32" dev lo
done

mkdir -m 1777 /var/lib/scratch
# Not by exec: the shell stays, to reap the containers' orphans.
TMPDIR=/var/lib/scratch JOBTIDE_TEST_ISOLATED=1 "$@" </dev/null
exit
