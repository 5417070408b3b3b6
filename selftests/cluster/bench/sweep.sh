#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# kernels: none, but for `make soak`
#
# scripts/bench/sweep.py, run on guest a, drives both guests through a real sshd.

. scripts/guest/guests.sh
. selftests/support/tap.sh

# The functions up to the cases run in a guest.

# start_host SSHD_ROOT
start_host()
{
	server_start 9663 128M --threads 4
	mkdir /run/sshd
	# bash would read the build machine's .bashrc for every command.
	sed -i '/^root:/s|[^:]*$|/bin/sh|' /etc/passwd
	grep -q ^sshd: /etc/passwd || echo 'sshd:x:9999:65534::/run/sshd:/bin/false' >>/etc/passwd
	cp -P "$1"/usr/lib/*/lib*.so.* /usr/lib
	cp -r "$1/usr/lib/openssh" /usr/lib
	"$1/usr/sbin/sshd" -f /dev/null -h "$SCRATCH/host" -o StrictModes=no \
		-o "AuthorizedKeysFile=$SCRATCH/user.pub" -o "SetEnv=PATH=$PATH"
}

sweep()
{
	local ssh="ssh -F /dev/null -i $SCRATCH/user -o IdentitiesOnly=yes -o BatchMode=yes"

	ssh+=" -o UserKnownHostsFile=$SCRATCH/known -o KexAlgorithms=curve25519-sha256"
	ssh+=" -o ControlMaster=auto -o ControlPath=/run/ssh-%h -o ControlPersist=yes"
	python3 -B scripts/bench/sweep.py --ssh "$ssh" --output "$SCRATCH/sweep.json" \
		--records 4000 --warmup 100 --duration 0.3 --threads 1 "$@"
}

parameters()
{
	cat /sys/module/yonder/parameters/{cache_mb,offload,combining} | xargs
}

test_the_dex_preset_on_one_host_and_on_two()
{
	guest_run a sweep --preset dex --workload a "${hosts[@]}" | sed 's/^/# /'
	assert_eq "$(jq -c '[.setting.cache_mb, .load.ops,
		(.runs[] | [.hosts, .mode, (.ops_per_sec_by_host | map(select(. > 0)) | length)])]' \
		"$SCRATCH/sweep.json")" '[256,4000,[1,"write-back",1],[2,"write-back",2]]'
}

test_the_deft_preset_with_a_switch_off()
{
	guest_run a sweep --preset deft --cache-mb 16 --workload a --hosts 2 --without combining \
		"${hosts[@]}" | sed 's/^/# /'
	assert_eq "$(jq -c '.runs | map([.without, .counters.combined > 0, .counters.offloaded])' \
		"$SCRATCH/sweep.json")" '[[null,true,0],["combining",false,0]]'
	assert_eq "$(guest_run b parameters)" '64 auto Y'
	assert_eq "$(guest_run b yonder index list)" ''
}

mapfile -t libraries < <(apt-cache depends openssh-server | grep -oE 'lib(wrap|wtmpdb)[0-9]+')
sshd_root=$("$YONDER_ROOT/scripts/build/unpack.sh" openssh-server "${libraries[@]}")
ssh-keygen -q -t ed25519 -N '' -f "$SCRATCH/host"
ssh-keygen -q -t ed25519 -N '' -f "$SCRATCH/user"
echo "* $(<"$SCRATCH/host.pub")" >"$SCRATCH/known"

guest_boot a b
hosts=("$(guest_addr a)" "$(guest_addr b)")
job=$(guest_spawn a start_host "$sshd_root")
guest_run b start_host "$sshd_root"
guest_wait "$job"
guest_run a module_load "${hosts[0]},${hosts[1]}"
guest_run b module_load "${hosts[0]},${hosts[1]}"
tap_main "$@"
