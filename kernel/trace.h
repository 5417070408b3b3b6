/* SPDX-License-Identifier: GPL-2.0-only */
/* Tracepoints, under events/yonder/ in tracefs. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM yonder

#if !defined(_YONDER_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _YONDER_TRACE_H

#include <linux/tracepoint.h>

#include "compat.h"
#include "fabric/verb.h"

TRACE_DEFINE_ENUM(YONDER_VERB_READ);
TRACE_DEFINE_ENUM(YONDER_VERB_WRITE);
TRACE_DEFINE_ENUM(YONDER_VERB_CAS);
TRACE_DEFINE_ENUM(YONDER_VERB_ADD);
TRACE_DEFINE_ENUM(YONDER_VERB_CALL);

TRACE_EVENT(yonder_verb,
	TP_PROTO(const struct yonder_chain *chain, const struct yonder_verb *verb),
	TP_ARGS(chain, verb),
	TP_STRUCT__entry(
		__field(u64, link)
		__field(u64, raddr)
		__field(u32, lane)
		__field(u32, len)
		__field(u8, op)
		__field(bool, fence)
	),
	TP_fast_assign(
		__entry->link = chain->link->id;
		__entry->raddr = verb->raddr;
		__entry->lane = chain->lane;
		__entry->len = verb->len;
		__entry->op = verb->op;
		__entry->fence = verb->fence;
	),
	TP_printk("link=%llx lane=%u op=%s addr=%llx len=%u fence=%d",
		  __entry->link, __entry->lane,
		  __print_symbolic(__entry->op,
				   { YONDER_VERB_READ, "read" },
				   { YONDER_VERB_WRITE, "write" },
				   { YONDER_VERB_CAS, "cas" },
				   { YONDER_VERB_ADD, "add" },
				   { YONDER_VERB_CALL, "call" }),
		  __entry->raddr, __entry->len, __entry->fence)
);

TRACE_EVENT(yonder_chain_end,
	TP_PROTO(const struct yonder_chain *chain, u64 now),
	TP_ARGS(chain, now),
	TP_STRUCT__entry(
		__field(u64, link)
		__field(u64, ns)
		__field(u32, lane)
		__field(int, status)
	),
	TP_fast_assign(
		__entry->link = chain->link->id;
		__entry->ns = now - chain->posted_at;
		__entry->lane = chain->lane;
		__entry->status = chain->status;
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
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
