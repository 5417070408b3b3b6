# shellcheck shell=bash
# The first release, out of git's history, for a test to run beside today's programs.

FIRST_RELEASE=55f349b
export YONDER_FIRST_RELEASE=$YONDER_ROOT/build/release-$FIRST_RELEASE

# Call this before the first guest_boot.
build_first_release()
{
	local dir=$YONDER_FIRST_RELEASE

	if [[ ! -d $dir ]]; then
		git -C "$YONDER_ROOT" cat-file -e $FIRST_RELEASE ||
			die "commit $FIRST_RELEASE is missing; run this in a clone with all of git's history"
		mkdir -p "$dir.new"
		git -C "$YONDER_ROOT" archive $FIRST_RELEASE | tar -x -C "$dir.new"
		mv "$dir.new" "$dir"
	fi
	# Its own scripts cannot fetch a kernel everywhere, but they use one that is there.
	"$YONDER_ROOT/scripts/guest/kernel.sh" "$KVER" >/dev/null
	make -s -C "$dir" all KVER="$KVER" >/dev/null
}

# In a guest: has this shell use its programs and its module.
use_first_release()
{
	PATH=$YONDER_FIRST_RELEASE/build/bin:$PATH
	export YONDER_MODULE=$YONDER_FIRST_RELEASE/build/kernel/$GUEST_RELEASE/yonder.ko
}
