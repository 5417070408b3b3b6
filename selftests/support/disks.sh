# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Disks, and swap on them. These run in a guest.

# disk_of REGION: prints its device, if it is attached.
disk_of()
{
	yonder disk list --json | jq -r ".[] | select(.region == \"$1\").device"
}

# has_size DISK MIB
has_size()
{
	[[ $(blockdev --getsize64 "$1") == $(($2 << 20)) ]]
}

# has_requests DISK: some are in flight.
has_requests()
{
	[[ $(<"/sys/block/${1#/dev/}/inflight") == *[1-9]* ]]
}

# swap_on REGION SIZE [ATTACH_OPTION...]: makes the region, and swaps to it.
swap_on()
{
	local disk

	yonder region create "$1" "$2" --swap
	disk=$(yonder disk attach "$1" "${@:3}")
	mkswap -q "$disk"
	swapon "$disk"
}

# start_swap REGION SIZE [ATTACH_OPTION...]: for heavy swapping, unless the guest swaps already.
start_swap()
{
	[[ $(</proc/swaps) == *yonder* ]] || {
		# KASAN makes each of Soft-RoCE's packets several times as large.
		sysctl -q vm.min_free_kbytes=$((16384 + 3072 * YONDER_CHECKERS_MIB))
		swap_on "$@"
		[[ $KVER != debug ]] || trim_quarantine
	}
}

# join_cgroup NAME [FILE VALUE]: moves this shell into a memory cgroup, with that limit.
join_cgroup()
{
	echo +memory >/sys/fs/cgroup/cgroup.subtree_control
	mkdir -p "/sys/fs/cgroup/$1"
	(($# == 1)) || echo "$3" >"/sys/fs/cgroup/$1/$2"
	echo "$BASHPID" >"/sys/fs/cgroup/$1/cgroup.procs"
}

# swell_in_cgroup LIMIT ARG...: runs `swell 0 ARG...` with that much memory. The limit is
# memory.high, since at memory.max the kernel would kill if every page were on its way out.
swell_in_cgroup()
(
	join_cgroup tight memory.high "$1"
	exec swell 0 "${@:2}"
)

swapped_in()
{
	sed -n 's/^pswpin //p' /proc/vmstat
}

# swaps_in MIB COMMAND...: it succeeds, and at least that much comes back from swap.
swaps_in()
{
	local before

	before=$(swapped_in)
	"${@:2}"
	assert_le $(($1 * 256)) $(($(swapped_in) - before))
}
