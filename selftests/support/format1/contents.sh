# shellcheck shell=bash
# What the kept stores hold: make.sh wrote it, and selftests/guest/server/format1.sh expects it.

# records FIRST STEP LAST: as key, tab, value. Neighbours that differ only at the
# end of a long key make a tall tree of few records.
records()
{
	seq "$@" | awk '{ printf "%05d%0150d\tvalue %d\n", $1 - $1 % 100, $1, $1 }'
}

# Those of the records on standard input that were deleted: a range, and every seventh.
deleted()
{
	awk '$3 >= 1000 && $3 < 1600 || $3 % 7 == 0 { print $1 }'
}

# numbered BYTES: text in which every 512 bytes differ.
numbered()
{
	head -c "$1" <(seq -f %511g $(($1 / 512 + 1)))
}

large_sizes()
{
	echo 0 300 5000 70000 400000
}

# The index `tree`, without its large values.
tree_records()
{
	records 1 1 4000 | grep -vFf <(records 1 1 4000 | deleted)
}

# A shm store is served as it is only under the boot that last served it.
fix_boot_id()
{
	echo 00000000-0000-0000-0000-000000000001 >/run/boot_id
	mount --bind /run/boot_id /proc/sys/kernel/random/boot_id
}
