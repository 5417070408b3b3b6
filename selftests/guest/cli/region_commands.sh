#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# yonder region, on two servers of 256 MiB in this guest.

. scripts/guest/pool.sh
. selftests/support/tap.sh

DATA=/dev/shm/data

# info REGION FILTER
info()
{
	yonder region info "$1" --json | jq -r "$2"
}

free_bytes()
{
	yonder server list --json | jq '[.[].free_bytes] | add + 0'
}

test_life_of_a_region()
{
	yonder region create life 1.5M
	assert_match "$(yonder region list)" 'NAME +SIZE.*life +1\.5'
	printf kept | yonder region write life --offset 1K
	yonder region resize life 9M
	assert_eq "$(info life .size_bytes)" $((9 << 20))
	assert_fails 3 'has 9437184 bytes.*--shrink' yonder region resize life 1026
	assert_eq "$(info life .size_bytes)" $((9 << 20))
	yonder region resize life 1026 --shrink
	yonder region read life | cmp - <(head -c 1K /dev/zero; printf ke)
	yonder region drop life
	assert_eq "$(yonder region list --json | jq 'map(select(.name == "life")) | length')" 0
}

test_write_and_read_at_odd_places()
{
	yonder region create odd 2M
	yonder region write odd --offset 4099 <"$DATA"
	yonder region read odd --offset 4099 --length 1200001 | cmp - "$DATA"
	printf ab | yonder region write odd --offset 5000
	yonder region read odd --length 1204101 | cmp - <(
		head -c 4099 /dev/zero; head -c 901 "$DATA"; printf ab; tail -c +904 "$DATA"; printf '\0')
	printf z | yonder region write odd --offset $(((2 << 20) - 1))
	assert_eq "$(yonder region read odd --offset $(((2 << 20) - 1)))" z
	assert_eq "$(yonder region read odd --offset 2M | wc -c)" 0
}

test_placement()
{
	yonder region create left 1M --on "$GUEST_ADDR:9664"
	yonder region create right 1M --apart-from left
	assert_eq "$(info left '.servers[].address')" "$GUEST_ADDR:9664"
	assert_eq "$(info right '.servers[].address')" "$GUEST_ADDR:9663"
	assert_match "$(yonder region info right)" "SERVER.*$GUEST_ADDR:9663"
	assert_fails 3 'host' yonder region create swap 1M --swap
}

test_refusals_change_nothing()
{
	local free

	yonder region create small 1M
	free=$(free_bytes)
	assert_le 1 "$free"
	assert_fails 3 'past the end' yonder region write small <"$DATA"
	assert_fails 3 'past the end.* 0 were written' yonder region write small < <(head -c 1048577 "$DATA")
	assert_fails 3 '^yonder: .*past the end' yonder region read small --offset 1 --length 1M
	assert_fails 3 'past the end' yonder region read small --offset 2M
	assert_fails 3 'standard input' yonder region write small </
	assert_fails 3 'exists' yonder region create small 2M
	assert_fails 3 'free|room|full' yonder region create huge 1G
	assert_fails 3 'free|room|full' yonder region resize small 1G
	assert_fails 3 "'huge'" yonder region read huge
	assert_fails 2 "not '0'" yonder region create empty 0
	assert_fails 2 "not 'big'" yonder region resize small big
	yonder region read small | cmp - <(head -c 1M /dev/zero)
	assert_eq "$(free_bytes)" "$free"
}

head -c 1200001 /dev/urandom >"$DATA"
tap_main "$@"
