// SPDX-License-Identifier: GPL-2.0-only

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "admin/drain.h"
#include "admin/move_plan.h"
#include "alloc/cache.h"
#include "base/compat.h"
#include "base/deadline.h"
#include "cluster/sync.h"

/* A server can ask before this host has finished connecting to it. */
#define CONNECT_MS	5000

/* By slot, references to the servers that have asked to be drained. */
static struct yonder_server *asking[YONDER_SERVERS_MAX];
static bool stopping;
static DEFINE_SPINLOCK(asking_lock);	/* for adding to @asking, and setting @stopping */

/* The server cannot tell two drains of one host apart. */
static unsigned long busy;

static void restart_clock(struct yonder_drain_ctx *drain)
{
	drain->backoff = (struct yonder_backoff)YONDER_BACKOFF(yonder_io_deadline());
}

static int send_step(struct yonder_drain_ctx *drain, enum yonder_wire_drain_step step, u64 lost)
{
	struct yonder_wire_drain request = { .lost = cpu_to_le64(lost), .step = cpu_to_le32(step) };
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_DRAIN, &request, yonder_io_deadline());

	if (step == YONDER_WIRE_DRAIN_END)
		strscpy(request.why, drain->mover.why, sizeof(request.why));
	rpc.flags = YONDER_RPC_NO_ABANDON;
	return yonder_ask(&drain->mover.from, &rpc, drain->mover.why);
}

/* Zero once it lends the new size; else, with -EBUSY, *@excess has to go first. */
static int try_lend(struct yonder_drain_ctx *drain, u64 *excess)
{
	struct yonder_wire_id size = { .id = cpu_to_le64(drain->size) };
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_LEND, &size, yonder_io_deadline());
	struct yonder_mover *mover = &drain->mover;
	struct yonder_wire_status status;
	int err = yonder_ask(&mover->from, &rpc, mover->why);
	u64 used;

	if (!err)
		yonder_alloc_note_free();
	if (err != -EBUSY)
		return err;
	err = yonder_peer_status(&mover->from, &status, yonder_io_deadline());
	if (err)
		return err == -EINTR ? err : yonder_peer_down(&mover->from, mover->why);
	drain->held = le64_to_cpu(status.held);
	used = le64_to_cpu(status.size) - le64_to_cpu(status.free);
	*excess = used - min(used, round_down(drain->size, (u64)YONDER_WIRE_SEGMENT_ALIGN));
	/* A server that was restarted with less than it holds does not say by how much. */
	*excess = max_t(u64, *excess, 1);
	return -EBUSY;
}

static int become_mover(struct yonder_drain_ctx *drain)
{
	int err;

	if (drain->is_mover)
		return 0;
	if (test_and_set_bit_lock(0, &busy))
		return yonder_why(drain->mover.why, -EBUSY,
				  "this host is draining or rebalancing already; wait for that to end");
	drain->is_mover = true;
	drain->mover.stop = &stopping;
	drain->mover.arena = yonder_arena_create(YONDER_MOVER_ARENA);
	if (!drain->mover.arena)
		return -ENOMEM;
	err = send_step(drain, drain->balancing ? YONDER_WIRE_DRAIN_BALANCE :
						  YONDER_WIRE_DRAIN_BEGIN, 0);
	restart_clock(drain);
	return err;
}

/* Zero if nothing is left to do, one with a plan, -EAGAIN if the server is not done yet. */
static int replan(struct yonder_drain_ctx *drain)
{
	struct yonder_mover *mover = &drain->mover;
	u64 excess = drain->balancing ? YONDER_PLAN_SURPLUS : YONDER_PLAN_ALL, lost;
	struct yonder_move_plan *plan;
	int err;

	if (drain->size) {
		err = try_lend(drain, &excess);
		if (err != -EBUSY)
			return err;
	}
	err = become_mover(drain);
	if (!err)
		err = yonder_move_finish_committed(mover);
	if (err)
		return err;
	yonder_members_sync(NULL);
	plan = yonder_move_plan_create(&mover->from, excess, mover->why);
	if (IS_ERR(plan))
		return PTR_ERR(plan);
	if (!list_empty(&plan->moves)) {
		drain->plan = plan;
		return 1;
	}

	lost = plan->lost;
	yonder_move_plan_free(plan);
	if (drain->balancing)
		return 0;
	if (drain->size && lost > drain->size)
		return yonder_why(mover->why, -ENOSPC,
				  "lost objects fill server %s; drop them first",
				  mover->from.server->name);
	if (drain->size && drain->held)
		return yonder_why(mover->why, -EAGAIN,
				  "server %s holds memory back for a silent host that mapped it; if that host is off, run 'yonder server release'",
				  mover->from.server->name);
	if (drain->size)
		return yonder_why(mover->why, -EAGAIN, "server %s holds more that cannot be moved",
				  mover->from.server->name);
	err = send_step(drain, YONDER_WIRE_DRAIN_FINISH, lost);
	return err == -EBUSY ? -EAGAIN : err;
}

static int move_next(struct yonder_drain_ctx *drain)
{
	struct yonder_planned_move *move = list_first_entry(&drain->plan->moves, typeof(*move),
							    node);
	const struct yonder_object_info *info = &move->object->desc.info;
	struct yonder_mover *mover = &drain->mover;
	unsigned int noio = memalloc_noio_save();
	int err;

	if (move->kind == YONDER_MOVE_SEGMENT)
		err = yonder_move_segment(mover, move->object->home, &move->segment, move->to);
	else
		err = yonder_move_home(mover, info->id, move->to, move->kind == YONDER_MOVE_WHOLE);
	memalloc_noio_restore(noio);
	/* Others may have taken the room since, or brought a rival. The next plan will tell. */
	if (err)
		return err == -ENOSPC ? -EAGAIN : err;

	drain->moved += move->bytes;
	drain->plan->bytes -= move->bytes;
	drain->last.bytes = move->bytes;
	strscpy(drain->last.name, info->name, sizeof(drain->last.name));
	strscpy(drain->last.from, mover->from.server->name, sizeof(drain->last.from));
	strscpy(drain->last.to, move->to->server->name, sizeof(drain->last.to));
	restart_clock(drain);
	list_del(&move->node);
	kfree(move);
	return 1;
}

int yonder_drain_step(struct yonder_drain_ctx *drain, char *why)
{
	enum yonder_error_class class;
	bool stale;
	int ret;

	drain->mover.why[0] = '\0';
	memset(&drain->last, 0, sizeof(drain->last));
	ret = drain->plan ? move_next(drain) : replan(drain);

	/* Other hosts create, drop and grow objects meanwhile, and no message says so. */
	class = yonder_error_class(min(ret, 0));
	stale = class == YONDER_ERROR_BUSY || class == YONDER_ERROR_STALE;
	if (drain->plan && (stale || list_empty(&drain->plan->moves))) {
		yonder_move_plan_free(drain->plan);
		drain->plan = NULL;
	}
	drain->left = drain->plan ? drain->plan->bytes : 0;
	if (stale)
		ret = yonder_backoff(&drain->backoff) ?: 1;
	if (ret >= 0)
		drain->mover.why[0] = '\0';
	strscpy(why, drain->mover.why, YONDER_WHY_SIZE);
	return ret;
}

struct yonder_drain_ctx *yonder_drain_begin(struct yonder_server *server, u64 size, char *why)
{
	struct yonder_drain_ctx *drain = kzalloc(sizeof(*drain), GFP_KERNEL_ACCOUNT);
	struct yonder_peer *from = &drain->mover.from;
	int err;

	if (!drain)
		return ERR_PTR(-ENOMEM);
	drain->size = size;
	restart_clock(drain);
	yonder_peer_get(from, server);
	if (from->conn)
		return drain;
	err = yonder_peer_down(from, why);
	yonder_drain_end(drain);
	return ERR_PTR(err);
}

void yonder_drain_end(struct yonder_drain_ctx *drain)
{
	if (!drain)
		return;
	if (drain->is_mover) {
		/* Before it may stop: the loss of a server that is no home is no loss. */
		yonder_members_sync(NULL);
		send_step(drain, YONDER_WIRE_DRAIN_END, 0);
		clear_bit_unlock(0, &busy);
	}
	yonder_move_plan_free(drain->plan);
	yonder_arena_destroy(drain->mover.arena);
	yonder_peer_put(&drain->mover.from);
	kfree(drain);
}

static int drain_all(struct yonder_server *server, char *why)
{
	u64 deadline = yonder_deadline_ms(CONNECT_MS);
	unsigned long seen = yonder_events();
	struct yonder_drain_ctx *drain;
	int ret;

	do
		drain = yonder_drain_begin(server, 0, why);
	while (drain == ERR_PTR(-EHOSTDOWN) && !READ_ONCE(stopping) &&
	       !yonder_event_wait(&seen, deadline));
	if (IS_ERR(drain))
		return PTR_ERR(drain);
	do
		ret = READ_ONCE(stopping) ? -EINTR : yonder_drain_step(drain, why);
	while (ret > 0);
	yonder_drain_end(drain);
	return ret;
}

static void drain_those_asking(struct work_struct *work)
{
	struct yonder_server *server;
	char why[YONDER_WHY_SIZE];
	unsigned int slot;
	int err;

	for (slot = 0; slot < YONDER_SERVERS_MAX; slot++) {
		server = READ_ONCE(asking[slot]);
		if (!server)
			continue;
		why[0] = '\0';
		err = drain_all(server, why);
		if (err)
			pr_notice_ratelimited("cannot drain %s, which is stopping: %s (%pe)\n",
					      server->name, why, ERR_PTR(err));
		else
			pr_info("drained %s, which is stopping\n", server->name);
		WRITE_ONCE(asking[slot], NULL);
		yonder_server_put(server);
	}
}

static DECLARE_WORK(background_work, drain_those_asking);

/* A server can ask as often as it likes. */
int yonder_drain_in_background(struct yonder_server *server)
{
	int err = -EBUSY;

	spin_lock(&asking_lock);
	if (!stopping && !READ_ONCE(asking[server->slot])) {
		WRITE_ONCE(asking[server->slot], yonder_server_get(server));
		queue_work(system_dfl_wq, &background_work);
		err = 0;
	}
	spin_unlock(&asking_lock);
	return err;
}

void yonder_drains_stop(void)
{
	spin_lock(&asking_lock);
	WRITE_ONCE(stopping, true);
	spin_unlock(&asking_lock);
	flush_work(&background_work);
}
