#!/bin/sh
# Runs a command beside a one-node Slurm of its own, as root. Slurm's daemons listen on every interface, so they get
# a network namespace that has only a loopback. They also get a process namespace, and so end with the command.
set -eu

[ $$ = 1 ] || exec unshare --net --uts --pid --fork --kill-child --mount-proc sh "$0" "$@"
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # Slurm resolves no name on a machine whose only address is 127.0.0.1.

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
chmod 755 "$state"
export SLURM_CONF="$state/slurm.conf"
cat >"$SLURM_CONF" <<END
ClusterName=check
SlurmctldHost=localhost
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName=localhost CPUs=8 RealMemory=64000
PartitionName=cpu Nodes=localhost Default=YES State=UP
END

mungekey --create --keyfile "$state/munge.key"
munged --socket "$state/munge.socket" --key-file "$state/munge.key" --pid-file "$state/munge.pid" \
    --log-file "$state/munge.log" --seed-file "$state/munge.seed"
slurmctld -D >"$state/controller.log" 2>&1 &
slurmd -D >"$state/node.log" 2>&1 &
timeout 60 sh -c 'until sinfo --noheader --states idle | grep -q localhost; do sleep 1; done' ||
    { tail "$state"/*.log; exit 1; }
"$@"
