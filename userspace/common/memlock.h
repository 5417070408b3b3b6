/* SPDX-License-Identifier: GPL-2.0-only */
/* What a server pins besides the memory that it lends. yonder doctor goes by the same sums. */
#ifndef YONDER_COMMON_MEMLOCK_H
#define YONDER_COMMON_MEMLOCK_H

#include <stdint.h>
#include <yonder/redo.h>
#include <yonder/wire/call.h>
#include <yonder/wire/session.h>

#define MEMLOCK_MIB		(1ULL << 20)

/* An allowance for the rings of a queue pair and its completion queue, which a driver sizes. */
#define MEMLOCK_RINGS		(32ULL << 10)

/* Messages, and calls with their headers, have a buffer for each direction. */
#define MEMLOCK_MESSAGES	(2ULL * YONDER_WIRE_SLOTS * YONDER_WIRE_MSG_MAX)
#define MEMLOCK_CALL		(sizeof(struct yonder_wire_call) + YONDER_WIRE_CALL_MAX)
#define MEMLOCK_CALLS		(2ULL * YONDER_WIRE_CALLS * MEMLOCK_CALL)
#define MEMLOCK_LANE		(MEMLOCK_CALLS + YONDER_REDO_SLOT + MEMLOCK_RINGS)

/* For a host with the most lanes, rounded up to whole MiB. */
#define MEMLOCK_HOST									\
	((MEMLOCK_MESSAGES + MEMLOCK_RINGS + YONDER_WIRE_LANES_MAX * MEMLOCK_LANE +	\
	  MEMLOCK_MIB - 1) / MEMLOCK_MIB * MEMLOCK_MIB)

/* For the lock table, and the queue pairs through which the server reaches it. */
#define MEMLOCK_OWN		MEMLOCK_MIB

/* A server starts if it has room for one host, but advises and keeps room for this many. */
#define MEMLOCK_HOSTS		16

/* The limit under which a full store of @size has room for that many hosts. */
static inline uint64_t memlock_needed(uint64_t size, unsigned int hosts)
{
	return size + MEMLOCK_OWN + hosts * MEMLOCK_HOST;
}

/* What segments may take of @limit, on all devices, in a server that started with @size. */
static inline uint64_t memlock_lockable(uint64_t limit, uint64_t size)
{
	uint64_t advised = memlock_needed(size, MEMLOCK_HOSTS);

	return limit > advised ? size + limit - advised : size;
}

#endif /* YONDER_COMMON_MEMLOCK_H */
