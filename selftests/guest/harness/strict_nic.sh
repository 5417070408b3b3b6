#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# kernels: 6.1 6.12 newest
# The strict NIC itself: each habit is tried, from the kernel and from a program.

. scripts/guest/pool.sh
. selftests/support/tap.sh

# habits [REGEX]: those of rxe0, or the ones that match.
habits()
(
	nic_preload
	build/selftests/support/nic/habits | grep -E "${1-}"
)

# has_habits [REGEX]: they are the ones on standard input.
has_habits()
{
	local found

	found=$(habits "$@")
	diff - <(echo "$found") >&2
}

test_the_guest_has_the_chosen_nic()
{
	assert_eq "$(nic_name)" "$NIC"
	[[ $NIC == plain ]] || grep -q nic/preload.so "/proc/$(server_pid)/maps"
}

test_connectx()
{
	pool_stop
	nic_replace connectx
	has_habits <<-END
		advertises: 8192 requests, 30 entries, 16 reads out, 16 in, atomics
		send requests: 10922, then ENOMEM
		send requests of 6 entries: 8192, then ENOMEM
		receive requests: 32768, then EINVAL
		send entries: 30, then ENOMEM
		receive entries: 32, then EINVAL
		inline bytes: 888, then EINVAL
		reads out: 16, then EINVAL
		reads in: 16, then EINVAL
		kernel atomic: EOPNOTSUPP
		kernel write: writes 16
		kernel write, an entry too many: EINVAL
		kernel inline write: writes 32
		kernel inline write, a byte too many: ENOMEM
		kernel queue: 8, then ENOMEM; 3 after a poll
		program atomic: adds 1
		program write: writes 16
		program inline write: writes 32
		program queue: 8, then ENOMEM; 3 after a poll
		keys: last in, first out
		kernel write with a freed key: writes 8
	END
}

test_broadcom()
{
	pool_stop
	nic_replace broadcom
	has_habits <<-END
		advertises: 4351 requests, 6 entries, 126 reads out, 126 in, no atomics
		send requests: 4351, then EINVAL
		send requests of 6 entries: 4351, then EINVAL
		receive requests: 4351, then EINVAL
		send entries: 6, then EINVAL
		receive entries: 6, then EINVAL
		inline bytes: 96, then EINVAL
		reads out: any
		reads in: 126, then EINVAL
		kernel atomic: remote access error
		kernel write: writes 16
		kernel write, an entry too many: EINVAL
		kernel inline write: writes 0
		kernel inline write, a byte too many: EINVAL
		kernel queue: 8, then ENOMEM; 3 after a poll
		program atomic: remote access error
		program write: writes 16
		program inline write: writes 32
		program queue: 8, then ENOMEM; 3 after a poll
		keys: new
		kernel write with a freed key: remote access error
	END
}

test_broadcom_with_pcie_atomics()
{
	pool_stop
	nic_replace broadcom pcie_atomics
	has_habits 'atomic|kernel inline write:' <<-END
		advertises: 4351 requests, 6 entries, 126 reads out, 126 in, atomics
		kernel atomic: adds 1
		kernel inline write: writes 0
		program atomic: adds 1
	END
}

test_intel()
{
	pool_stop
	nic_replace intel
	has_habits <<-END
		advertises: 4063 requests, 13 entries, 255 reads out, 127 in, no atomics
		send requests: 16255, then EINVAL
		send requests of 6 entries: 8127, then EINVAL
		receive requests: 32767, then EINVAL
		send entries: 13, then EINVAL
		receive entries: 13, then EINVAL
		inline bytes: 101, then EINVAL
		reads out: any
		reads in: 127, then EINVAL
		kernel atomic: EINVAL
		kernel write: writes 16
		kernel write, an entry too many: EINVAL
		kernel inline write: writes 32
		kernel inline write, a byte too many: EINVAL
		kernel queue: 8, then ENOMEM; 3 after a poll
		program atomic: EINVAL
		program write: writes 16
		program inline write: writes 32
		program queue: 8, then ENOMEM; 3 after a poll
		keys: new
		kernel write with a freed key: remote access error
	END
}

# This shows that the answers above are the strict NIC's doing.
test_plain()
{
	pool_stop
	nic_replace plain
	has_habits 'requests:|atomic:|write:|queue|key' <<-END
		send requests: any
		receive requests: any
		kernel atomic: adds 1
		kernel write: writes 16
		kernel inline write: writes 32
		kernel queue: frees itself
		program atomic: adds 1
		program write: writes 16
		program inline write: writes 32
		program queue: frees itself
		keys: new
		kernel write with a freed key: remote access error
	END
}

test_a_device_that_is_made_again_keeps_its_habits()
{
	pool_stop
	nic_replace connectx
	rdma link delete rxe0
	rdma link add rxe0 type rxe netdev eth0
	has_habits 'kernel atomic|keys' <<-END
		kernel atomic: EOPNOTSUPP
		keys: last in, first out
	END
}

test_bad_names_are_refused()
{
	assert_fails 1 "no NIC is named 'mlx5'.* connectx broadcom intel plain" \
		env NIC=mlx5 scripts/test/run.sh
}

# On the other kernels, `make test` imitates only the chosen NIC.
if (($# == 0)) && [[ $KVER != 6.12 && -z ${YONDER_SOAK-} ]]; then
	set -- the_guest_has_the_chosen_nic "$NIC"
fi
insmod "$NIC_MODULES/poster.ko"
trap 'rmmod poster' EXIT
tap_main "$@"
