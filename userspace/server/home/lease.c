// SPDX-License-Identifier: GPL-2.0-only

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <linux/kernel.h>
#include <linux/limits.h>

#include "format/node.h"
#include "home/lease.h"

#define for_each_holder(holder, table)	list_for_each_entry(holder, &(table)->holders, node)

/* cuts[i] is the first key of span i + 1. */
struct lease_cut {
	u32 len;
	u8 key[];
};

static bool is_lost(const struct lease_holder *holder)
{
	return !holder->owner;
}

static bool modes_conflict(u8 a, u8 b)
{
	return a && b && (a != b || a == YONDER_LEASE_EXCLUSIVE);
}

static bool mode_allows(u8 mode, bool write)
{
	return mode && !(write && mode == YONDER_LEASE_READ);
}

static bool may_have(const struct lease_table *table, const struct lease_holder *holder, u8 mode)
{
	for (u32 i = 0; i < table->spans; i++)
		if (holder->cells[i].held == mode || holder->cells[i].next == mode)
			return true;
	return false;
}

static bool may_write(const struct lease_table *table, const struct lease_holder *holder)
{
	return may_have(table, holder, YONDER_LEASE_SHARED) ||
	       may_have(table, holder, YONDER_LEASE_EXCLUSIVE);
}

static bool has_all_keys(const struct lease_table *table, const struct lease_holder *holder)
{
	for (u32 i = 0; i < table->spans; i++)
		if (holder->cells[i].held != YONDER_LEASE_EXCLUSIVE)
			return false;
	return true;
}

bool lease_is_whole(const struct lease_table *table, const struct lease_holder *holder)
{
	return !holder->notice && has_all_keys(table, holder);
}

/* Spans */

static struct yonder_key cut_key(const struct lease_cut *cut)
{
	return (struct yonder_key){ cut->key, cut->len };
}

static u32 find_span(const struct lease_table *table, const u8 *key, u32 len, bool before)
{
	struct yonder_key sought = { key, len };
	u32 span = 0;

	if (!len)
		return before ? table->spans - 1 : 0;
	for (; span < table->spans - 1; span++) {
		int order = yonder_key_cmp(sought, cut_key(table->cuts[span]));

		if (order < 0 || (before && !order))
			break;
	}
	return span;
}

/* Have a span start at @key, and return it. */
static int cut_at(struct lease_table *table, struct yonder_key key)
{
	u32 span = find_span(table, key.data, key.len, false);
	struct lease_cut *cut, **cuts;
	struct lease_holder *holder;

	if (span != find_span(table, key.data, key.len, true))
		return span;
	if (table->spans == LEASE_SPANS_MAX)
		return -ENOSPC;

	cuts = realloc(table->cuts, table->spans * sizeof(*cuts));
	if (!cuts)
		return -ENOMEM;
	table->cuts = cuts;
	cut = malloc(sizeof(*cut) + key.len);
	if (!cut)
		return -ENOMEM;
	cut->len = key.len;
	memcpy(cut->key, key.data, key.len);

	memmove(cuts + span + 1, cuts + span, (table->spans - 1 - span) * sizeof(*cuts));
	cuts[span] = cut;
	for_each_holder(holder, table)
		memmove(holder->cells + span + 1, holder->cells + span,
			(table->spans - span) * sizeof(*holder->cells));
	table->spans++;
	return span + 1;
}

static bool same_as_previous(const struct lease_holder *holder, u32 span)
{
	return !memcmp(&holder->cells[span], &holder->cells[span - 1], sizeof(*holder->cells));
}

static bool cut_matters(const struct lease_table *table, u32 span)
{
	struct lease_holder *holder;

	for_each_holder(holder, table)
		if (!same_as_previous(holder, span))
			return true;
	return false;
}

static void join_spans(struct lease_table *table)
{
	struct lease_holder *holder;

	for (u32 span = table->spans - 1; span; span--) {
		u32 above = table->spans - 1 - span;

		if (cut_matters(table, span))
			continue;
		free(table->cuts[span - 1]);
		memmove(table->cuts + span - 1, table->cuts + span, above * sizeof(*table->cuts));
		for_each_holder(holder, table)
			memmove(holder->cells + span, holder->cells + span + 1,
				above * sizeof(*holder->cells));
		table->spans--;
	}
}

static struct yonder_fences range_of(const struct lease_table *table, u32 first, u32 end)
{
	struct yonder_fences range = {};

	if (first)
		range.low = cut_key(table->cuts[first - 1]);
	if (end < table->spans)
		range.high = cut_key(table->cuts[end - 1]);
	return range;
}

u32 lease_stretch(const struct lease_table *table, const struct lease_holder *holder, u32 first,
		  struct yonder_fences *range)
{
	u32 end = first + 1;

	while (end < table->spans && same_as_previous(holder, end))
		end++;
	*range = range_of(table, first, end);
	return end;
}

/* Holders, live and lost */

static struct lease_holder *add_holder(struct lease_table *table, u64 client, const char *host)
{
	struct lease_holder *holder = calloc(1, sizeof(*holder));

	if (!holder)
		return NULL;
	holder->client = client;
	snprintf(holder->host, sizeof(holder->host), "%s", host);
	list_add_tail(&holder->node, &table->holders);
	return holder;
}

void lease_leave(struct lease_table *table, struct lease_holder *holder)
{
	lease_unlock_exclusive(table, holder);
	logger_leave(&table->logger, holder);
	if (table->fencing == holder)
		table->fencing = NULL;
	list_del(&holder->node);
	free(holder);
}

struct lease_holder *lease_join(struct lease_table *table, void *owner, u64 client,
				const char *host, bool clean)
{
	struct lease_holder *holder, *ahead;

	lease_returned(table, client, 0);
	list_for_each_entry_safe(holder, ahead, &table->holders, node)
		if (clean && is_lost(holder) && holder->client == client)
			lease_leave(table, holder);

	holder = add_holder(table, client, host);
	if (holder)
		holder->owner = owner;
	return holder;
}

void lease_lost(struct lease_table *table, struct lease_holder *holder, u64 expires)
{
	lease_unlock_exclusive(table, holder);
	logger_leave(&table->logger, holder);
	holder->owner = NULL;
	holder->user = false;
	holder->expires = expires;
	for (u32 i = 0; i < table->spans; i++)
		holder->cells[i].claim = YONDER_LEASE_NONE;
}

struct lease_holder *lease_add_lost(struct lease_table *table, u64 client, const char *host,
				    enum yonder_lease_mode mode, u64 expires)
{
	struct lease_holder *lost = add_holder(table, client, host);

	if (!lost)
		return NULL;
	lost->expires = expires;
	for (u32 i = 0; i < table->spans; i++)
		lost->cells[i] = (struct lease_cell){ .held = mode, .next = mode };
	return lost;
}

bool lease_knows(const struct lease_table *table, u64 client)
{
	struct lease_holder *holder;

	for_each_holder(holder, table)
		if (holder->client == client)
			return true;
	return false;
}

void lease_returned(struct lease_table *table, u64 client, u64 expires)
{
	struct lease_holder *holder;

	for_each_holder(holder, table)
		if (is_lost(holder) && holder->client == client)
			holder->expires = min(holder->expires, expires);
}

void lease_extend(struct lease_table *table, u64 since, u64 expires)
{
	struct lease_holder *holder;

	for_each_holder(holder, table)
		if (is_lost(holder) && holder->expires > since)
			holder->expires = max(holder->expires, expires);
}

int lease_acked(struct lease_table *table, struct lease_holder *holder, bool unclean)
{
	struct lease_holder *lost = NULL;

	for (u32 i = 0; i < table->spans; i++) {
		struct lease_cell *cell = &holder->cells[i];

		/* Writes under the old mode may still arrive: a lost holder stands in for them. */
		if (unclean && cell->held != cell->next && mode_allows(cell->held, true)) {
			if (!lost)
				lost = add_holder(table, holder->client, holder->host);
			if (!lost)
				return -ENOMEM;
			lost->cells[i].held = cell->held;
		}
		cell->held = cell->next;
	}
	if (table->logger.state == LOGGER_OWNS && !has_all_keys(table, holder))
		logger_leave(&table->logger, holder);
	holder->quiesced = holder->notice == YONDER_NOTICE_QUIESCE;
	holder->notice = 0;
	return 0;
}

/* Wait for all lost holders to go. Returns whether there are any. */
static bool await_lost(struct lease_table *table)
{
	struct lease_holder *holder;
	bool any = false;

	for_each_holder(holder, table) {
		if (is_lost(holder)) {
			holder->in_the_way = true;
			any = true;
		}
	}
	return any;
}

/*
 * The lost holder's own host is best: being connected to a server proves that its old
 * connection there is fenced, and so its new one is spared. The others take
 * turns, as the one that failed has been moved to the back.
 */
static struct lease_holder *pick_fencer(struct lease_table *table, struct lease_holder *lost)
{
	struct lease_holder *holder, *own = NULL, *other = NULL;

	for_each_holder(holder, table) {
		if (is_lost(holder))
			continue;
		if (holder->client == lost->client)
			own = holder;
		else if (lost->in_the_way)
			other = other ?: holder;
	}
	return own && !(lost->try_another && other) ? own : other;
}

/* Returns when the lost holder next needs attention, or zero if it can go. */
static u64 poll_lost(struct lease_table *table, struct lease_holder *lost, u64 now)
{
	struct lease_holder *via;

	/* Fenced any sooner, it could reconnect and write on under its lease. */
	if (now < lost->expires)
		return lost->expires;
	if (lost->flushed || !may_write(table, lost))
		return 0;

	via = pick_fencer(table, lost);
	if (!via || table->fence_busy)
		return U64_MAX;
	if (now < table->fence_at)
		return table->fence_at;
	if (table->ops->fence(table, via, lost->client))
		return 0;
	table->fence_busy = true;
	table->fencing = lost;
	return U64_MAX;
}

static u64 poll_all_lost(struct lease_table *table, u64 now)
{
	struct lease_holder *holder, *ahead;
	u64 next = U64_MAX;

	list_for_each_entry_safe(holder, ahead, &table->holders, node) {
		u64 due = is_lost(holder) ? poll_lost(table, holder, now) : U64_MAX;

		if (due)
			next = min(next, due);
		else
			lease_leave(table, holder);
	}
	return next;
}

void lease_fenced(struct lease_table *table, bool done, u64 now)
{
	struct lease_holder *lost = table->fencing, *via;

	table->fence_busy = false;
	table->fencing = NULL;
	if (!lost)
		return;
	if (done) {
		lease_leave(table, lost);
		return;
	}
	via = pick_fencer(table, lost);
	if (via)
		list_move_tail(&via->node, &table->holders);

	/*
	 * Another host's fence would also end a connection that the lost holder's host has
	 * just made again, which leaves the next lost holder. So give that host time, and
	 * then step in only right after it has failed once more.
	 */
	lost->spared_until = lost->spared_until ?: now + table->times.quiet;
	lost->try_another = via && via->client == lost->client && now >= lost->spared_until &&
			     lost->in_the_way && !lost->try_another;
	table->fence_at = lost->try_another ? now : now + table->times.retry;
}

bool lease_table_is_unused(const struct lease_table *table, u64 now)
{
	struct lease_holder *holder;

	for_each_holder(holder, table)
		if (!is_lost(holder) || now < holder->expires)
			return false;
	return true;
}

/*
 * Who keeps @holder from having @mode on @span: a live host, if any does. A
 * host's own lost holders do not, for it reaches a server only once that has fenced
 * its old connection.
 */
static struct lease_holder *find_obstacle(struct lease_table *table,
					  const struct lease_holder *holder, u32 span, u8 mode)
{
	struct lease_holder *other, *lost = NULL;

	for_each_holder(other, table) {
		const struct lease_cell *cell = &other->cells[span];

		if (other->client == holder->client ||
		    !(modes_conflict(mode, cell->held) || modes_conflict(mode, cell->next)))
			continue;
		if (!is_lost(other))
			return other;
		other->in_the_way = true;
		lost = other;
	}
	return lost;
}

/* Policy */

struct lease_usage {
	u32 users;
	u32 busy;
	u32 writers;
};

static struct lease_usage count_usage(const struct lease_table *table, u64 now)
{
	struct lease_holder *holder;
	struct lease_usage usage = {};

	for_each_holder(holder, table) {
		if (!holder->user)
			continue;
		usage.users++;
		usage.busy += now < holder->busy_until;
		usage.writers += now < holder->writing_until;
	}
	return usage;
}

static u8 best_level(const struct lease_table *table, struct lease_usage usage)
{
	if (table->policy != YONDER_LEASES_AUTO)
		return YONDER_LEASE_SHARED;
	if (usage.users > 1 && !usage.writers)
		return YONDER_LEASE_READ;
	return usage.busy == 1 ? YONDER_LEASE_EXCLUSIVE : YONDER_LEASE_SHARED;
}

static void set_level(struct lease_table *table, u8 level, u64 now)
{
	struct lease_holder *holder;

	table->level = level;
	if (level == YONDER_LEASE_EXCLUSIVE)
		for_each_holder(holder, table)
			holder->user &= now < holder->busy_until;
}

/* The level does not serve @asker, which has just been counted as a busy user. */
static void make_room(struct lease_table *table, const struct lease_holder *asker, u64 now)
{
	struct lease_usage usage = count_usage(table, now), with_lost = usage;
	struct lease_holder *lost;
	u8 level;

	/* Go along with a lost holder where that saves waiting for it. */
	for_each_holder(lost, table) {
		bool shares = may_have(table, lost, YONDER_LEASE_SHARED);

		if (!is_lost(lost) || lost->client == asker->client)
			continue;
		with_lost.users += may_have(table, lost, YONDER_LEASE_READ);
		with_lost.busy += shares;
		with_lost.writers += shares;
	}
	level = best_level(table, with_lost);

	if (usage.users > 1 && (level != table->level || level == YONDER_LEASE_EXCLUSIVE)) {
		/* A second recall so soon is the last: nothing conflicts with sharing. */
		if (now < table->upgrade_at)
			level = YONDER_LEASE_SHARED;
		table->upgrade_at = now + table->times.quiet;
	}
	set_level(table, level, now);
}

/* Leave shared mode once the conflict is over. */
static u64 seek_upgrade(struct lease_table *table, u64 now)
{
	struct lease_usage usage = count_usage(table, now);
	u8 level = best_level(table, usage);

	if (table->policy != YONDER_LEASES_AUTO || table->level != YONDER_LEASE_SHARED ||
	    !usage.busy)
		return U64_MAX;
	if (now < table->upgrade_at)
		return table->upgrade_at;
	if (level == YONDER_LEASE_SHARED || await_lost(table))
		return now + table->times.retry;

	set_level(table, level, now);
	table->upgrade_at = now + table->times.quiet;
	return U64_MAX;
}

static u64 drop_idle_users(struct lease_table *table, u64 now)
{
	struct lease_holder *holder;
	u64 next = U64_MAX;

	for_each_holder(holder, table) {
		holder->user &= now < holder->idle_at;
		if (holder->user)
			next = min(next, holder->idle_at);
	}
	return next;
}

/* Notices */

/* Claims never conflict, so all on one span are alike. */
static u8 claim_on(const struct lease_table *table, u32 span)
{
	struct lease_holder *holder;

	for_each_holder(holder, table)
		if (holder->cells[span].claim)
			return holder->cells[span].claim;
	return YONDER_LEASE_NONE;
}

static u8 due_mode(const struct lease_table *table, const struct lease_holder *holder, u32 span,
		   u8 claim)
{
	if (logger_bars(&table->logger))
		return holder == table->logger.holder ? YONDER_LEASE_EXCLUSIVE : YONDER_LEASE_NONE;
	if (holder->cells[span].claim)
		return claim;
	if (!holder->user || claim == YONDER_LEASE_EXCLUSIVE)
		return YONDER_LEASE_NONE;
	return claim ?: table->level;
}

/* How far towards what it is due @holder can go now. */
static u8 next_mode(struct lease_table *table, const struct lease_holder *holder, u32 span,
		    u8 claim)
{
	u8 held = holder->cells[span].held, due = due_mode(table, holder, span, claim);
	struct lease_holder *obstacle;

	if (due == held || held == YONDER_LEASE_EXCLUSIVE)
		return due;
	obstacle = find_obstacle(table, holder, span, due);
	if (!obstacle)
		return due;
	/* Between shared and read, all must let go before any can take hold. */
	if (due != YONDER_LEASE_EXCLUSIVE)
		return YONDER_LEASE_NONE;
	/* A lost holder takes a while to go. Meanwhile it may be possible to share with it. */
	if (!held && is_lost(obstacle) && !find_obstacle(table, holder, span, YONDER_LEASE_SHARED))
		return YONDER_LEASE_SHARED;
	return held;
}

static void notify(struct lease_table *table, struct lease_holder *holder,
		   enum yonder_wire_notice_op op, u32 first, u32 end, u8 mode)
{
	struct yonder_fences range = range_of(table, first, end);

	for (u32 i = first; i < end; i++)
		holder->cells[i].next = mode;
	holder->notice = op;
	table->ops->notify(holder, op, op == YONDER_NOTICE_LEASE ? &range : NULL, mode);
}

static void advance(struct lease_table *table, struct lease_holder *holder, const u8 *claims)
{
	if (table->locker) {
		if (!holder->quiesced)
			notify(table, holder, YONDER_NOTICE_QUIESCE, 0, table->spans,
			       YONDER_LEASE_NONE);
		return;
	}
	if (holder->quiesced) {
		notify(table, holder, YONDER_NOTICE_RESUME, 0, table->spans, YONDER_LEASE_NONE);
		return;
	}

	for (u32 first = 0; first < table->spans; first++) {
		u8 mode = next_mode(table, holder, first, claims[first]);
		u32 end = first + 1;

		if (mode == holder->cells[first].held)
			continue;
		while (end < table->spans && holder->cells[end].held != mode &&
		       next_mode(table, holder, end, claims[end]) == mode)
			end++;
		notify(table, holder, YONDER_NOTICE_LEASE, first, end, mode);
		return;
	}
}

static void advance_all(struct lease_table *table)
{
	struct lease_holder *holder;
	u8 claims[LEASE_SPANS_MAX] = {};

	for (u32 i = 0; i < table->spans; i++)
		claims[i] = claim_on(table, i);
	for_each_holder(holder, table)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that list_del() unlinks */
		if (!is_lost(holder) && !holder->notice)
			advance(table, holder, claims);
}

u64 lease_poll(struct lease_table *table, u64 now)
{
	u64 next = drop_idle_users(table, now);

	next = min(next, seek_upgrade(table, now));
	/* The first pass finds the lost holders that are in the way, and the second their room. */
	advance_all(table);
	next = min(next, poll_all_lost(table, now));
	advance_all(table);
	join_spans(table);
	return next;
}

/* Requests */

void lease_touch(struct lease_table *table, struct lease_holder *holder, bool write, u64 now)
{
	holder->busy_until = now + table->times.quiet;
	holder->idle_at = now + table->times.idle;
	if (write)
		holder->writing_until = holder->busy_until;
}

static bool claiming(const struct lease_holder *holder, u32 span, u64 now)
{
	return holder->cells[span].claim && now < holder->claiming_until;
}

/* Two requests that undid each other each time they were repeated would never end. */
static bool others_claiming(const struct lease_table *table, const struct lease_holder *asker,
			    u32 span, u64 now)
{
	struct lease_holder *holder;

	for_each_holder(holder, table)
		if (holder != asker && claiming(holder, span, now))
			return true;
	return false;
}

/* End each claim that covers @span, over its whole range. */
static void break_claims(struct lease_table *table, u32 span)
{
	struct lease_holder *holder;

	for_each_holder(holder, table) {
		u8 claim = holder->cells[span].claim;
		u32 i = span;

		if (!claim)
			continue;
		while (i && holder->cells[i - 1].claim == claim)
			i--;
		while (i < table->spans && holder->cells[i].claim == claim)
			holder->cells[i++].claim = YONDER_LEASE_NONE;
	}
}

int lease_want(struct lease_table *table, struct lease_holder *holder, const u8 *key, u32 len,
	       bool before, bool write, u64 now)
{
	u32 span = find_span(table, key, len, before);
	const struct lease_cell *cell = &holder->cells[span];
	u8 claim = claim_on(table, span);

	if (logger_bars(&table->logger))
		return logger_bars(&table->logger);
	if (table->locker)
		return -EAGAIN;
	lease_touch(table, holder, write, now);
	if (mode_allows(cell->held, write) && mode_allows(cell->next, write))
		return 0;
	if (mode_allows(cell->claim, write))
		return -EAGAIN;

	if (claim == YONDER_LEASE_EXCLUSIVE || (claim && !mode_allows(claim, write))) {
		if (claiming(holder, span, now) || others_claiming(table, holder, span, now))
			return -EAGAIN;
		break_claims(table, span);
	}
	if (!holder->user || !mode_allows(table->level, write)) {
		holder->user = true;
		make_room(table, holder, now);
	}
	return -EAGAIN;
}

static int claim_spans(struct lease_table *table, struct lease_holder *holder, u32 first, u32 end,
		       u8 mode, u64 now)
{
	struct lease_holder *other;
	bool granted = true;

	for (u32 i = first; i < end; i++) {
		u8 claim = claim_on(table, i);

		if ((mode != claim && claiming(holder, i, now)) ||
		    (modes_conflict(mode, claim) && others_claiming(table, holder, i, now)))
			return -EAGAIN;
	}

	for (u32 i = first; i < end; i++) {
		for_each_holder(other, table)
			if (modes_conflict(mode, other->cells[i].claim))
				other->cells[i].claim = YONDER_LEASE_NONE;
		holder->cells[i].claim = mode;
		granted &= holder->cells[i].held == mode;
	}
	/* Or the range would come straight back. */
	if (!mode && !granted)
		holder->user = false;
	holder->claiming_until = granted || !mode ? 0 : now + table->times.quiet;
	return granted ? 0 : -EAGAIN;
}

int lease_take(struct lease_table *table, struct lease_holder *holder,
	       const struct yonder_fences *range, enum yonder_lease_mode mode, u64 now)
{
	int first, end;

	if (mode && table->policy == YONDER_LEASES_OFF)
		return -EPERM;
	if (range->high.len && yonder_key_cmp(range->low, range->high) >= 0)
		return -EINVAL;
	if (mode && logger_bars(&table->logger))
		return logger_bars(&table->logger);
	if (table->locker)
		return -EAGAIN;

	first = range->low.len ? cut_at(table, range->low) : 0;
	if (first < 0)
		return first;
	end = range->high.len ? cut_at(table, range->high) : (int)table->spans;
	if (end < 0)
		return end;
	return claim_spans(table, holder, first, end, mode, now);
}

int lease_lock_exclusive(struct lease_table *table, struct lease_holder *holder)
{
	struct lease_holder *other;
	bool ready;

	if (logger_bars(&table->logger)) {
		lease_unlock_exclusive(table, holder);
		return logger_bars(&table->logger);
	}
	if (table->locker && table->locker != holder)
		return -EAGAIN;
	table->locker = holder;

	ready = !await_lost(table);
	for_each_holder(other, table) {
		other->user = false;
		ready &= other->quiesced && !other->notice;
	}
	return ready ? 0 : -EAGAIN;
}

void lease_unlock_exclusive(struct lease_table *table, struct lease_holder *holder)
{
	if (table->locker == holder)
		table->locker = NULL;
}

int lease_admit(struct lease_table *table, struct lease_holder *holder,
		enum yonder_lease_mode mode, struct lease_holder **other)
{
	*other = find_obstacle(table, holder, 0, mode);
	if (*other)
		return is_lost(*other) ? -EAGAIN : -EBUSY;

	holder->cells[0] = (struct lease_cell){ .held = mode, .next = mode, .claim = mode };
	return 0;
}

void lease_table_init(struct lease_table *table, const struct lease_ops *ops,
		      const struct lease_times *times, enum yonder_lease_policy policy)
{
	*table = (struct lease_table){ .ops = ops, .times = *times, .policy = policy, .spans = 1 };
	INIT_LIST_HEAD(&table->holders);
}

void lease_table_destroy(struct lease_table *table)
{
	struct lease_holder *holder, *ahead;

	list_for_each_entry_safe(holder, ahead, &table->holders, node)
		lease_leave(table, holder);
	for (u32 i = 0; i + 1 < table->spans; i++)
		free(table->cuts[i]);
	free(table->cuts);
}
