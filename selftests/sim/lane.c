// SPDX-License-Identifier: GPL-2.0-only
/*
 * A queue pair that takes every liberty which the verbs rules give it. Each
 * step moves one packet of a WRITE, one piece of a READ, or one atomic, and
 * other lanes run in between. Local buffers are touched only then, as by DMA.
 */
#include <errno.h>
#include <linux/minmax.h>
#include <linux/unaligned.h>
#include <stdarg.h>
#include <stdlib.h>

#include "index/engine/op.h"
#include "server.h"

#define PIECES_MAX	4

struct memory {
	u8 *bytes;		/* NULL while the key is free */
	u64 addr;
	u32 size;
	u32 server;
	u32 next_free;
	char name[16];
};

struct work {
	struct list_head node;
	struct post *post;
	struct yonder_verb verb;
	struct yonder_verb *posted;
	struct call *call;
	bool orphan;		/* still in the network, with a buffer of its own */
	u32 sent;
	u32 pieces_left;	/* a bit for each */
	u32 cuts[PIECES_MAX + 1];
};

struct post {
	struct list_head node;
	struct yonder_chain *chain;	/* NULL once it has failed */
	u32 works_left;
	u32 calls_left;			/* of those, at the server */
	u64 last_write;
	u64 last_flush;
	struct work works[];
};

struct landing {
	struct list_head node;
	u32 rkey;
	u64 addr;
	u32 len;
	u8 bytes[];
};

static struct memory *memories;
static u32 nr_memories;
static u32 last_freed[SERVERS_MAX];

u32 memory_register(u32 server, void *bytes, u64 addr, u32 size, const char *name_format, ...)
{
	u32 rkey = last_freed[server];
	struct memory *memory;
	va_list args;

	if (rkey) {
		memory = &memories[rkey - 1];
		last_freed[server] = memory->next_free;
		tally.reused_keys++;
	} else {
		memory = array_push(memories, nr_memories);
		rkey = nr_memories;
	}
	*memory = (struct memory){ bytes, addr, size, server };
	va_start(args, name_format);
	vsnprintf(memory->name, sizeof(memory->name), name_format, args);
	va_end(args);
	return rkey;
}

void memory_revoke(u32 rkey)
{
	struct memory *memory = &memories[rkey - 1];

	memory->bytes = NULL;
	memory->next_free = last_freed[memory->server];
	last_freed[memory->server] = rkey;
}

void memory_forget_all(void)
{
	free(memories);
	memories = NULL;
	nr_memories = 0;
	memset(last_freed, 0, sizeof(last_freed));
}

/* What a NIC lets that key and address reach, or NULL. */
static u8 *reach(u32 rkey, u64 addr, u32 len)
{
	const struct memory *memory = &memories[rkey - 1];
	u64 offset = addr - memory->addr;

	if (!memory->bytes || offset > memory->size || len > memory->size - offset)
		return NULL;
	return memory->bytes + offset;
}

#define trace_lane(lane, format, ...)							\
	trace("h%u>s%u.%u #%llx " format, (lane)->link->host->nr, (lane)->link->server,	\
	      (lane)->nr, (lane)->link->id, ##__VA_ARGS__)

static u64 lane_delay(const struct lane *lane)
{
	return any_delay() * lane->slowness;
}

static void land_one(struct lane *lane, struct landing *landing)
{
	u8 *bytes = reach(landing->rkey, landing->addr, landing->len);

	trace_lane(lane, "lands %#llx %u", landing->addr, landing->len);
	if (bytes)
		memcpy(bytes, landing->bytes, landing->len);
	list_del(&landing->node);
	free(landing);
}

static void flush(struct lane *lane)
{
	struct landing *landing, *next;

	list_for_each_entry_safe(landing, next, &lane->hidden, node)
		land_one(lane, landing);
	event_cancel(&lane->land);
}

static void land_later(struct lane *lane)
{
	if (!list_empty(&lane->hidden) && !event_pending(&lane->land))
		event_set(&lane->land, now + spread(200, 400 * NSEC_PER_USEC));
}

static void land(struct event *event)
{
	struct lane *lane = container_of(event, struct lane, land);

	land_one(lane, list_first_entry(&lane->hidden, struct landing, node));
	land_later(lane);
}

static void hide(struct lane *lane, const struct work *work, u32 from, u32 to)
{
	struct landing *landing = must_alloc(1, sizeof(*landing) + to - from);

	*landing = (struct landing){ {}, work->verb.rkey, work->verb.raddr + from, to - from };
	memcpy(landing->bytes, work->verb.buf + from, to - from);
	list_add_tail(&landing->node, &lane->hidden);
	land_later(lane);
}

/* Whoever reads a leaf that verifies may go right of it, so no old bucket may be left by then. */
static void check_rewrite(const struct lane *lane, const struct work *work,
			  const struct yonder_node *leaf)
{
	const struct yonder_tree *tree = lane->link->host->tree;
	struct yonder_leaf_layout layout;

	if (work == work->post->works || work[-1].verb.rkey != lane->link->face.redo_rkey ||
	    work[-1].verb.len != work->verb.len || work->verb.len != tree->fmt.node_size ||
	    !memcmp(leaf, work->verb.buf, work->verb.len) || leaf->level ||
	    leaf->sum != ((struct yonder_node *)work->verb.buf)->sum ||
	    !yonder_node_valid(&tree->fmt, leaf))
		return;
	yonder_leaf_layout_of(&layout, &tree->fmt, leaf);
	if (yonder_leaf_valid(&tree->fmt, &layout, leaf))
		fail("a leaf verifies while packets of its rewrite are yet to come");
}

/* A packet that has arrived lands whole in the end, but not in an instant, nor in order. */
static bool step_write(struct lane *lane, struct work *work, const char *name, u8 *bytes)
{
	u32 from = work->sent, to = min(work->verb.len, from + config.packet);
	bool hidden = !list_empty(&lane->hidden) || one_in(config.hide_odds);

	trace_lane(lane, "WRITE %s %#llx %u: bytes %u to %u%s", name, work->verb.raddr,
		   work->verb.len, from, to, hidden ? ", hidden" : "");
	tally.hidden_writes += hidden;
	if (!hidden) {
		memcpy(bytes + from, work->verb.buf + from, to - from);
		if (to < work->verb.len && !lane->link->failed)
			check_rewrite(lane, work, (void *)bytes);
	} else if (one_in(config.tear_odds)) {
		u32 cut = between(from, to);
		bool backwards = one_in(2);

		hide(lane, work, backwards ? cut : from, backwards ? to : cut);
		hide(lane, work, backwards ? from : cut, backwards ? cut : to);
	} else {
		hide(lane, work, from, to);
	}
	work->sent = to;
	return to == work->verb.len;
}

static void tear(struct work *work)
{
	u32 pieces = one_in(config.tear_odds) ? between(2, PIECES_MAX) : 1;

	tally.torn_reads += pieces > 1;
	for (u32 i = 1; i < pieces; i++)
		work->cuts[i] = between(work->cuts[i - 1], work->verb.len);
	work->cuts[pieces] = work->verb.len;
	work->pieces_left = (1 << pieces) - 1;
}

static bool step_read(struct lane *lane, struct work *work, const char *name, u8 *bytes)
{
	u32 piece, from, to;

	if (!work->pieces_left)
		tear(work);
	for (piece = below(PIECES_MAX); !(work->pieces_left & 1 << piece);)
		piece = (piece + 1) % PIECES_MAX;
	from = work->cuts[piece];
	to = work->cuts[piece + 1];
	trace_lane(lane, "READ %s %#llx %u: bytes %u to %u", name, work->verb.raddr,
		   work->verb.len, from, to);
	memcpy(work->verb.buf + from, bytes + from, to - from);
	work->pieces_left &= ~(1 << piece);
	return !work->pieces_left;
}

static bool step_atomic(struct lane *lane, struct work *work, const char *name, u8 *bytes)
{
	struct yonder_verb *verb = &work->verb;
	u64 *word = (u64 *)bytes, found = *word;

	if (verb->op == YONDER_VERB_ADD)
		*word += verb->swap;
	else if (found == verb->compare)
		*word = verb->swap;
	trace_lane(lane, "%s %s[%llu] %llx -> %llx: found %llx",
		   verb->op == YONDER_VERB_ADD ? "ADD" : "CAS", name, verb->raddr / 8,
		   verb->compare, verb->swap, found);
	memcpy(verb->buf, &found, sizeof(found));
	return true;
}

static bool fetches(const struct yonder_verb *verb)
{
	return verb->op != YONDER_VERB_WRITE && verb->op != YONDER_VERB_CALL;
}

/* Anything but a READ may pass READs and atomics. */
static struct work *pick_work(struct lane *lane)
{
	struct work *first = list_first_entry(&lane->works, struct work, node), *work = first;

	if (!one_in(config.pass_odds))
		return first;
	while (fetches(&work->verb) && !list_is_last(&work->node, &lane->works)) {
		work = list_next_entry(work, node);
		if (work->verb.op != YONDER_VERB_READ && !one_in(3)) {
			tally.passed_verbs++;
			return work;
		}
	}
	return first;
}

static void work_end(struct work *work)
{
	struct post *post = work->post;

	list_del(&work->node);
	if (work->orphan)
		free(work->verb.buf);
	if (!--post->works_left && !post->chain)
		free(post);
}

/* Chains end in order, but for those that only wait for answers. */
static struct post *finished_post(struct lane *lane)
{
	struct post *post;

	list_for_each_entry(post, &lane->posts, node) {
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a freed post has left the list */
		if (!post->works_left)
			return post;
		if (post->works_left > post->calls_left)
			break;
	}
	return NULL;
}

static void keep_going(struct lane *lane)
{
	if (!list_empty(&lane->works) && !event_pending(&lane->step) && !lane->link->severed)
		event_set(&lane->step, now + lane_delay(lane));
	if (finished_post(lane) && !event_pending(&lane->complete))
		event_set(&lane->complete, now + lane_delay(lane));
}

static bool stalled(struct lane *lane, struct event *event)
{
	u64 until = max(lane->link->stalled_until, lane->link->host->cut_until[lane->link->server]);

	if (until > now)
		event_set(event, until);
	return until > now;
}

static void step_call(struct lane *lane, struct work *work)
{
	struct call *call = must_alloc(1, sizeof(*call) + work->verb.len);

	trace_lane(lane, "CALL %u", work->verb.len);
	flush(lane);
	*call = (struct call){
		lane, NULL, work->verb.required, work->verb.reply_len, work->verb.len,
	};
	memcpy(call->request, work->verb.buf, call->len);
	if (work->orphan) {
		work_end(work);
	} else {
		call->work = work;
		work->call = call;
		work->post->calls_left++;
		list_move_tail(&work->node, &lane->calls);
	}
	server_call(call);
}

void lane_answer(struct call *call, const void *reply, u32 len)
{
	struct work *work = call->work;

	if (!work)
		return;
	work->call = NULL;
	if (call->lane->link->severed)
		return;
	memcpy(work->verb.reply, reply, len);
	work->posted->reply_len = len;
	work->post->calls_left--;
	work_end(work);
	keep_going(call->lane);
}

static enum fault_site site_after(const struct lane *lane, const struct work *work)
{
	const struct yonder_node *node = work->verb.buf;

	if (work->verb.op != YONDER_VERB_WRITE || work->verb.len != 1 << config.node_shift ||
	    work->orphan || work->verb.rkey == lane->link->face.redo_rkey)
		return AT_VERB;
	return node->flags == YONDER_NODE_FROZEN || le64_to_cpu(node->self) & YONDER_PTR_CONTESTED ?
	       AT_RARE_REWRITE : AT_VERB;
}

static enum fault_site step_memory(struct lane *lane, struct work *work)
{
	const struct yonder_verb *verb = &work->verb;
	u8 *bytes = reach(verb->rkey, verb->raddr, verb->len);
	const char *name = memories[verb->rkey - 1].name;
	enum fault_site site;
	bool ended;

	if (!bytes) {
		if (!work->orphan)
			link_excuse_stale_key(lane->link, verb->raddr);
		link_sever(lane->link);
		return AT_VERB;
	}
	if (verb->op == YONDER_VERB_WRITE) {
		ended = step_write(lane, work, name, bytes);
	} else {
		flush(lane);
		ended = verb->op == YONDER_VERB_READ ? step_read(lane, work, name, bytes) :
						       step_atomic(lane, work, name, bytes);
	}
	if (!ended)
		return work->sent ? AT_PACKET : AT_VERB;
	site = site_after(lane, work);
	work_end(work);
	return site;
}

static void step(struct event *event)
{
	struct lane *lane = container_of(event, struct lane, step);
	enum fault_site site = AT_VERB;
	struct work *work;

	if (list_empty(&lane->works) || stalled(lane, event))
		return;
	work = pick_work(lane);
	if (work->verb.op == YONDER_VERB_CALL)
		step_call(lane, work);
	else
		site = step_memory(lane, work);
	keep_going(lane);
	fault_point(site, lane->link->host, lane->link);
}

static void post_succeed(struct lane *lane, struct post *post)
{
	lane->written = max(lane->written, post->last_write);
	lane->flushed = max(lane->flushed, post->last_flush);
	list_del(&post->node);
	chain_end(post->chain, 0);
	free(post);
}

static void complete(struct event *event)
{
	struct lane *lane = container_of(event, struct lane, complete);

	if (!finished_post(lane) || stalled(lane, event))
		return;
	post_succeed(lane, finished_post(lane));
	keep_going(lane);
}

static void check_verb(const struct yonder_chain *chain, const struct yonder_verb *verb)
{
	const struct memory *memory;
	size_t offset = verb->buf - chain->arena->base;

	if (offset > chain->arena->size || verb->len > chain->arena->size - offset)
		fail("a verb's buffer is not in its arena");
	if (verb->op == YONDER_VERB_CALL) {
		if (!chain->link->can_call || max(verb->len, verb->reply_len) > YONDER_CALL_MAX)
			fail("a call is too long, or its server takes none");
		return;
	}
	if (verb->op > YONDER_VERB_ADD || verb->rkey - 1 >= nr_memories)
		fail("a verb has opcode %u and key %u", verb->op, verb->rkey);
	memory = &memories[verb->rkey - 1];
	if (memory->server != link_of(chain->link)->server)
		fail("a verb for %s went to the wrong server", memory->name);
	if (verb->op >= YONDER_VERB_CAS && chain->link->served_locks)
		fail("an atomic went to a server that serves its locks");
	if (verb->op >= YONDER_VERB_CAS && (verb->len != 8 || verb->raddr % 8 || offset % 8))
		fail("an atomic is not on 8 aligned bytes");
}

void lane_post(struct lane *lane, struct yonder_chain *chain)
{
	struct yonder_verb *verb;
	struct post *post;
	u32 count = 0;

	for (verb = chain->first; verb; verb = verb->next)
		count++;
	post = must_alloc(1, sizeof(*post) + count * sizeof(struct work));
	post->chain = chain;
	for (verb = chain->first; verb; verb = verb->next) {
		struct work *work = &post->works[post->works_left++];

		check_verb(chain, verb);
		work->post = post;
		work->verb = *verb;
		work->posted = verb;
		if (verb->op == YONDER_VERB_WRITE)
			post->last_write = ++lane->verbs;
		else
			post->last_flush = ++lane->verbs;
		list_add_tail(&work->node, &lane->works);
	}
	tally.verbs += count;
	trace_lane(lane, "posts %u", count);
	list_add_tail(&post->node, &lane->posts);
	keep_going(lane);
}

static void make_orphan(struct work *work, bool last)
{
	u32 len = work->verb.len;

	work->verb.buf = memcpy(must_alloc(len, 1), work->verb.buf, len);
	work->orphan = true;
	if (last && work->verb.op == YONDER_VERB_WRITE)
		work->verb.len = min_t(u32, len, work->sent + config.packet * between(1, 3));
	tally.cut_writes += work->verb.len < len;
}

/* The client gives up. Packets that it has sent may yet arrive, until the server severs. */
void lane_fail(struct lane *lane)
{
	u32 in_network = lane->link->severed || one_in(3) ? 0 : spread(1, 32);
	struct work *work, *next_work;
	struct post *post, *next_post;

	while (finished_post(lane) && one_in(2))
		post_succeed(lane, finished_post(lane));
	list_for_each_entry_safe(work, next_work, &lane->works, node) {
		if (in_network) {
			make_orphan(work, !--in_network);
		} else {
			tally.cut_writes += !!work->sent;
			work_end(work);
		}
	}
	list_for_each_entry_safe(work, next_work, &lane->calls, node) {
		if (work->call)
			work->call->work = NULL;
		work_end(work);
	}
	list_for_each_entry_safe(post, next_post, &lane->posts, node) {
		list_del(&post->node);
		chain_end(post->chain, -ECOMM);
		post->chain = NULL;
		if (!post->works_left)
			free(post);
	}
	event_cancel(&lane->complete);
}

/* The server destroys the queue pair. What it has acknowledged is in memory afterwards. */
void lane_sever(struct lane *lane)
{
	struct work *work, *next;

	flush(lane);
	event_cancel(&lane->step);
	list_for_each_entry_safe(work, next, &lane->works, node)
		if (work->orphan)
			work_end(work);
}

void lane_init(struct lane *lane, struct link *link, u32 nr)
{
	*lane = (struct lane){
		.link = link,
		.nr = nr,
		.slowness = one_in(5) ? between(2, 12) : 1,
		.step.run = step,
		.land.run = land,
		.complete.run = complete,
	};
	INIT_LIST_HEAD(&lane->posts);
	INIT_LIST_HEAD(&lane->works);
	INIT_LIST_HEAD(&lane->calls);
	INIT_LIST_HEAD(&lane->hidden);
}
