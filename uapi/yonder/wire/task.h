/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * YONDER_REQ_TASK: one step in a run of a task on a region.
 *
 * A server touches memory for a run only while a request of it is unanswered,
 * and not after fencing its connection. Each request carries all of the run's
 * state. So a client treats one like a verb: it has the region open, flushes its
 * WRITEs before, and acks no recall until the reply has come.
 *
 * First send each server a request with no pieces, which checks the arguments and
 * describes the task. Then have each map its pieces, and one combine the results.
 *
 * The reply comes within YONDER_WIRE_TASK_MS. After EBUSY (ask again) and
 * EKEYREVOKED (a segment has another key now) nothing has been done. Other errors
 * are those of YONDER_IOC_RUN.
 */
#ifndef _UAPI_YONDER_WIRE_TASK_H
#define _UAPI_YONDER_WIRE_TASK_H

#include <yonder/wire/message.h>

#define YONDER_WIRE_TASK_MS	16000
#define YONDER_WIRE_PIECES	64
#define YONDER_WIRE_PIECE_MAX	(1U << 18)
#define YONDER_WIRE_RESULT_SIZE	1024

/* The one task that has a source. */
#define YONDER_WIRE_COPY	"copy"

/* In a request, the task may write; in a reply, it does. */
#define YONDER_WIRE_TASK_WRITES		(1U << 0)
#define YONDER_WIRE_TASK_IDEMPOTENT	(1U << 1)
/* In a request, combine @other with @result and report; in a reply, it has results. */
#define YONDER_WIRE_TASK_COMBINE	(1U << 2)

/* A piece: @len bytes at @offset in the region, and at @within in the request's segment. */
struct yonder_wire_piece {
	__le64	offset;
	__le32	within;
	__le32	len;
	__le32	source_nr;		/* a copy's bytes come from there */
	__le32	source_generation;
	__le32	source_within;
	__le32	reserved;
};

struct yonder_wire_task {
	__le64	object;
	__le64	source;			/* an object to copy from, or zero */
	__le64	job;			/* equal in requests that can share a process */
	__le64	edition;		/* as in the first reply; ENOEXEC if it is another now */
	__le32	flags;
	__le32	nr;			/* of the segment */
	__le32	generation;		/* of its key: see struct yonder_wire_key */
	__le32	count;			/* of pieces */
	__le32	args_len;
	__le32	clock;			/* see YONDER_WIRE_FRESH_MS; zero is always fresh */
	char	name[YONDER_WIRE_NAME_SIZE];
	char	args[YONDER_RUN_ARGS_SIZE];
	__u8	result[YONDER_WIRE_RESULT_SIZE];	/* so far; zeros at first */
	union {
		struct yonder_wire_piece pieces[YONDER_WIRE_PIECES];
		__u8	other[YONDER_WIRE_RESULT_SIZE];
	};
};

struct yonder_wire_task_reply {
	__le64	edition;		/* equal where results are alike; never zero */
	__le32	flags;
	__le32	done;			/* leading pieces: one at least, if there are any */
	__u8	result[YONDER_WIRE_RESULT_SIZE];
	char	report[YONDER_RUN_REPORT_SIZE];
};

#endif /* _UAPI_YONDER_WIRE_TASK_H */
