// SPDX-License-Identifier: GPL-2.0-only

#include <linux/spinlock.h>
#include <linux/workqueue.h>

#include "admin/orphan.h"
#include "base/compat.h"
#include "cluster/lookup.h"
#include "object/home.h"

/* A home asks again for any that find no room. */
#define WAITING_MAX	64

static DEFINE_SPINLOCK(waiting_lock);
static yonder_open_fn open_index;		/* NULL once stopping */
static __le64 waiting[WAITING_MAX];
static unsigned int nr_waiting;

/* The index stays open for a while after its last user, and its log's worker does the rest. */
static int start_replay(yonder_open_fn open, __le64 id, char *why)
{
	struct yonder_wire_name key = { .object = id };
	struct yonder_descriptor desc;
	struct yonder_object *object;
	int err;

	err = yonder_home_search(&key, NULL, &desc);
	if (err)
		return err;
	if (desc.info.kind != YONDER_KIND_INDEX)
		return -EPROTO;
	object = open(&desc, why);
	if (IS_ERR(object))
		return PTR_ERR(object);
	yonder_home_barred(object);
	yonder_object_close(object);
	return 0;
}

static void replay_waiting(struct work_struct *work)
{
	spin_lock(&waiting_lock);
	while (open_index && nr_waiting) {
		yonder_open_fn open = open_index;
		__le64 id = waiting[--nr_waiting];
		char why[YONDER_WHY_SIZE] = "";
		int err;

		spin_unlock(&waiting_lock);
		err = start_replay(open, id, why);
		if (err && err != -ENOENT)
			pr_notice_ratelimited("cannot replay the write log of index %llx: %s (%pe)\n",
					      le64_to_cpu(id), why, ERR_PTR(err));
		spin_lock(&waiting_lock);
	}
	spin_unlock(&waiting_lock);
}

static DECLARE_WORK(replay_work, replay_waiting);

int yonder_orphan_notice(const struct yonder_message *msg)
{
	const struct yonder_wire_id *index = msg->body;
	int err = -EBUSY;

	if (msg->len != sizeof(*index) || !index->id)
		return -EPROTO;

	spin_lock(&waiting_lock);
	if (open_index && nr_waiting < WAITING_MAX) {
		waiting[nr_waiting++] = index->id;
		queue_work(system_dfl_wq, &replay_work);
		err = 0;
	}
	spin_unlock(&waiting_lock);
	return err;
}

void yonder_orphans_start(yonder_open_fn open)
{
	spin_lock(&waiting_lock);
	open_index = open;
	spin_unlock(&waiting_lock);
}

void yonder_orphans_stop(void)
{
	yonder_orphans_start(NULL);
	flush_work(&replay_work);
}
