/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * The list of a pool's members, which every member stores. Servers only keep it
 * and guard it; clients change it and carry it round.
 *
 * A change starts from a list that every member has. It is made at one server, by
 * compare-and-swap, and then copied to the others, newcomers last. Any client that
 * finds a member with an earlier list finishes that. Two changes that were made at
 * different servers have one epoch, and the higher stamp wins. Neither can have
 * reached every member, so nothing was built on the one that loses.
 *
 * Only the operator's --force changes a list while a member is down. It raises the
 * epoch by two, which outranks any change that the missing server alone had.
 *
 * A name is created only while every member has the same list, and is not found only
 * if every member denies it. So no name gets two meanings.
 */
#ifndef _UAPI_YONDER_MEMBERS_H
#define _UAPI_YONDER_MEMBERS_H

#include <linux/types.h>
#include <linux/yonder.h>

/*
 * The header of each message from a server has its news: the stamp of its list, or
 * zero if it has none, and these two bits.
 */
#define YONDER_NEWS_HOLDS	(1U << 0)	/* it has some part of an object, or expects one */
#define YONDER_NEWS_HOME	(1U << 1)	/* it is a home, or one is coming or going */
#define YONDER_NEWS_STAMP	(~3U)

/* An IPv4 address is mapped into IPv6. */
struct yonder_wire_endpoint {
	__u8	ip[16];
	__be16	port;
};

/*
 * It is home to some object, which may leave no other trace if the server is lost.
 * On a former member this records that loss, until an operator accepts it.
 */
#define YONDER_MEMBER_HOME	(1U << 0)
/* Another server has come up at its address. It may yet take its place back. */
#define YONDER_MEMBER_REPLACED	(1U << 1)
/* It was taken out, and its address does not join again unasked. */
#define YONDER_MEMBER_REMOVED	(1U << 2)
/* It was taken out while it was down, and its address does not join again unasked. */
#define YONDER_MEMBER_FORCED	(1U << 3)

#define YONDER_MEMBER_GONE	(YONDER_MEMBER_REMOVED | YONDER_MEMBER_FORCED)
#define YONDER_MEMBER_FORMER	(YONDER_MEMBER_REPLACED | YONDER_MEMBER_GONE)

struct yonder_wire_member {
	__le64	id;			/* a former member's may be unknown, and zero */
	__le64	since;			/* the epoch at which it joined */
	struct yonder_wire_endpoint addr;
	__le16	flags;
	__le32	reserved;
};

/* Members, and as many former ones as there is room for. */
#define YONDER_MEMBER_ENTRIES	100

/* A member list. All zeros means that there is none. */
struct yonder_wire_members {
	__le64	pool;			/* random */
	__le64	epoch;
	__le32	stamp;			/* random, within YONDER_NEWS_STAMP, and not zero */
	__le32	count;
	struct yonder_wire_member entries[YONDER_MEMBER_ENTRIES];
};

/*
 * SET_MEMBERS gives ESTALE unless the server's news is @news. So the sender knows
 * which list it replaces, and whether the server holds anything. It gives EBUSY for a
 * list that would take a server that holds something out of its pool, or into one that
 * does not know all its fellows. A server that changes pools ends its other connections,
 * and one that is not on its own list takes nothing new.
 */
struct yonder_wire_set_members {
	__le32	news;
	__le32	reserved;
	struct yonder_wire_members list;
};

#endif /* _UAPI_YONDER_MEMBERS_H */
