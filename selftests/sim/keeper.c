// SPDX-License-Identifier: GPL-2.0-only
/* The pool's background work on one host: notices, lost connections and new ones. */
#include "history/history.h"
#include "pool.h"

static const struct yonder_range all_keys;

static void shut_gate(struct yonder_object *object)
{
	object->shut = true;
	while (object->inside)
		fiber_wait(&object->host->changed, NEVER);
}

static void open_gate(struct yonder_object *object)
{
	object->shut = false;
	fibers_wake(&object->host->changed);
}

static void flush_lane(struct link *link, u32 lane, struct yonder_arena *arena)
{
	struct yonder_verb read = { .buf = arena->base, .rkey = link->face.redo_rkey, .len = 8 };
	struct yonder_waiter waiter;
	struct yonder_chain chain = { &link->face, lane, arena, &read, .waiter = &waiter };
	LIST_HEAD(done);

	yonder_waiter_init(&waiter);
	yonder_chain_post(&chain);
	while (list_empty(&done))
		yonder_wait(&waiter, NEVER, &done);
}

static void flush(struct yonder_object *object)
{
	u64 word;
	struct yonder_arena arena = { &word, sizeof(word) };

	object->inside++;
	for (u32 server = 0; server < config.servers; server++) {
		struct link *link = object->host->links[server];

		for (u32 lane = 0; link && lane < config.lanes; lane++)
			if (yonder_lane_unflushed(&link->face, lane))
				flush_lane(link, lane, &arena);
	}
	object->inside--;
}

/* A connection that has ended may have left writes, until a new one shows that it is fenced. */
static bool is_clean(const struct yonder_object *object)
{
	for (u32 server = 0; server < config.servers; server++) {
		const struct link *link = object->host->links[server];

		if (link ? link->failed : !!object->lost[server])
			return false;
	}
	return true;
}

bool object_is_healthy(const struct yonder_object *object)
{
	for (u32 server = 0; server < config.servers; server++)
		if (!object->host->links[server])
			return false;
	return object->home && is_clean(object);
}

static void set_lease(struct yonder_object *object, const struct yonder_range *range, u32 mode)
{
	static const char *const names[] = { "none", "shared", "read", "exclusive" };

	if (tracing) {
		struct history_key from = { (u8 *)range->from, range->from_len };
		struct history_key to = { (u8 *)range->to, range->to_len };

		trace_prefix();
		printf("lease: %s, from ", names[mode]);
		history_print_key(&from, stdout);
		fputs(" to ", stdout);
		history_print_key(&to, stdout);
		putchar('\n');
	}
	if (yonder_tree_set_lease(object->host->tree, range, mode))
		fail("the tree cannot take a lease");
}

static void helper_start(struct yonder_object *object, void (*main)(void *arg), void *arg,
			 const char *role)
{
	object->helpers++;
	host_adopt(object->host, fiber_start(main, arg, "h%u/%s", object->host->nr, role));
}

static void helper_end(struct yonder_object *object)
{
	object->helpers--;
	fibers_wake(&object->host->changed);
}

static bool is_over(const struct yonder_object *object)
{
	return object->closing || object->host->dead;
}

static void reopen(struct yonder_object *object, struct link *home)
{
	while (!is_over(object) && link_carry(home, NEVER)) {
		if (leases.locker) {
			fiber_wait(&object->host->changed, now + config.term / 4);
			continue;
		}
		home_open(home, is_clean(object));
		stash_follow_epoch(object);
		object->home = home;
		object->quiesced = false;
		return;
	}
}

static void connect_to(struct yonder_object *object, u32 server)
{
	struct host *host = object->host;
	struct link *old = object->lost[server];

	if (old)
		fiber_sleep(spread(NSEC_PER_USEC, config.term));
	while (!is_over(object) && host->cut_until[server] > now)
		fiber_wait(&host->changed, host->cut_until[server]);
	if (is_over(object))
		return;
	if (old)
		server_fence(old, "its host is back");
	if (is_over(object))
		return;
	host->links[server] = server_accept(host, server);
	fibers_wake(&host->changed);
	if (server == HOME)
		reopen(object, host->links[HOME]);
}

/* @slot is the host's place for the link. */
static void connect_main(void *slot)
{
	struct host *host = current_host();

	connect_to(host->object, (struct link **)slot - host->links);
	helper_end(host->object);
}

static void let_go(struct yonder_object *object, struct link *link)
{
	shut_gate(object);
	for (u32 nr = 0; nr < SEGMENTS_MAX; nr++) {
		if (link->server == HOME)
			object->known[nr] = (struct yonder_segment){};
		else if (object->known[nr].link == &link->face)
			object->known[nr].link = NULL;
	}
	object->host->links[link->server] = NULL;
	object->lost[link->server] = link;
	if (link->server == HOME) {
		object->home = NULL;
		flush(object);
		set_lease(object, &all_keys, YONDER_LEASE_NONE);
	}
	yonder_tree_reset(object->host->tree);
	link_let_go(link);
	open_gate(object);
	helper_start(object, connect_main, &object->host->links[link->server], "join");
}

static void obey_notice(struct yonder_object *object, struct link *home)
{
	struct session *session = home->session, notice = *session;
	bool clean = true;

	notice.range.from = notice.bounds[0];
	notice.range.to = notice.bounds[1];
	if (notice.notice == YONDER_NOTICE_RESUME) {
		stash_follow_epoch(object);
		object->quiesced = false;
	} else {
		shut_gate(object);
		flush(object);
		clean = is_clean(object);
		tally.recalls++;
		set_lease(object, &notice.range, notice.mode);
		open_gate(object);
	}
	if (!link_carry(home, NEVER))
		return;
	if (notice.notice == YONDER_NOTICE_QUIESCE) {
		stash_return(object, 0);
		object->quiesced = true;
	}
	home_acked(home, !clean);
}

void object_recall_segments(struct yonder_object *object)
{
	object->recalled = true;
	fibers_wake(&object->host->changed);
}

static void forget_segments(struct yonder_object *object)
{
	shut_gate(object);
	object->recalled = false;
	for (u32 nr = 0; nr < SEGMENTS_MAX; nr++)
		if (segments[nr].retiring)
			object->known[nr] = (struct yonder_segment){};
	open_gate(object);
	segments_reap();
}

/* Returns false if there was nothing to do. */
static bool keep(struct yonder_object *object)
{
	struct link *home = object->home;
	bool overstocked = object->overstocked && !object->quiesced;

	for (u32 server = 0; server < config.servers; server++) {
		struct link *link = object->host->links[server];

		if (link && link->failed) {
			let_go(object, link);
			return true;
		}
	}
	if (!home || !home->session || !(home->session->notice || object->recalled || overstocked))
		return false;
	if (!link_carry(home, NEVER))
		return true;
	if (home->session->notice) {
		obey_notice(object, home);
	} else if (object->recalled) {
		forget_segments(object);
	} else {
		object->overstocked = false;
		stash_return(object, config.stash / 2);
	}
	return true;
}

static void keeper_main(void *arg)
{
	struct yonder_object *object = arg;

	while (!object->closing)
		if (!keep(object))
			fiber_wait(&object->host->changed, NEVER);
	helper_end(object);
}

struct yonder_object *object_create(struct host *host)
{
	struct yonder_object *object = must_alloc(1, sizeof(*object));

	object->host = host;
	return object;
}

void object_connect(struct yonder_object *object)
{
	helper_start(object, keeper_main, object, "pool");
	for (u32 server = 0; server < config.servers; server++)
		helper_start(object, connect_main, &object->host->links[server], "join");
}

void object_close(struct yonder_object *object)
{
	object->closing = true;
	fibers_wake(&object->host->changed);
	while (object->helpers)
		fiber_wait(&object->host->changed, NEVER);
}
