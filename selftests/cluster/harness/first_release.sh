#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# kernels: none, but for `make soak`
#
# The strict NIC catches what the first release did wrong. The same steps pass on
# plain Soft-RoCE, which is why nobody saw it, and with today's programs on every NIC.

# That release builds for no kernel after 6.13.
[[ ${KVER-} == 6.1 ]] || KVER=6.12
. scripts/guest/guests.sh
. selftests/support/tap.sh
. selftests/support/first_release.sh

# In a guest. put_and_get first|today NIC [pcie_atomics]: prints all that is said meanwhile.
put_and_get()
{
	# A server that has refused to start does not stop cleanly.
	pool_stop 2>/dev/null || true
	nic_replace "${@:2}"
	[[ $1 == today ]] || use_first_release
	dmesg -C
	if pool_start io_timeout=2 && yonder index create t --leases off; then
		if yonder put t k v; then echo stored; fi
		yonder get t k || echo "get: status $?"
	fi 2>&1
	dmesg -t | grep '^yonder: lost' | head -n 1 || true
}

# gives REGEX ARG...: that is what put_and_get prints.
gives()
{
	local output

	output=$(guest_run solo put_and_get "${@:2}" 2>&1)
	echo "# ${output//$'\n'/$'\n'# }"
	assert_match "$output" "$1"
}

test_plain_hides_its_faults()
{
	gives $'^stored\nv$' first plain
}

test_connectx_refuses_its_atomics()
{
	gives '^yonder: .*out of reach.*cannot post a verb \(-EOPNOTSUPP\)' first connectx
}

test_broadcom_loses_its_puts()
{
	gives $'^stored\n.*get: status' first broadcom pcie_atomics
}

test_it_does_not_start_without_atomics()
{
	gives 'locks need RDMA atomics' first broadcom
	gives 'locks need RDMA atomics' first intel
}

test_today_passes_on_each()
{
	gives $'^stored\nv$' today connectx
	gives $'^stored\nv$' today broadcom pcie_atomics
	gives $'^stored\nv$' today broadcom
	gives $'^stored\nv$' today intel
}

make -s -C "$YONDER_ROOT" module nic KVER="$KVER" >/dev/null
build_first_release
guest_boot --cpus 2 solo
tap_main "$@"
