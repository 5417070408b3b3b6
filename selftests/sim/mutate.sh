#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# mutate.sh [NAME...]: shows that the simulator can fail. It removes each
# safeguard in turn from a scratch copy, and runs up to $SEEDS seeds until one fails.

set -euo pipefail
cd "$(dirname "$0")/../.."

SIM=build/selftests/sim/sim
INDEX=kernel/index
SERVER=userspace/server
wanted=" $* " number=0 result=0

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Why a mutant failed its seed, in a line.
verdict()
{
	local seed why

	seed=$(sed -n 's/^# seed \([0-9]*\) failed.*/\1/p' "$1")
	why=$(grep -m1 -oE '(FAILED|runtime error|ERROR): .{1,90}' "$1")
	echo "seed $seed, ${why#*: }"
}

# catch FILE SED_SCRIPT: prints what became of the mutant.
catch()
{
	sed "$2" "$1" >"$scratch/$1"
	if cmp -s "$1" "$scratch/$1"; then
		echo "the edit no longer applies to $1"
	elif ! make -s -C "$scratch" $SIM >"$scratch/log" 2>&1; then
		echo "it does not build: $(grep -m1 error "$scratch/log")"
	elif "$scratch/$SIM" 1 "${SEEDS:-20000}" >"$scratch/log" 2>&1; then
		echo "no seed catches it"
	else
		verdict "$scratch/log"
		return 0
	fi
	return 1
}

# mutant NAME FILE SED_SCRIPT
mutant()
{
	local outcome

	[[ $wanted == "  " || $wanted == *" $1 "* ]] || return 0
	outcome=$(catch "$2" "$3") || { printf 'not '; result=1; }
	echo "ok $((++number)) $1: $outcome"
	cp "$2" "$scratch/$2"
}

# One that the seeds are not known to catch. It runs only when it is named.
elusive()
{
	[[ $wanted == "  " ]] || mutant "$@"
}

make -s $SIM >&2
mkdir -p "$scratch/build/obj/selftests/sim"
cp -a Makefile VERSION kernel scripts selftests uapi userspace "$scratch"
cp -a build/linux-tools "$scratch/build"
cp -a build/obj/selftests/sim/sim "$scratch/build/obj/selftests/sim"

# Reading without a lock
mutant bucket-checksum kernel/format/bucket.c 's/yonder_bucket_len(bucket) - sizeof(bucket->sum),/0,/'
elusive node-checksum kernel/format/node.c 's/le16_to_cpu(node->len) - sizeof(node->sum),/0,/'
mutant value-checksum kernel/format/node.h 's/return xxh64(value, len, fmt->seed ^ ptr);/return 1;/'
mutant fence-seed kernel/format/bucket.c 's/^\tlayout->prefix_len = /\tlayout->seed = fmt->seed ^ ptr;\n&/'
mutant frozen-seed kernel/format/bucket.c 's/layout->seed = ~layout->seed;/;/'
mutant generation $INDEX/tree/space.c '/yonder_ptr_make/{n;s/get_random_u32()/1/}'
elusive thaw-generation $INDEX/tree/merge.c 's/^\tif (named == yonder_ptr_next_gen(self)) {/\
	if (named == yonder_ptr_next_gen(self) \&\& absorb_into_page(task)) {\
		yonder_rewrite(task, task->page, absorbed);\
	} else &/'

# Writing
mutant flush-before-pointer $INDEX/engine/io.c '/^\tyonder_emit_flush(task, target, lane);/d'
mutant flush-on-handover $INDEX/engine/lock.c 's/else if (task->nr_ios)/else if (0)/'
mutant unflushed-lane $INDEX/engine/io.c 's/return yonder_lane_unflushed([^)]*)/return 0/'
mutant bucket-lock $INDEX/ops/put.c 's/word, !task->walk.exclusive,/word, false,/'
mutant leak-when-unknown $INDEX/ops/put.c '/Better leaked/{n;d}'

# Served locks
mutant served-write-lock userspace/server/offload/serve.c '/^static u8 serve_write/,/^}/s/if (!job->claim)/if (1)/'
mutant served-node-lock userspace/server/offload/serve.c 's/ticket = yonder_lock_req_take(.*servant->call->connection);/ticket = 0;/'
mutant lock-before-bytes userspace/server/offload/serve.c '/^static u8 serve_lock/,/^}/{
	s/^\tticket = /\tservant->ops->read(servant->arg, le64_to_cpu(job->ask->addr), len, job->out);\n&/
	s/if (!servant->ops->read(.*/if (0) {/}'
mutant all-words-or-none userspace/server/offload/serve_lock.c '/words_free(group, words & /d'
mutant unlock-behind-writes $INDEX/engine/lock.c 's/words, yonder_write_lane(target));/words, YONDER_ANY_LANE);/'
mutant claim-behind-writes $INDEX/engine/lock.c 's/if (!yonder_lane_unflushed(task->target.link, lane))/if (1)/'
mutant followers-share-fate $INDEX/ops/put.c 's/for (i = 1; i < task->edits; i++)/for (i = 1; i < 1; i++)/'
mutant far-value-stops-edits userspace/server/offload/serve.c 's/if (ret == -ENOSPC || ret == -EAGAIN)/if (ret == -ENOSPC)/'

# Loading
mutant flush-before-graft $INDEX/ops/load.c 's/for (i = 0; i < load->nr_flushes; i++)/for (i = 0; i < 0; i++)/'
mutant leak-unknown-graft $INDEX/ops/load.c 's/ || task->error == -ECOMM;/;/'
mutant forgetting-on-graft $INDEX/ops/load.c '/^\tyonder_forget_leaf(task);/d'

# Crashes
mutant redo $INDEX/engine/io.c 's/if (len <= packet)/if (1)/'
mutant header-last $INDEX/engine/io.c 's/if (header_goes_last(task, buf, len))/if (0)/'
mutant redo-checksum $SERVER/session/fence.c 's/== redo_sum(redo)/!= 0/'
mutant retiring-redo $INDEX/engine/io.c '/emit_write(.*words->zero/,+1d'
mutant fencing-before-unlock $SERVER/session/fence.c \
	's/^\tfence->ops->disconnect(fence);/\tfence_free_locks(fence);\n&/'
mutant replay-before-unlock $SERVER/session/fence.c \
	's/^\tfence->ops->disconnect(fence);/&\n\tfence_free_locks(fence);/'

# Killed callers
mutant abandoning $INDEX/engine/op.h 's/if (unlikely(READ_ONCE(task->batch->abandoned)))/if (0)/'
mutant awaiting-commits $INDEX/engine/op.h '/WRITE_ONCE(task->committing, true);/d'

# Leases and the cache
mutant lease-expiry-at-home $SERVER/home/lease.c 's/if (now < lost->expires)/if (0)/'
elusive lease-expiry-at-holder $INDEX/engine/engine.c 's/batch->valid = .*/batch->valid = true;/'
mutant fencing-everywhere $SERVER/home/lease.c 's/if (!may_write(table, lost))/if (1)/'
mutant lease-epoch $INDEX/cache/node_cache.c 's/seed ^ epoch/seed/'
mutant edge-leaves $INDEX/tree/walk.c 's/!yonder_held_covers(lease, fences)/0/'
elusive lease-for-inner-nodes $INDEX/tree/walk.c 's/if (!walk_find_lease(task))/if (!walk->goal \&\& !walk_find_lease(task))/'
mutant hiding-while-writing $INDEX/ops/put.c '/^\t\tyonder_hide_bucket(task);/d'
mutant caching-only-when-quiet $INDEX/engine/lock.c 's/if (slot->seq == seq && list_empty(&slot->queue))/if (1)/'
mutant forgetting-on-rewrite $INDEX/tree/split.c 's/^\t\tyonder_forget_leaf(task);/;/'
elusive contested-leaves $INDEX/tree/walk.c 's/ || ptr & YONDER_PTR_CONTESTED//'

echo "1..$number"
((number)) || result=1
exit $result
