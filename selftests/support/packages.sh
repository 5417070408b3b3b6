# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# For tests that follow the README's "On real hosts" in guests.

. scripts/guest/guests.sh
. selftests/support/tap.sh
. selftests/support/procedures.sh

DEBS=$SCRATCH/debs

# These run in a guest. The first stands in for what the README calls.

apt()
{
	local word debs=()

	for word; do
		[[ $word != *.deb ]] || debs+=("$word")
	done
	dpkg --log "$SCRATCH/$GUEST_NAME-dpkg.log" --no-triggers --ignore-depends=dkms \
		--install "${debs[@]}" &>/run/dpkg.out || fail "$(tail /run/dpkg.out)"
}

# as_operator LINES: outside the checkout, and with only installed programs.
as_operator()
{
	PATH=/usr/sbin:/usr/bin
	cd "$SCRATCH/debs"
	eval "$1"
}

# Compiling would take an emulated guest far too long, so DKMS only notes that it was
# called, and the module is in place already. Nor need dpkg read every package's files,
# or compile Python.
prepare_host()
{
	ln -sfn "$SCRATCH/lib/modules/$(uname -r)" /usr/lib/modules/
	rm -rf /etc/yonder /usr/lib/dkms /usr/bin/py3compile
	# A guest reads the host's files as the user who started it, who may not read these.
	rm -f /etc/{shadow,gshadow}{,-} /etc/{passwd-,group-,.pwd.lock}
	mkdir /usr/lib/dkms
	printf '#!/bin/sh\necho "$@" >/run/dkms-called\n' >/usr/lib/dkms/common.postinst
	chmod +x /usr/lib/dkms/common.postinst
	cp /var/lib/dpkg/status /run
	mount -t tmpfs dpkg /var/lib/dpkg
	mkdir /var/lib/dpkg/{info,triggers,updates}
	mv /run/status /var/lib/dpkg
	echo 1 >/var/lib/dpkg/info/format
}

# The rest run on the build machine.

# offer_module FILE: makes it the only module that prepared hosts can load.
offer_module()
{
	local release

	release=$(modinfo -F vermagic "$1")
	install -D -m 644 -t "$SCRATCH/lib/modules/${release%% *}/updates" "$1"
	depmod -b "$SCRATCH" "${release%% *}" 2>/dev/null
}

# The packages and the module, from what has been compiled already.
offer_this_build()
{
	"$YONDER_ROOT/scripts/build/deb.sh" -r "$DEBS" >/dev/null
	offer_module "$("$YONDER_ROOT/scripts/build/module.sh" path "$KVER")"
}

# readme N: the Nth block of commands under "On real hosts", for guests of this size.
readme()
{
	commands README.md 'On real hosts' "$1" | sed s/=16G/=128M/
}

# once STEP: lets a case that runs alone take the steps of those before it.
once()
{
	[[ ! -e $SCRATCH/$1.done ]] || return 0
	[[ ! -e $SCRATCH/$1.begun ]] || fail "the step '$1' has failed"
	: >"$SCRATCH/$1.begun"
	"$1"
	: >"$SCRATCH/$1.done"
}

# A sorted table of words, in $DEBS/words.
write_words()
{
	head -n 3000 /usr/share/dict/american-english | awk '{ print $0 "\t" NR }' |
		LC_ALL=C sort >"$DEBS/words"
}
