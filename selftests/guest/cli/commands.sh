#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The command line, on a pool of two servers.

. scripts/guest/pool.sh
. selftests/support/tap.sh
. selftests/support/json.sh
. selftests/support/servers.sh

export LC_ALL=C
cd "$(mktemp -d)"

# on_terminal LINE: runs that line of shell on a terminal, which shows standard input as typed.
on_terminal()
{
	SHELL=/bin/sh script -qec "$1" /dev/null
}

test_status_and_servers()
{
	local report absent=$GUEST_ADDR:9700 status=0

	assert_match "$(yonder status)" "$GUEST_ADDR:9663 +up +[0-9.]+ MiB .* host"
	echo "$GUEST_ADDR lender" >>/etc/hosts
	server_start 9700 1M --store heap
	yonder server add lender:9700
	server_stop 9700
	wait_until 20 server_is "$absent" down
	assert_fails 3 "$absent is not up" yonder status --wait 0.1
	report=$(yonder status --json 2>/dev/null) || status=$?
	assert_eq "$status" 3
	assert_eq "$(jq -c '[.ok, .servers_up, .servers[2].address]' <<<"$report")" \
		"[false,2,\"$absent\"]"
	yonder server remove lender:9700 --force
	assert_fails 3 '999' yonder server add 999.1.1.1
	assert_eq "$(yonder server list --json | grep -c '"state": "up"')" 2
}

test_create_list_info_drop()
{
	local info longest

	printf -v longest '%063d' 0
	yonder index create "$longest" --on "$GUEST_ADDR:9664" --leases off
	assert_fails 3 63 yonder index create "${longest}0"
	assert_fails 3 exists yonder index create "$longest"
	assert_match "$(yonder index list)" "$longest .* off +$GUEST_ADDR:9664 +ok"

	yonder chmod 640 "$longest"
	yonder chmod g+w,o=r "$longest"
	yonder chown daemon:1234 "$longest"
	info=$(yonder index info "$longest" --json)
	assert_eq "$(field mode "$info") $(field uid "$info") $(field gid "$info")" "0664 1 1234"
	assert_le 1 "$(field remote_bytes "$info")"

	assert_fails 3 'was not dropped' on_terminal "yonder index drop $longest" <<<n
	assert_match "$(on_terminal "yonder index drop $longest" <<<y)" 'y/N'
	assert_eq "$(yonder index list --json | tr -d ' \n')" '[]'
	assert_fails 3 "$longest" yonder get "$longest" k
}

test_put_get_del()
{
	local key

	yonder index create one
	yonder put one roof -5
	yonder put one -- --empty ''
	assert_eq "$(yonder get one roof; yonder get one -- --empty; echo .)" $'-5\n\n.'
	yonder del one roof
	assert_fails 1 "'roof' not found" yonder get one roof
	assert_fails 1 "'roof' not found" yonder del one roof

	printf -v key '%0512d' 0
	head -c 1M /dev/urandom >value
	yonder put one "$key" --file value
	yonder get one "$key" | cmp - <(cat value; echo)
	head -c 768K value | base64 -w 0 >value.text
	yonder put one "$key" --file value.text
	yonder get one --keys - <<<"$key" | cmp - <(printf '%s\t' "$key"; cat value.text; echo)
	assert_fails 3 512 yonder put one "${key}0" v
	echo >>value
	assert_fails 3 '1 MiB' yonder put one k --file value
}

test_scan()
{
	yonder index create range
	yonder load range <<<$'b\t0\nab\t2\na\t1\nac\t3\t3\nb\t4' >/dev/null
	assert_eq "$(yonder scan range)" $'a\t1\nab\t2\nac\t3\t3\nb\t4'
	assert_eq "$(yonder scan range --from ab --to b --keys-only)" $'ab\nac'
	assert_eq "$(yonder scan range --prefix a --reverse --limit 2 --keys-only)" $'ac\nab'
	assert_eq "$(yonder scan range --prefix a --count)" 3
	assert_eq "$(yonder scan range --limit 0 --json)" '[]'
}

test_many_records()
{
	yonder index create many
	seq 3000 | sed 's/.*/k&\tvalue of &, to fill a pipe/' >records
	assert_match "$(on_terminal 'yonder load many records' </dev/null)" '\[#+ *\].*loaded 3000 records'
	yonder scan many | cmp - <(sort records)
	assert_eq "$(trap '' PIPE; { yonder scan many | head -n 0 || :; } 2>&1)" ''

	cut -f 1 records >keys
	yonder get many --keys keys | cmp - records
	head -n 1100 keys | yonder del many --keys -
	assert_fails 1 '1100 keys in all' yonder get many --keys keys
	assert_eq "$(field records "$(yonder index check many --repair --json)")" 1900
}

test_an_empty_index_is_built_from_whole_leaves()
{
	local report

	yonder index create built
	{ seq -f '%05g	old' 9000 -1 1; seq -f '%05g	new' 9000; } >twice
	assert_eq "$(yonder load built twice)" 'loaded 18000 records'
	yonder scan built | cmp - <(tail -n 9000 twice)
	assert_le "$(field leaves "$(yonder index check built --json)")" 30

	report=$(yonder bench ycsb --load sorted --records 9000 --workload e --ops 64 --json)
	assert_eq "$(field ops "$report")" 64
}

test_a_file_is_checked_first()
{
	yonder index create checked
	printf 'a\t1\nb\t2\nno value\nc\t3\n' >bad
	assert_fails 3 'bad: line 3: no tab.*0 records went in' yonder load checked bad
	assert_fails 3 'line 3: no tab.*0 records went in' yonder load checked <(cat bad)
	assert_eq "$(yonder scan checked)" ''

	# No longer empty, it takes records by puts.
	yonder put checked z 0
	assert_fails 3 'bad: line 3: no tab.*0 records went in' yonder load checked bad
	assert_fails 3 'line 3: no tab.*0 records went in' yonder load checked <(cat bad)
	assert_fails 3 'line 2: not valid UTF-8.*0 keys' yonder del checked --keys <(printf 'z\n\xe9\n')
	assert_eq "$(yonder scan checked)" $'z\t0'

	printf 'n;id;note\r\n1;c;"x\r\ny"\r\n' | iconv -t UTF-16 >sheet
	assert_fails 3 'line 2: 3 columns' yonder load checked sheet --format csv --header
	yonder load checked sheet --format csv --key-column id --value-column note >/dev/null
	assert_eq "$(yonder get checked c)" $'x\r\ny'
}

test_lmdb_round_trip()
{
	local every byte

	printf -v every '%02x' {0..255}
	{
		printf '%s\n' VERSION=3 format=bytevalue type=btree HEADER=END
		for byte in {0..255}; do
			printf ' %02x0a5c\n %s\n' "$byte" "${every:0:byte * 2}"
		done
		printf ' ffff\n %s\nDATA=END\n' "$every$every$every$every$every$every$every$every"
	} >original
	mdb_load -n -f original first.mdb
	yonder index create lmdb
	mdb_dump -n first.mdb | yonder load lmdb --format mdb >/dev/null
	yonder dump lmdb | mdb_load -n second.mdb
	mdb_dump -n second.mdb | grep '^ ' | cmp - <(grep '^ ' original)

	mdb_load -n -s inner -f original named.mdb
	assert_fails 3 "'inner' is the name of a database.*mdb_dump -s" \
		yonder load lmdb --format mdb <(mdb_dump -n named.mdb)
	assert_eq "$(mdb_dump -n -s inner named.mdb | yonder load lmdb --format mdb)" 'loaded 257 records'
}

test_any_bytes_print_safely()
{
	yonder index create odd
	yonder put odd $'\e[2J"' $'\a\xc2\x9b\n'
	yonder put odd --hex ff00 22
	assert_eq "$(on_terminal 'yonder scan odd' </dev/null)" \
		$'\\x1b[2J"\t\\x07\\xc2\\x9b\\n\r\n\\xff\\x00\t"\r'
	assert_eq "$(yonder scan odd --json | jq -c .)" \
		'[{"key":"\u001b[2J\"","value_hex":"07c29b0a"},{"key_hex":"ff00","value":"\""}]'
	assert_fails 3 "could not be read back.*newline.*--hex.*yonder dump" yonder scan odd
	assert_eq "$(yonder scan odd --hex --limit 1)" $'1b5b324a22\t07c29b0a'
}

test_leases()
{
	yonder index create held --leases manual
	yonder index lease held --from a --to n
	assert_match "$(yonder index info held)" "exclusive +'a' to 'n'"
	yonder index release held
	assert_no_match "$(yonder index info held)" exclusive
	assert_match "$(yonder index info held)" 'pinned:? +false'
}

test_key_load()
{
	yonder key new pool.key
	assert_fails 3 'is no pool key' yonder key load /etc/hosts
	assert_fails 3 'only root' setpriv --reuid 1 "$(command -v yonder)" key load pool.key
	yonder key load pool.key
	assert_match "$(</proc/keys)" 'logon +yonder:pool: 32'
	keyctl purge logon yonder:pool >/dev/null
}

test_bench()
{
	local report run mode letter small=(--records 1000 --ops 300 --json)

	report=$(yonder bench ycsb --workload c --dist uniform --mode shared --read-all --batch 1 \
		"${small[@]}")
	assert_eq "$(field gets "$report") $(field verbs_per_op "$report")" '300 1.000'
	assert_le 1 "$(field ops_per_sec "$report" | cut -d . -f 1)"
	assert_no_match "$(yonder index list)" ycsb-

	yonder bench ycsb --index kept --phase load "${small[@]}" >/dev/null
	for run in a:shared b:leased d:write-back e:leased f:write-back; do
		IFS=: read -r letter mode <<<"$run"
		report=$(yonder bench ycsb --index kept --phase run --workload "$letter" \
			--mode "$mode" --threads 2 --cpus 0-1 "${small[@]}")
		assert_eq "$(field ops "$report")" 300
	done
	assert_fails 1 'wrong answer' yonder bench ycsb --index kept --phase run --workload c \
		--value-size 9 "${small[@]}"
}

test_bench_hosts_start_together()
{
	local options=(--index two --mode shared --records 600 --ops 200 --json)

	yonder bench ycsb --host 1/2 "${options[@]}" >first.json &
	yonder bench ycsb --host 2/2 "${options[@]}" >second.json
	wait $!
	assert_eq "$(field ops "$(yonder bench merge first.json second.json --json)")" 400
	assert_eq "$(yonder scan two --count)" 600
	assert_fails 3 '1 of 2 hosts did not come' yonder bench ycsb --host 1/2 --wait 0.1 "${options[@]}"
}

tap_main "$@"
