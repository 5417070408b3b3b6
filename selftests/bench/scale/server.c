// SPDX-License-Identifier: GPL-2.0-only
/* What a call costs a server's thread. */
#include <yonder/call.h>

#include "scale.h"

static u32 keys_in(const u8 *aux, u32 len)
{
	u32 nr = 0;

	for (const u8 *end = aux + len; aux < end; nr++) {
		const struct yonder_call_key *key = (const void *)aux;

		aux += sizeof(*key) + le16_to_cpu(key->key_len) + le16_to_cpu(key->edits_len);
	}
	return nr;
}

static u64 request_ns(const struct yonder_call_req *req, const u8 *aux)
{
	switch (req->kind) {
	case YONDER_CALL_WRITE:
		return (u64)keys_in(aux, le16_to_cpu(req->aux_len)) * SERVED_WRITE_NS;
	case YONDER_CALL_SCAN:
	case YONDER_CALL_COUNT:
		return SERVED_SCAN_NS;
	case YONDER_CALL_LOCK:
		return SERVED_WRITE_NS;
	default:
		return SERVED_READ_NS;
	}
}

u64 call_ns(const struct yonder_verb *verb)
{
	const struct yonder_call_header *header = verb->buf;
	const u8 *at = (const u8 *)(header + 1);
	u64 ns = SERVED_CALL_NS;

	for (u32 left = le16_to_cpu(header->count); left; left--) {
		const struct yonder_call_req *req = (const void *)at;

		at += sizeof(*req) + le16_to_cpu(req->key_len);
		if (req->flags & YONDER_CALL_F_LOCK)
			at += sizeof(struct yonder_lock_req);
		ns += request_ns(req, at);
		at += le16_to_cpu(req->aux_len);
	}
	return ns;
}
