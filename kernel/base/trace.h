/* SPDX-License-Identifier: GPL-2.0-only */
/* Tracepoints, under events/yonder/ in tracefs. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM yonder

#if !defined(_YONDER_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _YONDER_TRACE_H

#include <linux/tracepoint.h>
#include <linux/yonder.h>

#include "base/compat.h"

TRACE_DEFINE_ENUM(YONDER_OP_GET);
TRACE_DEFINE_ENUM(YONDER_OP_PUT);
TRACE_DEFINE_ENUM(YONDER_OP_INSERT);
TRACE_DEFINE_ENUM(YONDER_OP_REPLACE);
TRACE_DEFINE_ENUM(YONDER_OP_CAS);
TRACE_DEFINE_ENUM(YONDER_OP_DELETE);
TRACE_DEFINE_ENUM(YONDER_OP_SCAN);
TRACE_DEFINE_ENUM(YONDER_OP_COUNT);

TRACE_DEFINE_ENUM(YONDER_LEASE_NONE);
TRACE_DEFINE_ENUM(YONDER_LEASE_SHARED);
TRACE_DEFINE_ENUM(YONDER_LEASE_READ);
TRACE_DEFINE_ENUM(YONDER_LEASE_EXCLUSIVE);

/* @op is an enum yonder_verb_op. */
#define yonder_show_verb(op) \
	__print_symbolic(op, { 0, "read" }, { 1, "write" }, { 2, "cas" }, { 3, "add" }, \
			 { 4, "call" })

/* Enough of a key to tell ranges apart. */
#define YONDER_TRACE_KEY	16

TRACE_EVENT(yonder_op,
	TP_PROTO(const char *index, const struct yonder_op *op, u64 ns),
	TP_ARGS(index, op, ns),
	TP_STRUCT__entry(
		__string(index, index)
		__field(u64, ns)
		__field(u32, key_len)
		__field(u32, value_len)
		__field(u32, result_len)
		__field(int, status)
		__field(u8, opcode)
	),
	TP_fast_assign(
		yonder_assign_str(index, index);
		__entry->ns = ns;
		__entry->key_len = op->key_len;
		__entry->value_len = op->value_len;
		__entry->result_len = op->result_len;
		__entry->status = op->status;
		__entry->opcode = op->opcode;
	),
	TP_printk("index=%s op=%s key_len=%u value_len=%u result_len=%u status=%d ns=%llu",
		  __get_str(index),
		  __print_symbolic(__entry->opcode,
				   { YONDER_OP_GET, "get" },
				   { YONDER_OP_PUT, "put" },
				   { YONDER_OP_INSERT, "insert" },
				   { YONDER_OP_REPLACE, "replace" },
				   { YONDER_OP_CAS, "cas" },
				   { YONDER_OP_DELETE, "delete" },
				   { YONDER_OP_SCAN, "scan" },
				   { YONDER_OP_COUNT, "count" }),
		  __entry->key_len, __entry->value_len, __entry->result_len, __entry->status,
		  __entry->ns)
);

TRACE_EVENT(yonder_transfer,
	TP_PROTO(const char *region, u8 op, u64 offset, u32 len, int status),
	TP_ARGS(region, op, offset, len, status),
	TP_STRUCT__entry(
		__string(region, region)
		__field(u64, offset)
		__field(u32, len)
		__field(int, status)
		__field(u8, op)
	),
	TP_fast_assign(
		yonder_assign_str(region, region);
		__entry->offset = offset;
		__entry->len = len;
		__entry->status = status;
		__entry->op = op;
	),
	TP_printk("region=%s op=%s offset=%llu len=%u status=%d", __get_str(region),
		  yonder_show_verb(__entry->op), __entry->offset, __entry->len, __entry->status)
);

/* @words and @held have a bit for each word of the group. */
DECLARE_EVENT_CLASS(yonder_lock,
	TP_PROTO(u64 link, u32 group, u8 words, u8 held),
	TP_ARGS(link, group, words, held),
	TP_STRUCT__entry(
		__field(u64, link)
		__field(u32, group)
		__field(u8, words)
		__field(u8, held)
	),
	TP_fast_assign(
		__entry->link = link;
		__entry->group = group;
		__entry->words = words;
		__entry->held = held;
	),
	TP_printk("link=%llx group=%u words=%02x held=%02x",
		  __entry->link, __entry->group, __entry->words, __entry->held)
);

DEFINE_EVENT(yonder_lock, yonder_lock_wait,
	TP_PROTO(u64 link, u32 group, u8 words, u8 held),
	TP_ARGS(link, group, words, held)
);

DEFINE_EVENT(yonder_lock, yonder_lock_try,
	TP_PROTO(u64 link, u32 group, u8 words, u8 held),
	TP_ARGS(link, group, words, held)
);

DEFINE_EVENT(yonder_lock, yonder_lock_handover,
	TP_PROTO(u64 link, u32 group, u8 words, u8 held),
	TP_ARGS(link, group, words, held)
);

DEFINE_EVENT(yonder_lock, yonder_lock_free,
	TP_PROTO(u64 link, u32 group, u8 words, u8 held),
	TP_ARGS(link, group, words, held)
);

TRACE_EVENT(yonder_lease,
	TP_PROTO(const char *object, u32 mode, const u8 *from, u32 from_len, const u8 *to,
		 u32 to_len),
	TP_ARGS(object, mode, from, from_len, to, to_len),
	TP_STRUCT__entry(
		__string(object, object)
		__array(u8, from, YONDER_TRACE_KEY)
		__array(u8, to, YONDER_TRACE_KEY)
		__field(u8, from_len)
		__field(u8, to_len)
		__field(u8, mode)
	),
	TP_fast_assign(
		yonder_assign_str(object, object);
		__entry->from_len = min_t(u32, from_len, YONDER_TRACE_KEY);
		__entry->to_len = min_t(u32, to_len, YONDER_TRACE_KEY);
		memcpy_and_pad(__entry->from, YONDER_TRACE_KEY, from, __entry->from_len, 0);
		memcpy_and_pad(__entry->to, YONDER_TRACE_KEY, to, __entry->to_len, 0);
		__entry->mode = mode;
	),
	TP_printk("object=%s mode=%s from=%s to=%s", __get_str(object),
		  __print_symbolic(__entry->mode,
				   { YONDER_LEASE_NONE, "none" },
				   { YONDER_LEASE_SHARED, "shared" },
				   { YONDER_LEASE_READ, "read" },
				   { YONDER_LEASE_EXCLUSIVE, "exclusive" }),
		  __print_hex_str(__entry->from, __entry->from_len),
		  __print_hex_str(__entry->to, __entry->to_len))
);

TRACE_EVENT(yonder_verb,
	TP_PROTO(u64 link, u32 lane, u8 op, u64 raddr, u32 len),
	TP_ARGS(link, lane, op, raddr, len),
	TP_STRUCT__entry(
		__field(u64, link)
		__field(u64, raddr)
		__field(u32, lane)
		__field(u32, len)
		__field(u8, op)
		__field(bool, fence)
	),
	TP_fast_assign(
		__entry->link = link;
		__entry->raddr = raddr;
		__entry->lane = lane;
		__entry->len = len;
		__entry->op = op;
		__entry->fence = false;		/* no verb is posted with a fence */
	),
	TP_printk("link=%llx lane=%u op=%s addr=%llx len=%u fence=%d",
		  __entry->link, __entry->lane, yonder_show_verb(__entry->op),
		  __entry->raddr, __entry->len, __entry->fence)
);

TRACE_EVENT(yonder_chain_end,
	TP_PROTO(u64 link, u32 lane, int status, u64 ns),
	TP_ARGS(link, lane, status, ns),
	TP_STRUCT__entry(
		__field(u64, link)
		__field(u64, ns)
		__field(u32, lane)
		__field(int, status)
	),
	TP_fast_assign(
		__entry->link = link;
		__entry->ns = ns;
		__entry->lane = lane;
		__entry->status = status;
	),
	TP_printk("link=%llx lane=%u status=%d ns=%llu",
		  __entry->link, __entry->lane, __entry->status, __entry->ns)
);

TRACE_EVENT(yonder_control,
	TP_PROTO(u64 link, u8 type, u8 op, u16 status, u32 len),
	TP_ARGS(link, type, op, status, len),
	TP_STRUCT__entry(
		__field(u64, link)
		__field(u32, len)
		__field(u16, status)
		__field(u8, type)
		__field(u8, op)
	),
	TP_fast_assign(
		__entry->link = link;
		__entry->len = len;
		__entry->status = status;
		__entry->type = type;
		__entry->op = op;
	),
	TP_printk("link=%llx type=%s op=%u status=%u len=%u", __entry->link,
		  __print_symbolic(__entry->type, { 1, "request" }, { 2, "reply" },
				   { 3, "notice" }, { 4, "ack" }, { 5, "beat" }, { 6, "echo" }),
		  __entry->op, __entry->status, __entry->len)
);

TRACE_EVENT(yonder_server_phase,
	TP_PROTO(const char *server, const char *phase, const char *why),
	TP_ARGS(server, phase, why),
	TP_STRUCT__entry(
		__string(server, server)
		__string(phase, phase)
		__string(why, why)
	),
	TP_fast_assign(
		yonder_assign_str(server, server);
		yonder_assign_str(phase, phase);
		yonder_assign_str(why, why);
	),
	TP_printk("server=%s phase=%s last_error=\"%s\"",
		  __get_str(server), __get_str(phase), __get_str(why))
);

#endif /* _YONDER_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH base
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
