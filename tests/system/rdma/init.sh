#!/bin/busybox sh
# shellcheck shell=sh
# The first program of the guest of scripts/test-rdma. It runs the file $JOB among the host's files.
set -e
/bin/busybox --install -s /bin
for module in /modules/*.ko; do insmod "$module"; done

mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs devtmpfs /host/dev
mkdir /host/dev/shm
for directory in dev/shm run var/tmp; do mount -t tmpfs tmpfs "/host/$directory"; done
hostname guest

export PATH=/usr/sbin:/usr/bin HOME=/var/tmp TMPDIR=/var/tmp
# shellcheck disable=SC2016 # The host's shell expands it.
exec /bin/switch_root /host /bin/bash -c \
  'bash "$JOB"; echo "The job has ended with the status $?."; busybox poweroff -f'
