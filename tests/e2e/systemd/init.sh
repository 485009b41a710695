#!/bin/sh
# Process 1 of new namespaces: lays a scratch layer over ROOT, moves into it and runs COMMAND.
# usage: init.sh ROOT EMPTY_FOLDER COMMAND...
set -eu

[ $$ = 1 ] || { echo "init.sh: run me as process 1 of new namespaces" >&2; exit 64; }
root=$1 scratch=$2
shift 2

mount -n -t tmpfs scratch "$scratch"
mkdir "$scratch/changes" "$scratch/work" "$scratch/merged"
mount -n -t overlay root "$scratch/merged" \
    -o "lowerdir=$root,upperdir=$scratch/changes,workdir=$scratch/work"
cd "$scratch/merged"

# The kernel is the host's, so its settings must be out of systemd's reach.
mount -n -t proc proc proc
mount -n -o bind,ro proc/sys proc/sys
mount -n -t sysfs -o ro sysfs sys
mount -n -t cgroup2 cgroup2 sys/fs/cgroup

mount -n -t tmpfs -o mode=0755 dev dev
for device in full null random tty urandom zero; do
    cp -a "/dev/$device" dev
done
mkdir dev/pts
mount -n -t devpts -o newinstance,ptmxmode=0666 devpts dev/pts
ln -s pts/ptmx dev/ptmx

echo '127.0.0.1 localhost' >etc/hosts
for unit in getty.target timers.target; do
    ln -s /dev/null "etc/systemd/system/$unit"
done

mkdir host
pivot_root . host
cd /
umount -n --lazy /host
# A unit's sandbox expects this, and in a container systemd leaves it to its starter.
mount -n --make-rshared /
exec "$@"
