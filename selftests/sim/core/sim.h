/* SPDX-License-Identifier: GPL-2.0-only */
/* What all parts of a simulation share. docs/simulator.md describes the whole. */
#ifndef _SIM_H
#define _SIM_H

#include <stdio.h>
#include <string.h>

#include "dice.h"
#include "fiber.h"
#include "machine.h"

/**
 * struct liberties - what CPUs and NICs do that they are allowed to do
 * @step: the longest that a small step takes as a rule, in nanoseconds
 * @slow_step: and the longest at all
 * @slow_call: unless zero, how long after a call has come its server stops taking steps for it
 * @slow_odds: that a step is slow. Odds are one in so many, and zero is never.
 * @preempt_odds: that a thread is preempted where it can be
 * @signal_odds: that a thread which may be killed is, in a wait
 * @no_memory_odds: that an allocation fails, if it may not sleep
 * @tear_odds: that a READ or a copy is done in pieces
 * @pass_odds: that a verb passes earlier READs and atomics
 * @hide_odds: that a WRITE stays hidden until it is flushed
 * @overload_odds: that a server's thread declines what it may decline
 * @segment_use: unless zero, the bytes of a segment that a server allocates from
 * @packet: the bytes of a WRITE that land together
 * @max_inline: the longest WRITE that a NIC takes in its work request
 * @nic_gives_up: a NIC reports an error after some retries, as Soft-RoCE does not
 * @instant: an event, or a look at the clock, takes no time, where otherwise it takes 1 ns
 */
struct liberties {
	u64 step;
	u64 slow_step;
	u64 slow_call;
	u32 slow_odds;
	u32 preempt_odds;
	u32 signal_odds;
	u32 no_memory_odds;
	u32 tear_odds;
	u32 pass_odds;
	u32 hide_odds;
	u32 overload_odds;
	u32 segment_use;
	u32 packet;
	u32 max_inline;
	bool nic_gives_up;
	bool instant;
};

extern struct liberties liberties;

struct host;
struct qp;
struct wr;

/**
 * struct observer - how a program follows the simulation, and interferes; each may be NULL
 * @preempts: A thread of the current host is being preempted.
 * @stores: The current server is between two writes to its store.
 * @posts: The current host posts a verb.
 * @holds: Whether @wr, and all behind it, must wait. qp_kick() has it asked again.
 * @steps: A NIC has moved a part of @wr, or with @ended the last.
 * @refuses: A server's NIC refuses @wr for its key or its address.
 * @sends: A server sends a control message.
 * @answers: A server's thread has answered a call. This may change the body and its length.
 * @logs: The module writes a line to the kernel's log.
 * @fails: The run has failed, and the process is about to end.
 * @breaks: One end has given up @qp.
 * @fenced: Nothing of @host's ended connections can take effect any more.
 *
 * @preempts, @stores, @steps and @sends may kill any machine.
 */
struct observer {
	void (*preempts)(void);
	void (*stores)(void);
	void (*posts)(void);
	bool (*holds)(struct qp *qp, const struct wr *wr);
	void (*steps)(struct qp *qp, const struct wr *wr, bool ended);
	void (*refuses)(struct qp *qp, const struct wr *wr);
	void (*sends)(struct qp *qp, const void *message, u32 len);
	void (*answers)(void *body, u32 *len);
	void (*logs)(void);
	void (*fails)(void);
	void (*breaks)(struct qp *qp);
	void (*fenced)(struct host *host);
};

extern struct observer observer;

#define observe(what, ...)	(observer.what ? observer.what(__VA_ARGS__) : (void)0)

/* How often something has happened, to show that runs reach it. All are in one section. */
struct counter {
	const char *name;
	u64 count;
};

extern struct counter __start_tally[], __stop_tally[];

#define tally_add(what, nr) do {							\
	static struct counter counter __attribute__((section("tally"), used)) = { #what }; \
											\
	counter.count += (nr);								\
} while (0)

#define tally(what)	tally_add(what, 1)

/* Ends the process: the run has failed. */
void fail(const char *format, ...) __printf(1, 2) __noreturn;

extern bool tracing;
void trace_prefix(void);
void trace_line(const char *format, ...) __printf(1, 2);

/* Its arguments must not roll the dice. */
#define trace(...) (tracing ? trace_line(__VA_ARGS__) : (void)0)

#endif /* _SIM_H */
