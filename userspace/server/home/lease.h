/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The leases of one object, as its home keeps them.
 *
 * The keys are cut into spans, and each holder has a mode on each span. A claim is a lease that
 * a host has asked for by range. A user is a host that has asked for a key, until it has been
 * idle or another gets everything. On a claimed span, a holder is due what the claim leaves
 * room for; elsewhere a user is due the table's one level. lease_poll() sends the notices that
 * bring each holder to what it is due, one at a time, and grants nothing that conflicts with
 * what another may still believe that it has.
 *
 * A holder that goes without giving its leases up stays as a lost holder, until its
 * term has passed and, if it could write, it has been fenced everywhere.
 *
 * Requests never block. They return -EAGAIN, and are repeated until they
 * succeed. After any call that changes the table, call lease_poll(). Times are in
 * nanoseconds, on any one clock.
 */
#ifndef _YONDERD_LEASE_H
#define _YONDERD_LEASE_H

#include <linux/list.h>
#include <linux/types.h>
#include <yonder/wire/notice.h>

#include "home/logger.h"

#define LEASE_SPANS_MAX	1024

struct yonder_fences;

/* One holder's modes on one span. Each is an enum yonder_lease_mode. */
struct lease_cell {
	u8 held;	/* as last acked */
	u8 next;	/* once the notice under way has been */
	u8 claim;
};

struct lease_holder {
	struct list_head node;
	void *owner;		/* the caller's; NULL in a lost holder */
	u64 client;
	char host[YONDER_WIRE_HOST_SIZE];

	u32 notice;		/* the one that is not acked yet, or zero */
	bool user;
	bool quiesced;
	u64 busy_until;
	u64 writing_until;
	u64 idle_at;
	u64 claiming_until;	/* nobody breaks its claims before they are granted */

	u64 expires;		/* lost: when its own clock will have stopped it */
	bool flushed;		/* lost: it only keeps its host's place, and needs no fence */
	bool in_the_way;	/* lost: worth fencing */
	bool try_another;	/* lost: its own host could not fence it */
	u64 spared_until;	/* lost: only its own host may try */

	struct lease_cell cells[LEASE_SPANS_MAX];
};

struct lease_table;

/**
 * struct lease_ops - how the table acts. Neither may call back into it.
 * @notify: Send a YONDER_NOTICE_LEASE, or with no @range a QUIESCE or a RESUME.
 *	Later comes lease_acked(), or the holder leaves.
 * @fence: Have the host of @via fence @client on the object's other servers.
 *	Returns true if there are none; otherwise lease_fenced() follows.
 */
struct lease_ops {
	void (*notify)(struct lease_holder *holder, enum yonder_wire_notice_op op,
		       const struct yonder_fences *range, enum yonder_lease_mode mode);
	bool (*fence)(struct lease_table *table, struct lease_holder *via, u64 client);
};

/**
 * struct lease_times - the pace of the policy
 * @quiet: A host that has reported no use for this long is not in the way. Also
 *	the least time from a recall to the next change that nobody asked for.
 * @idle: After this long, a host loses all but what it has claimed.
 * @retry: Between attempts to fence a lost holder.
 */
struct lease_times {
	u64 quiet;
	u64 idle;
	u64 retry;
};

struct lease_cut;

struct lease_table {
	const struct lease_ops *ops;
	struct lease_times times;
	enum yonder_lease_policy policy;
	struct list_head holders;
	struct lease_cut **cuts;	/* between the spans */
	u32 spans;
	enum yonder_lease_mode level;
	u64 upgrade_at;
	struct lease_holder *locker;
	struct logger logger;
	bool fence_busy;
	struct lease_holder *fencing;
	u64 fence_at;
};

void lease_table_init(struct lease_table *table, const struct lease_ops *ops,
		      const struct lease_times *times, enum yonder_lease_policy policy);
void lease_table_destroy(struct lease_table *table);

/* Do what is due. Returns when to call again at the latest, or U64_MAX. */
u64 lease_poll(struct lease_table *table, u64 now);

/* A host opens the object. With @clean, its lost holders need no fence. NULL without memory. */
struct lease_holder *lease_join(struct lease_table *table, void *owner, u64 client,
				const char *host, bool clean);

/* @holder closes the object, drained and flushed. */
void lease_leave(struct lease_table *table, struct lease_holder *holder);

/* @holder has gone without closing the object, and may use its leases until @expires. */
void lease_lost(struct lease_table *table, struct lease_holder *holder, u64 expires);

/* Add a lost holder that has all the keys in @mode. NULL without memory. */
struct lease_holder *lease_add_lost(struct lease_table *table, u64 client, const char *host,
				    enum yonder_lease_mode mode, u64 expires);

/* Whether @client is a holder, or a lost holder. */
bool lease_knows(const struct lease_table *table, u64 client);

/* @client is back, so its lost holders expire by @expires. */
void lease_returned(struct lease_table *table, u64 client, u64 expires);

/* Lost holders that had not expired at @since last until @expires, at least. */
void lease_extend(struct lease_table *table, u64 since, u64 expires);

/* @holder has acked its notice. After -ENOMEM, the caller must make it a lost holder. */
int lease_acked(struct lease_table *table, struct lease_holder *holder, bool unclean);

void lease_fenced(struct lease_table *table, bool done, u64 now);

/* The holder has been reading, or writing. */
void lease_touch(struct lease_table *table, struct lease_holder *holder, bool write, u64 now);

/* As YONDER_REQ_WANT. */
int lease_want(struct lease_table *table, struct lease_holder *holder, const u8 *key, u32 len,
	       bool before, bool write, u64 now);

/* As YONDER_REQ_LEASE. Also -EINVAL for an empty range, -ENOSPC and -ENOMEM. */
int lease_take(struct lease_table *table, struct lease_holder *holder,
	       const struct yonder_fences *range, enum yonder_lease_mode mode, u64 now);

int lease_lock_exclusive(struct lease_table *table, struct lease_holder *holder);
void lease_unlock_exclusive(struct lease_table *table, struct lease_holder *holder);

/* Whether @holder has all keys exclusively, and no notice under way. */
bool lease_is_whole(const struct lease_table *table, const struct lease_holder *holder);

/*
 * For a region, which is never recalled: give @holder all of it in @mode, with
 * no notice. -EBUSY, and *@other, if a live host is in the way.
 */
int lease_admit(struct lease_table *table, struct lease_holder *holder,
		enum yonder_lease_mode mode, struct lease_holder **other);

/* Whether no host is left that could still be using the object. */
bool lease_table_is_unused(const struct lease_table *table, u64 now);

/* Find the longest range from span @first that @holder has in one way. Returns the next span. */
u32 lease_stretch(const struct lease_table *table, const struct lease_holder *holder, u32 first,
		  struct yonder_fences *range);

#endif /* _YONDERD_LEASE_H */
