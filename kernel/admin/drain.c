// SPDX-License-Identifier: GPL-2.0-only

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "admin/drain.h"
#include "admin/move.h"
#include "admin/move_plan.h"
#include "alloc/cache.h"
#include "base/deadline.h"
#include "cluster/sync.h"

#define REPLAN_MS	100
/* A server can ask before this host has finished connecting to it. */
#define CONNECT_MS	5000

/**
 * struct yonder_drain_ctx - a server on its way to being empty, or smaller
 * @mover: has the server
 * @size: what it is to lend, or zero
 * @balancing: it is to give up only its surplus, and @size is zero
 * @is_mover: it may think that this host is its mover
 * @plan: what is left to do, or NULL to look again
 * @held: bytes that it holds back for hosts that may still map them
 * @moved: bytes so far
 * @last: what the latest step has moved
 * @deadline: for the next thing to move
 */
struct yonder_drain_ctx {
	struct yonder_mover mover;
	u64 size;
	bool balancing;
	bool is_mover;
	struct yonder_move_plan *plan;
	u64 held;
	u64 moved;
	struct yonder_move last;
	u64 deadline;
};

static struct workqueue_struct *drain_wq;
static bool stopping;

/* The server cannot tell two drains of one host apart. */
static unsigned long busy;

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
		return err == -EINTR ? err : yonder_peer_blame(&mover->from, mover->why);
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
	drain->mover.copy = yonder_segment_copy_create(&stopping);
	drain->mover.piece = kmalloc(YONDER_WIRE_BODY_MAX, GFP_KERNEL);
	if (!drain->mover.copy || !drain->mover.piece)
		return -ENOMEM;
	err = send_step(drain, drain->balancing ? YONDER_WIRE_DRAIN_BALANCE :
						  YONDER_WIRE_DRAIN_BEGIN, 0);
	drain->deadline = yonder_io_deadline();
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
	err = become_mover(drain) ?: yonder_move_finish_committed(mover);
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

static void drop_plan(struct yonder_drain_ctx *drain)
{
	yonder_move_plan_free(drain->plan);
	drain->plan = NULL;
}

static int make_move(struct yonder_mover *mover, const struct yonder_planned_move *step)
{
	const struct yonder_planned_object *object = step->object;

	if (step->kind == YONDER_MOVE_SEGMENT)
		return yonder_move_segment(mover, object->home, &step->segment, step->to);
	if (step->kind == YONDER_MOVE_HOME)
		return yonder_move_home(mover, object->desc.info.id, step->to);
	return yonder_move_whole(mover, object->desc.info.id, step->to);
}

static void note_move(struct yonder_drain_ctx *drain, const struct yonder_planned_move *step)
{
	struct yonder_move *last = &drain->last;

	drain->moved += step->bytes;
	last->bytes = step->bytes;
	strscpy(last->name, step->object->desc.info.name, sizeof(last->name));
	strscpy(last->from, drain->mover.from.server->name, sizeof(last->from));
	strscpy(last->to, step->to->server->name, sizeof(last->to));
}

static int move_next(struct yonder_drain_ctx *drain)
{
	struct yonder_move_plan *plan = drain->plan;
	struct yonder_planned_move *step = list_first_entry(&plan->moves,
							    struct yonder_planned_move, node);
	unsigned int noio;
	int err;

	if (step->kind != YONDER_MOVE_SEGMENT) {
		err = yonder_members_allow_home(step->to, drain->mover.why);
		if (err)
			return err;
	}
	noio = memalloc_noio_save();
	err = make_move(&drain->mover, step);
	memalloc_noio_restore(noio);
	/* Others may have taken the room since, or brought a rival. The next plan will tell. */
	if (err)
		return err == -ENOSPC ? -EAGAIN : err;

	/* From now on, to lose that server is to lose an object. */
	if (step->kind != YONDER_MOVE_SEGMENT)
		yonder_members_sync(NULL);
	note_move(drain, step);
	plan->bytes -= step->bytes;
	drain->deadline = yonder_io_deadline();
	list_del(&step->node);
	kfree(step);
	if (list_empty(&plan->moves))
		drop_plan(drain);
	return 1;
}

/* Objects come, go and grow while the server is drained. */
static bool plan_is_stale(int err)
{
	enum yonder_error_class class = yonder_error_class(err);

	return class == YONDER_ERROR_BUSY || class == YONDER_ERROR_STALE;
}

int yonder_drain_step(struct yonder_drain_ctx *drain, char *why)
{
	int ret;

	drain->mover.why[0] = '\0';
	memset(&drain->last, 0, sizeof(drain->last));
	ret = drain->plan ? move_next(drain) : replan(drain);
	if (plan_is_stale(ret)) {
		drop_plan(drain);
		schedule_timeout_killable(msecs_to_jiffies(REPLAN_MS));
		ret = yonder_jiffies_until(drain->deadline) ? 1 : -ETIMEDOUT;
	}
	if (ret >= 0)
		drain->mover.why[0] = '\0';
	strscpy(why, drain->mover.why, YONDER_WHY_SIZE);
	return ret;
}

const struct yonder_move *yonder_drain_last_move(const struct yonder_drain_ctx *drain)
{
	return &drain->last;
}

void yonder_drain_progress(const struct yonder_drain_ctx *drain, u64 *moved, u64 *total)
{
	*moved = drain->moved;
	*total = drain->moved + (drain->plan ? drain->plan->bytes : 0);
}

struct yonder_drain_ctx *yonder_drain_begin(struct yonder_server *server, u64 size, char *why)
{
	struct yonder_drain_ctx *drain = kzalloc(sizeof(*drain), GFP_KERNEL_ACCOUNT);
	struct yonder_peer *from = &drain->mover.from;
	int err;

	if (!drain)
		return ERR_PTR(-ENOMEM);
	drain->size = size;
	drain->deadline = yonder_io_deadline();
	from->server = yonder_server_get(server);
	from->conn = yonder_server_conn(server);
	if (from->conn) {
		from->id = yonder_conn_info(from->conn)->server_id;
		return drain;
	}
	err = yonder_peer_blame(from, why);
	yonder_drain_end(drain);
	return ERR_PTR(err);
}

struct yonder_drain_ctx *yonder_drain_begin_surplus(struct yonder_server *server, char *why)
{
	struct yonder_drain_ctx *drain = yonder_drain_begin(server, 0, why);

	if (!IS_ERR(drain))
		drain->balancing = true;
	return drain;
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
	kfree(drain->mover.piece);
	yonder_segment_copy_destroy(drain->mover.copy);
	yonder_peer_put(&drain->mover.from);
	kfree(drain);
}

struct background_drain {
	struct work_struct work;
	struct yonder_server *server;
};

/* By slot: a server can ask as often as it likes. */
static DECLARE_BITMAP(in_background, YONDER_SERVERS_MAX);

static int drain_all(struct yonder_server *server, char *why)
{
	struct yonder_conn *conn = yonder_server_wait(server, yonder_deadline_ms(CONNECT_MS));
	struct yonder_drain_ctx *drain;
	int ret;

	if (IS_ERR(conn))
		return PTR_ERR(conn);
	yonder_conn_put(conn);
	drain = yonder_drain_begin(server, 0, why);
	if (IS_ERR(drain))
		return PTR_ERR(drain);
	do {
		ret = READ_ONCE(stopping) ? -EINTR : yonder_drain_step(drain, why);
	} while (ret > 0);
	yonder_drain_end(drain);
	return ret;
}

static void background_work(struct work_struct *work)
{
	struct background_drain *job = container_of(work, struct background_drain, work);
	struct yonder_server *server = job->server;
	char why[YONDER_WHY_SIZE] = "";
	int err = READ_ONCE(stopping) ? -EINTR : drain_all(server, why);

	if (err)
		pr_notice_ratelimited("cannot drain %s, which is stopping: %s (%pe)\n",
				      server->name, why, ERR_PTR(err));
	else
		pr_info("drained %s, which is stopping\n", server->name);
	clear_bit(server->slot, in_background);
	yonder_server_put(server);
	kfree(job);
}

int yonder_drain_in_background(struct yonder_server *server)
{
	struct background_drain *job;

	if (test_and_set_bit(server->slot, in_background))
		return -EBUSY;
	job = kmalloc(sizeof(*job), GFP_NOIO);
	if (!job) {
		clear_bit(server->slot, in_background);
		return -ENOMEM;
	}
	INIT_WORK(&job->work, background_work);
	job->server = yonder_server_get(server);
	queue_work(drain_wq, &job->work);
	return 0;
}

int yonder_drains_init(void)
{
	drain_wq = alloc_ordered_workqueue("yonder_drain", 0);
	return drain_wq ? 0 : -ENOMEM;
}

void yonder_drains_stop(void)
{
	WRITE_ONCE(stopping, true);
	flush_workqueue(drain_wq);
}

void yonder_drains_exit(void)
{
	destroy_workqueue(drain_wq);
}
