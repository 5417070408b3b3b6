// SPDX-License-Identifier: GPL-2.0-only
/* Watching each step: for what must never happen, and for the moments at which faults strike. */
#include <yonder/wire/notice.h>

#include "format/leaf.h"
#include "index/log/private.h"
#include "world.h"

static struct yonder_format format;
static bool any_ended;

void watch_index(const struct yonder_tree *tree)
{
	format = tree->fmt;
}

bool any_connection_ended(void)
{
	return any_ended;
}

static void preempts(void)
{
	if (this_host())
		fault_point(AT_CPU, this_host(), SERVERS_MAX);
}

static void stores(void)
{
	fault_point(AT_STORE, NULL, here->name[1] - '0');
}

static void posts(void)
{
	struct world_host *host = world_host_of(this_host());

	if (!running->before_sleep)
		return;
	for (u32 i = 0; i < current->nr_held; i++)
		if (current->held[i].map == &host->index->object->gate.dep_map)
			return;
	fail("a batch sends a verb outside the gate");
}

/* Whoever reads a leaf that verifies may go right of it, so no old bucket may be left by then. */
static void check_rewrite(const struct qp *qp, const struct wr *wr)
{
	const struct yonder_node *leaf = (const void *)net_mr_reach(qp->server, wr);
	struct yonder_leaf_layout layout;

	if (!wr->follows_redo || wr->len != format.node_size || !list_empty(&qp->hidden) ||
	    !memcmp(leaf, wr->buf, wr->len) || leaf->level ||
	    leaf->sum != ((struct yonder_node *)wr->buf)->sum || !yonder_node_valid(&format, leaf))
		return;
	yonder_leaf_layout_of(&layout, &format, leaf);
	if (yonder_leaf_valid(&format, &layout, leaf))
		fail("a leaf verifies while packets of its rewrite are yet to come");
}

static enum fault_site site_after(const struct wr *wr)
{
	const struct yonder_node *node = wr->buf;

	/* A far value can have the size of a node, and lie anywhere in its batch. */
	if (wr->op != WR_WRITE || wr->len != format.node_size || wr->orphan ||
	    !IS_ALIGNED((unsigned long)wr->buf, __alignof__(*node)) ||
	    net_mr_of(wr->rkey)->kind != MR_SEGMENT)
		return AT_VERB;
	return node->flags == YONDER_NODE_FROZEN || le64_to_cpu(node->self) & YONDER_PTR_CONTESTED ?
		       AT_RARE_REWRITE : AT_VERB;
}

static bool is_rare_request(u8 op)
{
	return (op >= YONDER_REQ_RESERVE && op <= YONDER_REQ_DROP && op != YONDER_REQ_MEMBERS) ||
	       (op >= YONDER_REQ_SEGMENT_BEGIN && op <= YONDER_REQ_SEGMENT_RETIRE) ||
	       op == YONDER_REQ_SEGMENT_CREATE || op == YONDER_REQ_SEGMENT_SETTLE ||
	       op == YONDER_REQ_REPAIR || op >= YONDER_REQ_PURGE;
}

static void sends(struct qp *qp, const void *message, u32 len)
{
	const struct yonder_wire_header *header = message;
	bool request = header->type == YONDER_WIRE_REQUEST || header->type == YONDER_WIRE_REPLY;

	if (header->type == YONDER_WIRE_BEAT || header->type == YONDER_WIRE_ECHO)
		return;
	if (header->type == YONDER_WIRE_NOTICE) {
		tally_add(relays, header->op == YONDER_NOTICE_RELAY);
		tally_add(segments_freed, header->op == YONDER_NOTICE_FORGET);
		tally_add(segments_recalled, header->op == YONDER_NOTICE_RECALL);
		tally_add(opens_moved, header->op == YONDER_NOTICE_REOPEN);
		tally_add(drops_of_open_objects, header->op == YONDER_NOTICE_DROPPED);
		tally_add(evacuations, header->op == YONDER_NOTICE_EVACUATE);
	}
	if (header->type == YONDER_WIRE_REPLY && !header->status) {
		tally_add(moves, header->op == YONDER_REQ_MOVE_COMMIT);
		tally_add(homes_moved, header->op == YONDER_REQ_HOME_SETTLE);
		tally_add(logs_opened, header->op == YONDER_REQ_LOG_OPEN);
		tally_add(logs_trimmed, header->op == YONDER_REQ_LOG_TRIM);
		tally_add(logs_claimed, header->op == YONDER_REQ_LOG_CLAIM);
		tally_add(replays_given_up, header->op == YONDER_REQ_LOG_UNCLAIM);
		tally_add(moves_cancelled, header->op == YONDER_REQ_MOVE_CANCEL);
	}
	if (header->type == YONDER_WIRE_NOTICE && header->op == YONDER_NOTICE_LEASE)
		fault_point(AT_RECALL, qp->host, qp->server);
	else if (request && header->op >= YONDER_REQ_LOG_OPEN &&
		 header->op <= YONDER_REQ_LOG_UNCLAIM)
		fault_point(AT_LOG, qp->host, qp->server);
	else
		fault_point(request && is_rare_request(header->op) ? AT_RARE_REQUEST : AT_REQUEST,
			    qp->host, qp->server);
}

static bool is_replaying(const struct qp *qp)
{
	const struct world_host *host = world_host_of(qp->host);

	return !host->net.machine.dead && !host->unloading && host->index &&
	       host->index->log->state == YONDER_LOG_REPLAYING;
}

static void steps(struct qp *qp, const struct wr *wr, bool ended)
{
	if (wr->op >= WR_CAS && wr->op != WR_SEND && config.options[qp->server].served_locks)
		fail("an atomic went to a server that serves its locks");
	if (!qp->is_lane) {
		sends(qp, wr->buf, wr->len);
	} else if (!ended && wr->sent) {
		if (!wr->orphan)
			check_rewrite(qp, wr);
		fault_point(AT_PACKET, qp->host, qp->server);
	} else if (is_replaying(qp)) {
		tally(verbs_of_replays);
		fault_point(AT_LOG, qp->host, qp->server);
	} else {
		fault_point(ended ? site_after(wr) : AT_VERB, qp->host, qp->server);
	}
}

/* A host can miss a recall only by losing a connection. */
static void refuses(struct qp *qp, const struct wr *wr)
{
	if (!world_host_of(qp->host)->breaks)
		fail("h%u used %#llx, which is revoked or out of bounds", qp->host->nr, wr->addr);
}

static void breaks(struct qp *qp)
{
	struct world_host *host = world_host_of(qp->host);

	if (!disturbed())
		fail("a connection of h%u has ended with no fault to blame", qp->host->nr);
	any_ended = true;
	host->breaks++;
	if (!qp->local)
		host->broke_at = now;
}

void watch_start(void)
{
	memset(&format, 0, sizeof(format));
	any_ended = false;
	observer = (struct observer){
		.preempts = preempts,
		.stores = stores,
		.posts = posts,
		.steps = steps,
		.refuses = refuses,
		.sends = sends,
		.breaks = breaks,
		.fenced = clients_settle,
	};
}
