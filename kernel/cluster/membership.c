// SPDX-License-Identifier: GPL-2.0-only

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/mutex.h>

#include "cluster/address.h"
#include "cluster/membership.h"

static DEFINE_MUTEX(view_lock);
static struct yonder_view view;
static unsigned int nr_slots;
/* Something has changed since the rules last had nothing to do. */
static bool unsettled;
/* The lost server that the log last told of. */
static u64 last_loss;

static void observe(struct yonder_view_slot *slot)
{
	struct yonder_server *server = yonder_slot_server(slot);
	struct yonder_conn *conn = yonder_server_conn(server);
	bool up = conn && yonder_conn_info(conn)->server_id == slot->id;
	u32 news = up ? yonder_conn_news(conn) : slot->news;

	lockdep_assert_held(&view_lock);

	yonder_conn_put(conn);
	if (up != slot->up || news != slot->news)
		unsettled = true;
	slot->up = up;
	slot->news = news;
}

struct yonder_view *yonder_membership_lock(void)
{
	struct yonder_view_slot *slot;
	unsigned int nr;

	mutex_lock(&view_lock);
	yonder_for_each_slot(slot, nr, &view)
		observe(slot);
	return &view;
}

struct yonder_view *yonder_membership_edit(void)
{
	yonder_membership_lock();
	unsettled = true;
	return &view;
}

void yonder_membership_unlock(void)
{
	mutex_unlock(&view_lock);
}

static void report_losses(void)
{
	const struct yonder_wire_member *entry, *newest = NULL;
	char name[YONDER_ADDR_SIZE];

	yonder_for_each_entry(entry, &view.list)
		if (yonder_entry_is_loss(entry))
			newest = entry;
	if (!newest || le64_to_cpu(newest->id) == last_loss)
		return;
	last_loss = le64_to_cpu(newest->id);
	yonder_endpoint_name(&newest->addr, name);
	pr_err("the pool has lost the objects that were on %s; see 'yonder doctor'\n", name);
}

void yonder_membership_next(struct yonder_view_step *step)
{
	lockdep_assert_held(&view_lock);

	step->action = YONDER_VIEW_DONE;
	if (!unsettled)
		return;
	yonder_view_next(&view, step);
	unsettled = step->action != YONDER_VIEW_DONE;
	if (!unsettled)
		report_losses();
}

unsigned int yonder_membership_count(void)
{
	return READ_ONCE(nr_slots);
}

void yonder_membership_set_slot(unsigned int nr, struct yonder_view_slot *slot)
{
	yonder_membership_edit();
	WRITE_ONCE(nr_slots, nr_slots + !!slot - !!view.slots[nr]);
	view.slots[nr] = slot;
	yonder_membership_unlock();
}

bool yonder_membership_may_return(u64 id)
{
	const struct yonder_wire_member *entry;
	bool may;

	entry = yonder_list_entry(&yonder_membership_lock()->list, id);
	may = entry && !yonder_entry_is(entry, YONDER_MEMBER_FORCED);
	yonder_membership_unlock();
	return may;
}

bool yonder_membership_loss(unsigned int nr, struct yonder_server_info *info)
{
	const struct yonder_wire_member *entry;
	bool found = false;

	memset(info, 0, sizeof(*info));
	mutex_lock(&view_lock);
	yonder_for_each_entry(entry, &view.list) {
		if (!yonder_entry_is_loss(entry) || nr--)
			continue;
		yonder_endpoint_name(&entry->addr, info->addr);
		info->id = le64_to_cpu(entry->id);
		info->status = YONDER_STATUS_DOWN;
		strscpy(info->error, yonder_entry_is(entry, YONDER_MEMBER_FORCED) ?
			"it was removed by force" : "it came back empty", sizeof(info->error));
		found = true;
		break;
	}
	mutex_unlock(&view_lock);
	return found;
}
