#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# What happens to objects as servers go, come back, and come back empty; and who
# may use them. Both servers run in this guest, and each case leaves them up.

. scripts/guest/pool.sh
. selftests/support/tap.sh
. selftests/support/patience.sh

FIRST=$GUEST_ADDR:9663
SECOND=$GUEST_ADDR:9664
VALUE=$(printf '%0900d' 0)
STATS=/sys/kernel/yonder
PARAMETERS=/sys/module/yonder/parameters

# info INDEX FILTER
info()
{
	yonder index info "$1" --json | jq -r "$2"
}

# Enough to need both servers.
fill()
{
	seq 1500 | sed "s/\$/\t$VALUE/" | yonder load "$1" >/dev/null
}

server_is()
{
	[[ $(<"$STATS/servers/$1/state") == "$2" ]]
}

kill_server()
{
	server_kill "${1##*:}"
	wait_until 20 server_is "$1" down
}

start_server()
{
	server_start_empty "${1##*:}"
	wait_until 20 server_is "$1" up
}

other_than()
{
	if [[ $1 == "$FIRST" ]]; then echo "$SECOND"; else echo "$FIRST"; fi
}

pool_is_empty()
{
	[[ $(yonder server list --json | jq 'map(.used_bytes) | add') == 0 ]]
}

stash_is_empty()
{
	[[ $(<"$STATS/indexes/$1/stash_bytes") == 0 ]]
}

# as UID GID COMMAND...
as()
{
	setpriv --reuid "$1" --regid "$2" --clear-groups "${@:3}"
}

test_an_index_stays_warm_and_gives_back_its_stash()
{
	yonder index create warm
	fill warm
	assert_eq "$(<"$STATS/indexes/warm/puts")" 1500
	assert_eq "$(<"$STATS/indexes/warm/descriptors")" 0
	assert_eq "$(info warm '.leases[] | "\(.mode) \(.this_host)"')" "exclusive true"
	assert_eq "$(info warm '.servers | length')" 2
	yonder put warm another "$VALUE"
	wait_until 5 stash_is_empty warm
	assert_eq "$(yonder index check warm --json | jq -r '"\(.leaked_bytes) \(.allocated_bytes)"')" \
		"0 $(info warm .remote_bytes)"
	assert_match "$(</proc/yonder/indexes)" 'puts +1501'
	assert_eq "$(<"$STATS/indexes/warm/memory_bytes")" "$(info warm .segment_bytes)"
	assert_eq "$(<"$STATS/servers/$FIRST/memory_bytes")" \
		"$(info warm ".servers[] | select(.address == \"$FIRST\").segment_bytes")"

	yonder index drop warm
	wait_until 5 test ! -e "$STATS/indexes/warm"
	pool_is_empty
}

test_unloading_leaves_nothing_behind()
{
	yonder index create kept
	fill kept
	module_unload
	module_insert "servers=$YONDER_SERVERS"
	assert_eq "$(info kept '.leases | length')" 0
	assert_eq "$(yonder index check kept --json | jq -r '"\(.records) \(.leaked_bytes)"')" "1500 0"
	yonder index drop kept
}

test_an_open_index_survives_a_reconnect()
{
	local server

	yonder index create steady
	fill steady
	for server in "$FIRST" "$SECOND"; do
		kill_server "$server"
		assert_eq "$(info steady .health)" unreachable
		server_start "${server##*:}"
		yonder put steady "$server" back
		assert_eq "$(yonder dump steady | grep -c '^ ')" $((2 * $(yonder scan steady --count)))
	done
	assert_eq "$(yonder scan steady --count)" 1502
	# The counters would have started again if it had been closed.
	assert_eq "$(<"$STATS/indexes/steady/puts")" 1502
	assert_eq "$(yonder index check steady --json | jq .leaked_bytes)" 0
	yonder index drop steady
}

test_a_server_that_comes_back_empty_damages_only_what_it_held()
{
	local home other

	yonder index create spread
	fill spread
	home=$(info spread .home)
	other=$(other_than "$home")
	yonder index create pinned --on "$home"
	yonder put pinned k v

	kill_server "$other"
	assert_eq "$(info spread '"\(.health) \(.mode) \(.remote_bytes) \(.segments > 1)"')" \
		'unreachable 0600 null true'
	assert_fails 3 "pinned.*spread +unknown +0600.*may be incomplete.*$other" yonder index list
	assert_fails 3 '"remote_bytes": null' yonder index list --json
	assert_fails 3 "$other +down +unknown +unknown +unknown" yonder status
	assert_eq "$(yonder server list --json | jq 'map(select(.state == "down"))[0] |
		has("free_bytes") and .free_bytes == null')" true
	assert_fails 3 "$other is down" impatiently yonder index create new
	assert_fails 3 "$other is down" impatiently yonder get unknown k
	assert_eq "$(yonder get pinned k)" v

	start_server "$other"
	assert_eq "$(info spread .health) $(info pinned .health)" "damaged ok"
	assert_fails 3 lost yonder dump spread
	assert_fails 1 "FAULT +index 'spread' is damaged.*yonder index drop spread" yonder doctor
	assert_eq "$(yonder get pinned k)" v
	yonder index drop spread
	yonder index drop pinned
	pool_is_empty
}

test_an_index_is_lost_with_its_home()
{
	local home

	yonder index create orphan
	fill orphan
	home=$(info orphan .home)
	kill_server "$home"
	assert_fails 3 "$home" impatiently yonder get orphan 1
	assert_fails 3 down impatiently yonder index drop orphan
	assert_eq "$(info orphan '[.mode, .uid, .segments, .remote_bytes] | unique | @json')" '[null]'

	start_server "$home"
	assert_eq "$(yonder index list --json | jq -r '.[] | "\(.name) \(.health) \(.mode)"')" \
		"orphan lost null"
	assert_fails 1 "FAULT +index 'orphan' is lost.*yonder index drop orphan.*old store" yonder doctor
	assert_fails 3 'lost.*old store back' yonder get orphan 1
	assert_fails 3 exists yonder index create orphan
	yonder index drop orphan
	pool_is_empty
	yonder index create orphan
	assert_fails 1 '' yonder get orphan 1
	yonder index drop orphan
}

test_permissions_are_those_of_files()
{
	chmod 666 /dev/yonder
	as 1001 100 yonder index create private --mode 640
	assert_eq "$(info private '"\(.uid) \(.gid) \(.mode)"')" "1001 100 0640"
	as 1001 100 yonder put private k v
	assert_eq "$(as 1002 100 yonder get private k)" v
	assert_fails 3 "no permission to write" as 1002 100 yonder put private k w
	assert_fails 3 "no permission to read" as 1002 101 yonder get private k
	assert_eq "$(as 1002 101 yonder index info private --json | jq '.leases | length')" 0
	assert_fails 3 owner as 1002 100 yonder chmod 666 private
	assert_fails 3 owner as 1002 100 yonder index drop private
	assert_fails 3 CAP_CHOWN as 1001 100 yonder chown 1002 private
	assert_fails 3 group as 1001 100 yonder chown :101 private
	assert_fails 3 CAP_SYS_ADMIN as 1001 100 yonder server remove "$FIRST"
	as 1001 100 yonder chmod 666 private
	as 1002 101 yonder put private k w
	as 1001 100 yonder index drop private
	chmod 660 /dev/yonder
}

test_parameters_refuse_nonsense()
{
	assert_fails 1 Invalid tee "$PARAMETERS/io_timeout" <<<0
	assert_fails 1 Invalid tee "$PARAMETERS/cache_mb" <<<4000000000
	assert_fails 1 Invalid tee "$PARAMETERS/handover" <<<maybe
	assert_eq "$(cat "$PARAMETERS"/{io_timeout,cache_mb,handover} | xargs)" "30 64 Y"
}

test_unloading_does_not_wait_for_a_frozen_server()
{
	yonder index create frozen
	fill frozen
	kill -STOP "$(server_pid 9663)" "$(server_pid 9664)"
	module_unload
	kill -CONT "$(server_pid 9663)" "$(server_pid 9664)"
	module_load
	assert_eq "$(yonder scan frozen --count)" 1500
	yonder index check frozen --repair >/dev/null
	assert_eq "$(yonder index check frozen --json | jq .leaked_bytes)" 0
	yonder index drop frozen
}

if [[ -n ${YONDER_SOAK-} ]]; then
	test_an_idle_index_closes_unless_it_has_a_lease_by_request()
	{
		yonder index create leased
		yonder index lease leased --from m
		yonder index create idle
		yonder put idle k v
		SECONDS=0
		wait_until 90 test ! -e "$STATS/indexes/idle"
		assert_le 60 "$SECONDS"
		assert_eq "$(info idle '.leases | length')" 0
		assert_eq "$(info leased '.leases[] | select(.explicit) | .mode')" exclusive
		assert_eq "$(yonder get idle k)" v
		yonder index drop idle
		yonder index drop leased
	}
fi

tap_main "$@"
