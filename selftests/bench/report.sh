#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The benchmarks' runner and report, and the sweep on hosts that are directories.

. scripts/common.sh
. selftests/support/tap.sh

export PYTHONPATH=$YONDER_ROOT/scripts/bench PYTHONDONTWRITEBYTECODE=1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# measured BENCHMARK CASE RATE...: a run in which the peer does 100, and the target is twice that.
measured()
{
	python3 - "$@" <<-END
		import sys, results
		from compare import *
		benchmark, name, *rates = sys.argv[1:]
		options = Options(Path(benchmark + ".json"), rounds=len(rates))
		arms = {"leased": lambda turn: {RATE: float(rates[turn])}, "peer": lambda _: {RATE: 100}}
		run_chosen([Case(name, arms, [Target("leased", over=["peer"], least=2)])], options, {})
		results.add(Path("report.json"), options.output)
	END
}

gather()
{
	cd "$(mktemp -d -p "$scratch")"
	assert_match "$(measured redis a 100 150 900)" '0 met, 1 missed'
	measured redis b 400 >/dev/null
	measured ycsb c-zipf-64-8+8 123 >/dev/null
	assert_match "$(measured redis a 250 350 300)" '1 met, 0 missed'
}

test_the_report_keeps_the_last_run_of_each_case()
{
	gather
	assert_eq "$(jq -c '.redis | map([.case, .setting.rounds, (.targets[0] | (.median, .min, .max) + 0)])' \
		report.json)" '[["a",3,3,2.5,3.5],["b",1,4,4,4]]'
	assert_eq "$(jq -c 'map_values(map(.targets[0].met))' report.json)" \
		'{"redis":[true,true],"ycsb":[false]}'
}

test_the_report_makes_a_table()
{
	local print='import json, sys, tables; print(tables.tables(json.load(sys.stdin)))'

	gather
	assert_eq "$(python3 -c "$print" <report.json | sed -n '3p; 5p' | tr -d '`')" \
		'| redis:a | leased | 300 | 100 (peer) | 3.00 | ≥ 2: met |
| ycsb:c-zipf-64-8+8 | leased | 123 | 100 (peer) | 1.23 | ≥ 2: missed |'
}

test_the_report_is_drawn()
{
	local chart

	gather
	assert_match "$(/usr/bin/python3 "$PYTHONPATH/report.py" report.json)" '2 met, 1 missed'
	assert_eq "$(echo ./*.svg)" './redis.svg ./ycsb.svg'
	for chart in *.svg; do
		python3 -c 'import sys, xml.etree.ElementTree as t; t.parse(sys.argv[1])' "$chart"
	done
	assert_match "$(<redis.svg)" '>a: 3\.0.*>b: 4\.0'
	assert_match "$(<ycsb.svg)" '>1\.2<'
}
# It takes matplotlib, which `make soak` installs and `make test` does not.
[[ -n ${YONDER_SOAK-} ]] || unset -f test_the_report_is_drawn

test_the_runner_refuses_what_is_wrong()
{
	assert_fails 1 "no benchmark is named 'dsik'; there are .*disk" "$PYTHONPATH/run.py" cache dsik
	ROUNDS=two assert_fails 1 "ROUNDS takes a whole number" "$PYTHONPATH/run.py" cache
	VALKEY=/nowhere assert_fails 1 "is no program" "$PYTHONPATH/run.py" cache
}

cluster()
{
	local host name

	cd "$(mktemp -d -p "$scratch")"
	for host in one two; do
		mkdir -p "$host"/sys/{module/yonder/parameters,kernel/yonder/servers/192.0.2.1:9663}
		for name in cache_mb=7 offload=always {handover,combining,bucket_reads,leaf_cache}=Y; do
			echo "${name#*=}" >"$host/sys/module/yonder/parameters/${name%=*}"
		done
		echo 2 >"$host/sys/kernel/yonder/servers/192.0.2.1:9663/threads"
	done
	mkdir bin
	cat >bin/ssh <<-END
		#!/bin/bash
		export HOST=\$1 PATH=$PWD/bin:\$PATH
		[[ \$2 == 'sh -e' ]] || exec sh -c "\$2"
		sed "s|/sys/|$PWD/\$1/sys/|" | sh -e
	END
	printf '#!/bin/sh\nshift; exec "$@"\n' >bin/sudo
	cat >bin/yonder <<-END
		#!/bin/bash
		case "\$*" in
		'index list'*) echo '[{"name": "taken"}]' ;;
		'bench merge'*) exec $(command -v yonder) "\$@" ;;
		*'--workload f'*'1/2') echo \$\$ >$PWD/waiter; exec sleep 100 ;;
		*'--workload f'*) until [[ -s $PWD/waiter ]]; do sleep 0.01; done; echo broken >&2; exit 3 ;;
		'bench ycsb'*)
			cd $PWD/\$HOST/sys/module/yonder/parameters
			echo "\$(cat cache_mb offload handover | xargs) \$*" >>$PWD/\$HOST/log
			echo '{"ops": 50, "elapsed_ns": 1e9, "ops_per_sec": 50, "histogram_ns": {"9": 50}}'
		esac
	END
	chmod +x bin/*
}

sweep()
{
	python3 "$PYTHONPATH/sweep.py" --ssh bin/ssh --threads 2 "$@" one two
}

assert_parameters_are_back()
{
	assert_eq "$(cat two/sys/module/yonder/parameters/{cache_mb,offload,handover} | xargs)" '7 always Y'
}

test_a_sweep_runs_every_combination()
{
	cluster
	sweep --preset deft --workload a --theta 0.5,0.9 --without handover >/dev/null
	assert_eq "$(jq -c '[.runs[] | .ops_per_sec + 0]' sweep.json)" '[50,100,50,100,50,100,50,100]'
	assert_eq "$(wc -l <one/log) $(wc -l <two/log)" '9 5'
	assert_match "$(head -n 1 two/log)" '^1024 never Y .*--records 400M .*--phase load .*--host 2/2$'
	assert_match "$(tail -n 1 two/log)" '^1024 never N .*--mode shared .*--theta 0.9 .*--seed 8 '
	assert_parameters_are_back
}

test_a_sweep_refuses_what_is_wrong()
{
	cluster
	assert_fails 1 '192.0.2.1:9663 has 2 threads; run yonderd --threads 4' sweep --preset dex
	assert_fails 1 "index 'taken' exists" sweep --index taken
	assert_fails 1 "no index 'sweep'" sweep --no-load
	assert_fails 2 'from 1 to 2' sweep --hosts 3
	assert_fails 2 "no switch 'turbo'" sweep --without turbo
	[[ ! -e one/log ]]
}

test_a_host_that_fails_ends_the_others()
{
	cluster
	assert_fails 1 'two: broken' sweep --workload c,f --hosts 2
	wait_until 10 test ! -d "/proc/$(<waiter)"
	assert_eq "$(jq '.runs | length' sweep.json)" 1
	assert_parameters_are_back
}

tap_main "$@"
