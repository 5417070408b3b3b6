// SPDX-License-Identifier: GPL-2.0-only
/* Answering a call. This runs in the worker threads, and sees the store only through a snapshot. */

#include <linux/atomic.h>
#include <yonder/wire/call.h>

#include "offload/snapshot.h"

static __le64 apply_atomic(const struct yonder_wire_atomic *atomic, __le64 *word)
{
	__le64 old, sum;

	if (le32_to_cpu(atomic->op) == YONDER_WIRE_CAS)
		return cmpxchg(word, atomic->compare, atomic->swap);

	old = READ_ONCE(*word);
	do {
		sum = cpu_to_le64(le64_to_cpu(old) + le64_to_cpu(atomic->swap));
	} while (!try_cmpxchg(word, &old, sum));
	return old;
}

static u32 serve_atomics(struct snapshot_reader *reader, const struct yonder_served_call *call)
{
	const struct yonder_wire_atomic *atomics = call->request;
	u32 count = call->len / sizeof(*atomics), done;
	__le64 *found = call->reply;

	if (call->len % sizeof(*atomics) || count * sizeof(*found) > call->room)
		return 0;
	for (done = 0; done < count; done++) {
		__le64 *word = snapshot_word(reader, le64_to_cpu(atomics[done].addr));

		if (!word || le32_to_cpu(atomics[done].op) > YONDER_WIRE_ADD)
			break;
		found[done] = apply_atomic(&atomics[done], word);
	}
	return done * sizeof(*found);
}

u32 call_serve(struct snapshots *snapshots, struct snapshot_reader *reader, u32 kind,
	       const struct yonder_served_call *call)
{
	u32 len = 0;

	snapshot_enter(snapshots, reader);
	if (kind == YONDER_WIRE_CALL_INDEX)
		len = yonder_serve(reader->handler, call);
	else if (kind == YONDER_WIRE_CALL_ATOMICS)
		len = serve_atomics(reader, call);
	snapshot_leave(reader);
	return len;
}
