#!/usr/bin/env bash
# Runs a command beside a real one-node SLURM with accounting and four pretend GPUs. For Debian, as root.
# The cluster has network, mount and process namespaces of its own, so nothing reaches it or outlives it.
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin

if [[ $$ != 1 ]]; then
  [[ $EUID == 0 ]] || { echo "$0: the test cluster needs root" >&2; exit 1; }
  packages=(munge slurmctld slurmd slurmdbd slurm-client iproute2 mariadb-server-core mariadb-client-core)
  if ! dpkg -s "${packages[@]}" &>/dev/null; then
    apt-get update -qq
    # In a namespace too, so that any service that the packages start ends with the install.
    DEBIAN_FRONTEND=noninteractive unshare --pid --fork --mount-proc \
      apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
  fi
  home=$(mktemp -d /tmp/slurm.XXXXXX)
  trap 'rm -rf "$home"' EXIT
  TEST_CLUSTER=$home unshare --net --pid --fork --kill-child --mount-proc bash "$0" "$@"
  exit
fi

home=$TEST_CLUSTER
export SLURM_CONF=$home/slurm.conf
mkdir "$home"/{log,state,spool,db}
ip link set lo up
ip addr add 127.0.0.2/8 dev lo # SLURM resolves no name while 127.0.0.1 is the only address
for gpu in 0 1 2 3; do
  mknod "$home/gpu$gpu" c 1 3
  echo "Name=gpu File=$home/gpu$gpu" >>"$home/gres.conf"
done
(
  umask 077
  head -c 128 /dev/urandom >"$home/munge.key"
  cat >"$home/slurmdbd.conf" <<END
AuthInfo=socket=$home/munge.sock
DbdHost=localhost
DbdAddr=127.0.0.1
SlurmUser=root
PidFile=$home/state/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
END
)
# A job stays COMPLETING for as long as a test holds it.
cat >"$home/epilog" <<END
#!/bin/sh
while [ -e "$home/hold-\$SLURM_JOB_ID" ]; do /bin/sleep 0.2; done
END
chmod +x "$home/epilog"
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$home/munge.sock,cred_expire=5
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/state/slurmctld.pid
SlurmdPidFile=$home/state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=2
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=20
Epilog=$home/epilog
MaxArraySize=${TEST_MAX_ARRAY:-4}
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
GresTypes=gpu
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass=$home/munge.sock
NodeName=node1 NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=32 RealMemory=256000 Gres=gpu:4
PartitionName=main Nodes=node1 Default=YES GraceTime=10
PartitionName=urgent Nodes=node1 PriorityTier=2
PartitionName=closed Nodes=node1 State=DOWN
END

# start TEST DAEMON...: runs DAEMON in the background, and waits until TEST passes.
start() {
  "${@:2}" </dev/null &>"$home/log/$2.log" &
  for _ in $(seq 300); do eval "$1" &>/dev/null && return; sleep 0.2; done
  echo "$0: $2 did not start" >&2
  tail -n 5 "$home"/log/* >&2
  exit 1
}
start "munge -n -S $home/munge.sock" munged -F --force --key-file="$home/munge.key" --socket="$home/munge.sock" \
  --pid-file="$home/state/munged.pid" --seed-file="$home/state/munged.seed"
start "mariadb --no-defaults -S $home/db.sock -e 'select 1'" mariadbd --no-defaults --user=root --datadir="$home/db" \
  --socket="$home/db.sock" --bind-address=127.0.0.1 --skip-grant-tables --innodb-log-file-size=8M
start "sacctmgr -n list cluster" slurmdbd -D
start "scontrol ping | grep -w UP" slurmctld -D
start "sinfo -h -p main -o %t | grep -x idle" slurmd -D -N node1
"$@"
