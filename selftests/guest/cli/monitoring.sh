#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# What the module shows of its work: tracepoints, histograms, top and metrics.

. scripts/guest/pool.sh
. selftests/support/tap.sh
. selftests/support/servers.sh

export LC_ALL=C
TRACING=/sys/kernel/debug/tracing
EVENTS=$TRACING/events/yonder
cd "$(mktemp -d)"

# Each line of standard input matches a line of that file.
assert_has_lines()
{
	local pattern

	while read -r pattern; do
		grep -qE -- "$pattern" "$1" || fail "nothing in $1 matches /$pattern/"
	done
}

stop_tracing()
{
	echo 0 >"$EVENTS/enable"
	echo Y >/sys/module/yonder/parameters/combining
}

# value SERIES: from the file "series".
value()
{
	awk -v series="$1" '$1 == series { print $2 }' series
}

test_metrics_count_each_operation_once()
{
	local server="{server=\"$GUEST_ADDR:9663\"}" start took

	yonder index create counted --on "$GUEST_ADDR"
	start=${EPOCHREALTIME/./}
	yonder put counted key value
	seq 99 | assert_fails 1 '' yonder get counted --keys -
	took=$((${EPOCHREALTIME/./} - start))
	yonder region create counted-r 1M
	dd if="$(yonder disk attach counted-r)" of=/dev/null bs=4K count=5 iflag=direct status=none
	yonder metrics >series
	yonder top --interval 0.05 >frame
	yonder disk detach counted-r

	assert_eq "$(value 'yonder_index_gets_total{index="counted"}')" 99
	assert_eq "$(value 'yonder_index_operation_seconds_count{index="counted"}')" 100
	assert_eq "$(value 'yonder_region_transfer_seconds_count{region="counted-r"}')" \
		"$(value 'yonder_region_reads_total{region="counted-r"}')"
	assert_le 5 "$(value 'yonder_region_reads_total{region="counted-r"}')"
	assert_eq "$(value "yonder_server_round_trip_seconds_count$server")" \
		"$(value "yonder_server_round_trips_total$server")"
	assert_eq "$(value "yonder_server_capacity_bytes$server")" $((256 << 20))

	# The sum lies within what the buckets allow, and no bucket beyond the clock's time.
	awk -v took="$took" '$2 == "counted" {
		for (i = 4; i <= NF; i++) { split($i, b, ":"); most += b[1] * b[2] }
		good = $3 <= most && $3 >= 0.8 * most && 0.8 * b[1] <= 1000 * took
	} END { exit !good }' /proc/yonder/latency || fail "$(</proc/yonder/latency)"

	assert_has_lines frame <<-END
		^2 of 2 servers up
		^$GUEST_ADDR:9664 .* 256M
		^counted +0
		^counted-r +0 .* 1.00M
	END
}

test_every_tracepoint_fires()
{
	local event

	# A host holds a bucket's lock, and can hand it on, only where it takes locks by atomics.
	pool_stop
	nic_replace plain
	server_start 9663 64M --locks host
	server_start 9664 64M --locks host
	module_load
	trap stop_tracing EXIT
	echo 1 >"$EVENTS/enable"
	yonder index create traced --leases manual
	# Writers to one bucket queue up and, if they may not combine, hand its lock on.
	echo N >/sys/module/yonder/parameters/combining
	yonder bench ycsb --index traced --mode shared --records 30 --ops 64 --read-ratio 0 >/dev/null
	assert_fails 1 '' yonder get traced absent
	yonder index lease traced --from ab --to cccccccccccccccccc
	yonder region create traced-r 1M
	yonder region read traced-r --offset 4K --length 4K >/dev/null
	assert_fails 3 'is down' impatiently yonder server add "$GUEST_ADDR:9700"
	stop_tracing

	cat "$TRACING/trace" >trace
	for event in "$EVENTS"/*/; do
		event=${event%/}
		echo " ${event##*/}: "
	done | assert_has_lines trace
	assert_has_lines trace <<-END
		yonder_op: index=traced op=put key_len=8 value_len=8 result_len=0 status=0 ns=[1-9]
		yonder_op: index=traced op=get key_len=6 .* status=-2
		yonder_transfer: region=traced-r op=read offset=4096 len=[1-9][0-9]* status=0
		yonder_verb: .* op=cas .* len=8
		yonder_lock_try: .* words=(..) held=\1
		yonder_lock_free: .* held=00
		yonder_lease: object=traced mode=exclusive from=6162 to=(63){16}$
		yonder_server_phase: server=$GUEST_ADDR:9700 phase=removed last_error="nothing listens
	END
}

tap_main "$@"
