// SPDX-License-Identifier: GPL-2.0-only
/*
 * Each step moves one packet of a WRITE, one piece of a READ, one atomic or one SEND, and
 * all else can run in between. Local buffers are touched only then, as by DMA.
 */
#include "net.h"

/* Seven retries, 67 ms apart. */
#define GIVE_UP_NS	(537 * NSEC_PER_MSEC)
/* Only the copy of a segment is longer than this. It goes in a few steps, to save time. */
#define LONG_WRITE	SZ_16K

struct landing {
	struct list_head node;
	u32 rkey;
	u8 *to;
	u32 len;
	u8 bytes[];
};

LIST_HEAD(qps);
static u32 nr_qps;

#define trace_qp(qp, format, ...) \
	trace("h%u>s%u#%u " format, (qp)->host->nr, (qp)->server, (qp)->nr, ##__VA_ARGS__)

static u64 soon(const struct qp *qp)
{
	return now + any_delay() + (qp->slowness ? qp->slowness * short_delay() : 0);
}

static void land_one(struct qp *qp, struct landing *landing)
{
	trace_qp(qp, "lands %u bytes", landing->len);
	memcpy(landing->to, landing->bytes, landing->len);
	list_del(&landing->node);
	free(landing);
}

static void flush(struct qp *qp)
{
	struct landing *landing, *next;

	list_for_each_entry_safe(landing, next, &qp->hidden, node)
		land_one(qp, landing);
	event_cancel(&qp->land);
}

void qps_flush_key(u32 rkey)
{
	struct landing *landing;
	struct qp *qp;

	for_each_qp(qp) {
		list_for_each_entry(landing, &qp->hidden, node) {
			if (landing->rkey == rkey) {
				flush(qp);
				break;
			}
		}
	}
}

static void land_later(struct qp *qp)
{
	if (!list_empty(&qp->hidden))
		event_arm(&qp->land, now + spread(liberties.step / 8, 256 * liberties.step));
}

static void land(struct event *event)
{
	struct qp *qp = container_of(event, struct qp, land);

	land_one(qp, list_first_entry(&qp->hidden, struct landing, node));
	land_later(qp);
}

static void hide(struct qp *qp, const struct wr *wr, u8 *bytes, u32 from, u32 to)
{
	struct landing *landing = must_alloc(1, sizeof(*landing) + to - from);

	*landing = (struct landing){ {}, wr->rkey, bytes + from, to - from };
	memcpy(landing->bytes, wr->buf + from, to - from);
	list_add_tail(&landing->node, &qp->hidden);
	land_later(qp);
}

static u32 packet_size(const struct wr *wr)
{
	return wr->len > LONG_WRITE ? wr->len / 4 : liberties.packet;
}

/* A packet that has arrived lands whole in the end, but not in an instant, nor in order. */
static bool step_write(struct qp *qp, struct wr *wr, u8 *bytes)
{
	u32 from = wr->sent, to = min(wr->len, from + packet_size(wr));
	bool hidden = !list_empty(&qp->hidden) || one_in(liberties.hide_odds);

	trace_qp(qp, "WRITE %#llx %u: bytes %u to %u%s", wr->addr, wr->len, from, to,
		 hidden ? ", hidden" : "");
	tally_add(hidden_writes, hidden);
	if (!hidden) {
		memcpy(bytes + from, wr->buf + from, to - from);
	} else if (one_in(liberties.tear_odds)) {
		u32 cut = between(from, to);
		bool backwards = one_in(2);

		hide(qp, wr, bytes, backwards ? cut : from, backwards ? to : cut);
		hide(qp, wr, bytes, backwards ? from : cut, backwards ? cut : to);
	} else {
		hide(qp, wr, bytes, from, to);
	}
	wr->sent = to;
	return to == wr->len;
}

static void tear(struct wr *wr)
{
	u32 pieces = one_in(liberties.tear_odds) ? between(2, READ_PIECES_MAX) : 1;

	tally_add(torn_reads, pieces > 1);
	for (u32 i = 1; i < pieces; i++)
		wr->cuts[i] = between(wr->cuts[i - 1], wr->len);
	wr->cuts[pieces] = wr->len;
	wr->pieces_left = (1 << pieces) - 1;
}

static bool step_read(struct qp *qp, struct wr *wr, const u8 *bytes)
{
	u32 piece, from, to;

	if (!wr->pieces_left)
		tear(wr);
	for (piece = below(READ_PIECES_MAX); !(wr->pieces_left & 1 << piece);)
		piece = (piece + 1) % READ_PIECES_MAX;
	from = wr->cuts[piece];
	to = wr->cuts[piece + 1];
	trace_qp(qp, "READ %#llx %u: bytes %u to %u", wr->addr, wr->len, from, to);
	memcpy(wr->buf + from, bytes + from, to - from);
	wr->pieces_left &= ~(1 << piece);
	return !wr->pieces_left;
}

static bool step_atomic(struct qp *qp, struct wr *wr, u64 *word)
{
	u64 found = *word;

	if (wr->op == WR_ADD)
		*word += wr->swap;
	else if (found == wr->compare)
		*word = wr->swap;
	trace_qp(qp, "%s %#llx %llx -> %llx: found %llx", wr->op == WR_ADD ? "ADD" : "CAS",
		 wr->addr, wr->compare, wr->swap, found);
	memcpy(wr->buf, &found, sizeof(found));
	return true;
}

static struct packet *packet_create(struct qp *qp, enum packet_type type, const void *bytes,
				    u32 len)
{
	struct packet *packet = must_alloc(1, sizeof(*packet) + len);

	*packet = (struct packet){ .qp = qp, .type = type, .len = len };
	if (len)
		memcpy(packet->bytes, bytes, len);
	return packet;
}

void packet_free(struct packet *packet)
{
	free(packet);
}

static void wr_free(struct wr *wr)
{
	list_del(&wr->node);
	if (wr->owns_buf)
		free(wr->buf);
	free(wr);
}

static struct wr *unended_after(struct qp *qp, struct list_head *node)
{
	for (node = node->next; node != &qp->wrs; node = node->next)
		if (!list_entry(node, struct wr, node)->ended)
			return list_entry(node, struct wr, node);
	return NULL;
}

/* Anything but a READ may pass READs and atomics. */
static struct wr *pick_wr(struct qp *qp)
{
	struct wr *first = unended_after(qp, &qp->wrs), *wr = first;

	if (!first || !one_in(liberties.pass_odds))
		return first;
	while (wr->op != WR_WRITE && wr->op != WR_SEND && (wr = unended_after(qp, &wr->node))) {
		if (wr->op != WR_READ && !one_in(3)) {
			tally(passed_verbs);
			return wr;
		}
	}
	return first;
}

/* The next that has a completion, if it has ended and so have all before it. */
static struct wr *next_completion(struct qp *qp)
{
	struct wr *wr;

	list_for_each_entry(wr, &qp->wrs, node) {
		if (!wr->ended || !qp->local || qp->broken)
			break;
		if (wr->signaled)
			return wr;
	}
	return NULL;
}

void qp_kick(struct qp *qp)
{
	if (!event_pending(&qp->step) && unended_after(qp, &qp->wrs))
		event_set(&qp->step, soon(qp));
	if (!event_pending(&qp->complete) && next_completion(qp))
		event_set(&qp->complete, soon(qp));
	if (!event_pending(&qp->deliver) && !list_empty(&qp->to_host))
		event_set(&qp->deliver, soon(qp));
}

static void report_error(struct qp *qp, enum wr_status status)
{
	if (!qp->local || qp->broken || list_empty(&qp->wrs))
		return;
	trace_qp(qp, "reports an error");
	qp->broken = true;
	observe(breaks, qp);
	verbs_complete(qp->local, list_first_entry(&qp->wrs, struct wr, node), status);
}

static void give_up(struct event *event)
{
	tally(retries_exceeded);
	report_error(container_of(event, struct qp, give_up), WR_UNANSWERED);
}

static u64 open_at(const struct qp *qp, enum direction direction)
{
	return qp->host->blocked_until[qp->server][direction];
}

/* Whether @event, which moves a verb or its acknowledgment, has been put off to @until. */
static bool must_wait(struct qp *qp, struct event *event, u64 until)
{
	if (until <= now)
		return false;
	event_set(event, until);
	if (liberties.nic_gives_up && until > now + GIVE_UP_NS)
		event_arm(&qp->give_up, now + GIVE_UP_NS);
	return true;
}

static void refuse(struct qp *qp, struct wr *wr)
{
	trace_qp(qp, "is refused %#llx %u", wr->addr, wr->len);
	if (!wr->orphan)
		observe(refuses, qp, wr);
	report_error(qp, WR_REFUSED);
	transport_receive(packet_create(qp, PACKET_DISCONNECT, NULL, 0));
	qp_sever(qp, true);
}

static void step(struct event *event)
{
	struct qp *qp = container_of(event, struct qp, step);
	struct wr *wr = pick_wr(qp), seen;
	u8 *bytes;

	if (!wr || must_wait(qp, event, qp->severed ? NEVER :
					max(qp->stalled_until, open_at(qp, TO_SERVER))))
		return;
	if (observer.holds && observer.holds(qp, wr))
		return;
	if (wr->op != WR_WRITE)
		flush(qp);
	if (wr->op == WR_SEND) {
		transport_receive(packet_create(qp, PACKET_SEND, wr->buf, wr->len));
		wr->ended = true;
	} else {
		bytes = net_mr_reach(qp->server, wr);
		if (!bytes) {
			refuse(qp, wr);
			return;
		}
		wr->ended = wr->op == WR_WRITE ? step_write(qp, wr, bytes) :
			    wr->op == WR_READ ? step_read(qp, wr, bytes) :
						step_atomic(qp, wr, (u64 *)bytes);
	}
	qp_kick(qp);
	/* The observer may kill either end, and so free the work request. */
	seen = *wr;
	observe(steps, qp, &seen, seen.ended);
}

static void complete_next(struct event *event)
{
	struct qp *qp = container_of(event, struct qp, complete);
	struct wr *last = next_completion(qp), *wr, *next;

	if (!last || must_wait(qp, event, open_at(qp, TO_HOST)))
		return;
	verbs_complete(qp->local, last, WR_DONE);
	list_for_each_entry_safe(wr, next, &qp->wrs, node) {
		bool is_last = wr == last;

		wr_free(wr);
		if (is_last)
			break;
	}
	qp_kick(qp);
}

static void deliver(struct event *event)
{
	struct qp *qp = container_of(event, struct qp, deliver);
	struct packet *packet = list_first_entry_or_null(&qp->to_host, struct packet, node);

	if (!packet)
		return;
	if (open_at(qp, TO_HOST) > now) {
		event_set(event, open_at(qp, TO_HOST));
		return;
	}
	list_del(&packet->node);
	if (qp->local && (!qp->broken || packet->type != PACKET_SEND))
		verbs_receive(qp->local, packet);
	packet_free(packet);
	qp_kick(qp);
}

/* A request to connect waits for the path. One to disconnect is not repeated for long. */
static void signal_server(struct event *event)
{
	struct qp *qp = container_of(event, struct qp, signal);
	struct packet *packet = qp->to_server;

	if (open_at(qp, TO_SERVER) <= now) {
		qp->to_server = NULL;
		transport_receive(packet);
	} else if (packet->type == PACKET_CONNECT || one_in(2)) {
		event_set(event, open_at(qp, TO_SERVER));
	}
}

struct qp *qp_connect(struct ib_qp *local, u32 server, const void *request, u32 len)
{
	struct qp *qp = must_alloc(1, sizeof(*qp));

	*qp = (struct qp){
		.host = this_host(),
		.server = server,
		.nr = ++nr_qps,
		.is_lane = ((const struct yonder_wire_connect *)request)->connection,
		.local = local,
		.slowness = one_in(5) ? between(1, 11) : 0,
		.to_server = packet_create(qp, PACKET_CONNECT, request, len),
		.step.run = step,
		.land.run = land,
		.complete.run = complete_next,
		.deliver.run = deliver,
		.signal.run = signal_server,
		.give_up.run = give_up,
	};
	INIT_LIST_HEAD(&qp->wrs);
	INIT_LIST_HEAD(&qp->hidden);
	INIT_LIST_HEAD(&qp->to_host);
	list_add_tail(&qp->node, &qps);
	event_set(&qp->signal, soon(qp));
	return qp;
}

static void take_bytes(struct wr *wr)
{
	if (!wr->owns_buf)
		wr->buf = memcpy(must_alloc(wr->len, 1), wr->buf, wr->len);
	wr->owns_buf = true;
}

void qp_post(struct qp *qp, const struct wr *posted, bool copy)
{
	struct wr *wr = must_alloc(1, sizeof(*wr));

	*wr = *posted;
	if (copy)
		take_bytes(wr);
	wr->follows_redo = wr->len == qp->last_redo_len;
	qp->last_redo_len = 0;
	if (wr->op == WR_WRITE && net_mr_of(wr->rkey)->kind == MR_REDO)
		qp->last_redo_len = wr->len;
	tally_add(verbs, qp->is_lane);
	list_add_tail(&wr->node, &qp->wrs);
	event_arm(&qp->step, soon(qp));
}

static void make_orphan(struct wr *wr, bool last)
{
	u32 len = wr->len;

	take_bytes(wr);
	wr->orphan = true;
	if (last && wr->op == WR_WRITE)
		wr->len = min_t(u32, len, wr->sent + packet_size(wr) * between(1, 3));
	tally_add(cut_writes, wr->len < len);
}

void qp_abandon(struct qp *qp, bool say_so)
{
	u32 in_network = qp->severed || one_in(3) ? 0 : spread(1, 32);
	struct wr *wr, *next;

	trace_qp(qp, "is abandoned");
	qp->local = NULL;
	list_for_each_entry_safe(wr, next, &qp->wrs, node) {
		if (in_network && !wr->ended) {
			make_orphan(wr, !--in_network);
		} else {
			tally_add(cut_writes, wr->sent && !wr->ended);
			wr_free(wr);
		}
	}
	if (qp->to_server) {
		event_cancel(&qp->signal);
		packet_free(qp->to_server);
		qp->to_server = NULL;
	} else if (say_so && !qp->severed) {
		qp->to_server = packet_create(qp, PACKET_DISCONNECT, NULL, 0);
		event_set(&qp->signal, now + spread(liberties.step, 16 * liberties.slow_step));
	}
	qp->awaits_fence = qp->accepted && qp->is_lane && !qp->fenced;
	qp->host->unfenced += qp->awaits_fence;
	observe(breaks, qp);
}

void qp_send(struct qp *qp, enum packet_type type, const void *bytes, u32 len)
{
	if (!qp->local)
		return;
	list_add_tail(&packet_create(qp, type, bytes, len)->node, &qp->to_host);
	event_arm(&qp->deliver, soon(qp));
}

static void packets_free(struct list_head *packets)
{
	struct packet *packet, *next;

	list_for_each_entry_safe(packet, next, packets, node)
		packet_free(packet);
}

void qp_sever(struct qp *qp, bool say_so)
{
	LIST_HEAD(lost);

	if (qp->severed)
		return;
	trace_qp(qp, "is severed");
	qp->severed = true;
	flush(qp);
	while (!list_empty(&qp->to_host) && !one_in(3))
		list_move_tail(qp->to_host.prev, &lost);
	if (say_so) {
		qp_send(qp, PACKET_DISCONNECT, NULL, 0);
		if (list_is_singular(&qp->to_host))
			event_set(&qp->deliver,
				  now + spread(liberties.step, 16 * liberties.slow_step));
	}
	packets_free(&lost);
	observe(breaks, qp);
}

void qp_fenced(struct qp *qp)
{
	if (qp->awaits_fence && !--qp->host->unfenced)
		observe(fenced, qp->host);
	qp->awaits_fence = false;
	qp->fenced = true;
}

void path_block(struct host *host, u32 server, enum direction direction, u64 until)
{
	u64 *blocked_until = &host->blocked_until[server][direction];

	*blocked_until = max(*blocked_until, until);
}

void host_kill(struct host *host, bool say_so)
{
	struct qp *qp;

	machine_kill(&host->machine);
	for_each_qp(qp)
		if (qp->host == host && qp->local)
			qp_abandon(qp, say_so);
}

static void qp_free(struct qp *qp)
{
	struct event *events[] = {
		&qp->step, &qp->land, &qp->complete, &qp->deliver, &qp->signal, &qp->give_up,
	};
	struct wr *wr, *next;

	flush(qp);
	for (u32 i = 0; i < ARRAY_SIZE(events); i++)
		event_cancel(events[i]);
	list_for_each_entry_safe(wr, next, &qp->wrs, node)
		wr_free(wr);
	packets_free(&qp->to_host);
	packet_free(qp->to_server);
	free(qp);
}

void net_destroy(void)
{
	struct qp *qp, *next;

	list_for_each_entry_safe(qp, next, &qps, node)
		qp_free(qp);
	INIT_LIST_HEAD(&qps);
	nr_qps = 0;
	net_mrs_destroy();
}
