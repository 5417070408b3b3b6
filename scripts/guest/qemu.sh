# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# The machines behind scripts/guest/guests.sh: QEMU's arguments, the initramfs, saved
# machines and the hub that links guests.

QEMU=(qemu-system-x86_64 -nodefaults -no-user-config -display none)

BOOT_SECONDS=120
BOOT_MODULES=(virtio_pci virtio_console virtio_net 9pnet_virtio 9p overlay
	rdma_rxe rdma_ucm sch_netem)

# The stall detectors allow two minutes, so that a guest may be frozen for less.
# Without norandmaps, QEMU translates every program and library anew each time that it starts.
KERNEL_ARGS=(console=ttyS0 loglevel=5 norandmaps mitigations=off tsc=reliable no_timer_check
	cryptomgr.notests panic=-1 oops=panic panic_on_warn=1 softlockup_panic=1
	watchdog_thresh=60 rcupdate.rcu_cpu_stall_timeout=120 sysctl.kernel.hung_task_panic=1)

# Soft-RoCE's packet buffers are left out: checking them would halve its speed. So are the
# caches that starting a program wears out, and whose objects the module never sees.
UNCHECKED_CACHES='skbuff_head_cache,skbuff_small_head,anon_vma*,maple_node,names_cache'
CHECKING_ARGS=("slub_debug=FZP;-,$UNCHECKED_CACHES" kfence.sample_interval=100)

digest()
{
	sha256sum | cut -c-16
}

# qemu_initramfs KERNEL_DIR: prints the path of its initramfs.
qemu_initramfs()
{
	local init=$YONDER_ROOT/scripts/guest/init image tree module n=100
	local modules=("${BOOT_MODULES[@]}")

	# Older kernels' Soft-RoCE asks the crypto layer for this, and so does not depend on it.
	! grep -q /crc32_generic.ko "$1"/lib/modules/*/modules.dep || modules=(crc32_generic "${modules[@]}")
	image=$1/initramfs-$(cat "$init" - <<<"${modules[*]}" | digest)
	if [[ ! -e $image ]]; then
		tree=$(mktemp -d "$GUEST_STATE/initramfs.XXXXXX")
		mkdir "$tree"/{bin,dev,proc,sys,modules}
		cp /bin/busybox "$tree/bin"
		cp "$init" "$tree"
		while read -r module; do
			n=$((n + 1))
			zstd -dcf "$module" >"$tree/modules/$n.ko"
		done < <(modprobe -C /dev/null -d "$1" -S "$(<"$1/release")" -a --show-depends "${modules[@]}" |
			sed -n 's/^insmod \(.*[^ ]\) *$/\1/p' | awk '!seen[$0]++')
		(cd "$tree" && find . | cpio -o -H newc -R 0:0 --quiet) >"$image.new" || return
		mv "$image.new" "$image"
	fi
	echo "$image"
}

# qemu_machine KERNEL_DIR CPUS MEMORY: sets `machine` to all that a guest can see of QEMU.
qemu_machine()
{
	local args=("${KERNEL_ARGS[@]}") initramfs tag threads=multi

	[[ -z ${ICOUNT-} ]] || threads=single
	initramfs=$(qemu_initramfs "$1") || die "cannot make the initramfs"
	if [[ $KVER == debug ]]; then
		args+=(kmemleak=on bonding.max_bonds=0)
	elif [[ -z ${YONDER_BENCH-}${ICOUNT-} ]]; then
		args+=("${CHECKING_ARGS[@]}")
	fi
	# /dev/kvm can open and yet hang a guest, on a CPU that has neither flag.
	if [[ -z ${ICOUNT-} && -w /dev/kvm ]] && grep -qwE 'vmx|svm' /proc/cpuinfo; then
		machine=(-accel kvm -cpu host)
	else
		# Emulated, `rep movsb` moves a byte at a time, and a fifth page level costs too.
		# QEMU 7.2's cmpxchg16b can leave any bits in EFLAGS, which ends in a double fault.
		machine=(-accel "tcg,thread=$threads" -cpu 'max,erms=off,la57=off,cx16=off')
		# Each instruction takes a nanosecond. An idle guest keeps to real time, or
		# its time-outs would expire while it waits for a file.
		[[ -z ${ICOUNT-} ]] || machine+=(-icount shift=0)
	fi
	# The default board computes its PCI interrupts in ACPI code, which takes minutes under KASAN.
	[[ $KVER != debug ]] || machine+=(-machine q35)
	machine+=(-smp "$2" -m "$3" -no-reboot -kernel "$1/vmlinux" -initrd "$initramfs"
		-append "${args[*]} ${GUEST_KERNEL_ARGS-}"
		-serial chardev:console -serial chardev:terminal
		-device virtio-serial-pci -device 'virtserialport,chardev=control,nr=1'
		-device 'virtio-net-pci,netdev=link,romfile=')
	for tag in host checkout scratch; do
		machine+=(-device "virtio-9p-pci,fsdev=$tag,mount_tag=$tag")
	done
}

# qemu_backends DIR TERMINAL NETDEV: sets `backends` to the host's ends of those devices.
qemu_backends()
{
	local share=local,security_model=none,multidevs=remap

	mkfifo "$1/control.in" "$1/control.out"
	backends=(-chardev "pipe,id=control,path=$1/control"
		-chardev "file,id=console,path=$1/console"
		-chardev "$2,id=terminal" -netdev "$3,id=link"
		-fsdev "$share,id=host,path=/,readonly=on"
		-fsdev "$share,id=checkout,path=${YONDER_ROOT//,/,,},readonly=on"
		-fsdev "$share,id=scratch,path=$SCRATCH")
}

# qemu_start DIR SECONDS ARG...
#
# QEMU runs under a watcher that ends it when the time is up or the script has
# gone, however that went. DIR gets `pid`, then `down` with the reason.
qemu_start()
{
	local dir=$1 limit=$2

	shift 2
	(
		set +e
		trap - ERR
		setpriv --pdeathsig KILL "${QEMU[@]}" "$@" <&0 >&"${QEMU_TERMINAL:-2}" &
		qemu=$!
		echo $qemu >"$dir/pid"
		setpriv --pdeathsig TERM timeout "$limit" tail --pid=$$ -s 0.5 -f /dev/null &
		timer=$!
		wait -n -p first $qemu $timer
		reason="stopped"
		[[ ${first-} == "$qemu" ]] || reason="reached its time limit of $limit s"
		kill -KILL $qemu 2>/dev/null
		kill $timer 2>/dev/null
		wait
		echo "$reason" >"$dir/down"
	) <&"${QEMU_TERMINAL:-0}" &>"$dir/qemu.log" &
	wait_until 10 test -s "$dir/pid"
}

qemu_is_down()
{
	[[ -s $1/down ]]
}

qemu_kill()
{
	qemu_is_down "$1" || kill -KILL "$(<"$1/pid")" 2>/dev/null || true
	wait_until 30 qemu_is_down "$1"
}

qemu_waits_or_is_down()
{
	grep -qs '^guest: waiting' "$1/console" || qemu_is_down "$1"
}

# qemu_saved_machine KERNEL_DIR: prints the path of `machine`, booted and saved.
# Loading that takes a fraction of the time of an emulated boot.
qemu_saved_machine()
{
	local image dir backends

	image=$1/machine-$({
		echo "${machine[*]}"
		"${QEMU[0]}" --version
		# The guest has measured this host's clock.
		cat /proc/sys/kernel/random/boot_id
	} | digest)
	if [[ ! -e $image ]]; then
		find "$1" -maxdepth 1 -name 'machine-*' -mmin +360 -delete
		dir=$(mktemp -d "$GUEST_STATE/saving.XXXXXX")
		qemu_backends "$dir" null hubport,hubid=0
		mkfifo "$dir/monitor.in"
		: >"$dir/monitor.out"
		qemu_start "$dir" $((2 * BOOT_SECONDS * YONDER_SLOWDOWN)) \
			"${machine[@]}" "${backends[@]}" -monitor "pipe:$dir/monitor" </dev/null
		wait_until $BOOT_SECONDS qemu_waits_or_is_down "$dir" || qemu_kill "$dir"
		printf '%s\n' 'migrate_set_parameter max-bandwidth 100G' \
			"migrate \"exec:cat >$dir/image\"" 'info migrate' quit 1<>"$dir/monitor.in"
		wait_until 60 qemu_is_down "$dir"
		if ! grep -q 'status: completed' "$dir/monitor.out"; then
			tail -n 40 "$dir"/{qemu.log,console} >&2
			return 1
		fi
		mv "$dir/image" "$image.new" && mv "$image.new" "$image"
	fi
	touch "$image"
	echo "$image"
}

# The link is a QEMU with no machine, so it outlives any guest and takes any MTU.
hub_start()
{
	local dir=$GUEST_STATE/hub port args=()

	mkdir "$dir"
	mkfifo "$dir/monitor.in" "$dir/monitor.out"
	for ((port = 1; port <= GUEST_MAX; port++)); do
		args+=(-netdev "stream,id=port$port,server=on,addr.type=unix,addr.path=$dir/$port"
			-netdev "hubport,id=hub$port,hubid=0,netdev=port$port")
	done
	qemu_start "$dir" 0 -machine none "${args[@]}" -qmp "pipe:$dir/monitor" </dev/null
	hub_command '"qmp_capabilities"' || die "the hub did not start: $(<"$dir/qemu.log")"
}

hub_command()
{
	local reply

	{
		echo "{\"execute\": $1}"
		while read -r -t 30 reply; do
			[[ $reply != '{"return"'* ]] || return 0
			[[ $reply != '{"error"'* ]] || break
		done
	} 0<>"$GUEST_STATE/hub/monitor.out" 1<>"$GUEST_STATE/hub/monitor.in"
	return 1
}

# hub_set_link PORT true|false
hub_set_link()
{
	hub_command "\"set_link\", \"arguments\": {\"name\": \"port$1\", \"up\": $2}"
}
