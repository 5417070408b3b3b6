#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# What happens to objects as servers go, come back, and come back empty.
# Both servers run in this guest, and each case leaves them up.

. scripts/guest/pool.sh
. selftests/support/tap.sh
. selftests/support/servers.sh
. selftests/support/indexes.sh

FIRST=$GUEST_ADDR:9663
SECOND=$GUEST_ADDR:9664
STATS=/sys/kernel/yonder

start_server()
{
	server_start_empty "${1##*:}"
	wait_until 20 server_is "$1" up
}

other_than()
{
	if [[ $1 == "$FIRST" ]]; then echo "$SECOND"; else echo "$FIRST"; fi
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

tap_main "$@"
