// SPDX-License-Identifier: GPL-2.0-only

#include <linux/mutex.h>
#include <linux/slab.h>

#include "base/compat.h"
#include "base/deadline.h"
#include "cluster/address.h"
#include "cluster/event_work.h"
#include "cluster/listing.h"
#include "cluster/membership.h"
#include "cluster/sync.h"

#define RETRY_AFTER		(HZ / 2)
#define FIRST_CONNECT_MS	5000
/* Each server takes a few, and other hosts' changes can add more. */
#define STEPS_MAX		(16 * YONDER_SERVERS_MAX)

/* One step at a time. Only its holder lists or removes a server. It comes before the view. */
static DEFINE_MUTEX(step_lock);
static struct yonder_view_step step;

static struct yonder_event_work sync_work;
static bool stopping;

int yonder_members_explain(const struct yonder_view *view,
			   const struct yonder_view_slot *slot, char *why)
{
	switch (yonder_view_standing(view, slot)) {
	case YONDER_STANDING_FOREIGN:
		return yonder_why(why, -EXDEV,
				  "it belongs to another pool; remove it from that one, or clear its store");
	case YONDER_STANDING_EXPELLED:
		return yonder_why(why, -EXDEV,
				  "it was removed from the pool, and has come back with old data; clear its store");
	case YONDER_STANDING_CLASHING:
		return yonder_why(why, -EXDEV,
				  "it holds a '%s', and the pool has another; drop the pool's, or clear its store",
				  slot->clash);
	default:
		return 0;
	}
}

/* Fail the connection if the server is refused. */
static int reject_if_refused(const struct yonder_peer *peer)
{
	struct yonder_view *view = yonder_membership_lock();
	char why[YONDER_WHY_SIZE];
	int err;

	err = yonder_members_explain(view, &peer->server->view, why);
	yonder_membership_unlock();
	if (err)
		yonder_link_fail(yonder_conn_link(peer->conn), why);
	return err;
}

/* Fetch @peer's list into @list, and hear it. Unless @first, the slot must still be @peer's. */
static int fetch(const struct yonder_peer *peer, struct yonder_wire_members *list, bool first,
		 char *why)
{
	struct yonder_rpc rpc = { .op = YONDER_REQ_MEMBERS };
	unsigned int nr = peer->server->slot;
	struct yonder_view *view;
	int err;

	rpc.deadline = yonder_deadline_ms(first ? YONDER_WIRE_HANDSHAKE_MS : YONDER_SILENCE_MS);
	yonder_rpc_expect(&rpc, list, sizeof(*list));
	err = yonder_ask(peer, &rpc, why);
	if (err)
		return err;
	if (!yonder_list_is_sound(list)) {
		yonder_link_fail(yonder_conn_link(peer->conn),
				 "the server broke the protocol: its list of members makes no sense");
		return -EPROTO;
	}

	view = yonder_membership_edit();
	if (first)
		view->slots[nr]->names_checked = false;
	if (first || view->slots[nr]->id == peer->id)
		yonder_view_hear(view, nr, peer->id, yonder_conn_news(peer->conn), list);
	yonder_membership_unlock();
	return 0;
}

/* A search for a name that means one object to a newcomer, and another to the pool. */
struct clash_search {
	struct yonder_members *members;
	char name[YONDER_NAME_MAX + 1];
	char *why;
};

/* -EEXIST if a server other than @newcomer has the name of @object for another object. */
static int check_name(const struct yonder_peer *newcomer, const struct yonder_wire_object *object,
		      void *arg)
{
	struct clash_search *search = arg;
	const struct yonder_members *members = search->members;
	const struct yonder_answer *answer;
	struct yonder_wire_name key = {};
	const struct yonder_peer *peer;

	memcpy(key.name, object->name, YONDER_NAME_MAX);
	if (yonder_lookup_all(members, 0, &key, false, yonder_deadline_ms(YONDER_SILENCE_MS)))
		return -EINTR;
	yonder_for_each_peer(peer, members) {
		answer = yonder_answer_of(members, peer);
		if (peer->server == newcomer->server || !peer->conn ||
		    yonder_is_denial(answer->err))
			continue;
		if (answer->err)
			return yonder_answer_explain(members, peer, search->why);
		if (answer->object.id != object->id) {
			strscpy(search->name, key.name, sizeof(search->name));
			return -EEXIST;
		}
	}
	return 0;
}

/* Unless @final, some members may be down, and finding no clash proves nothing. */
static int check_names(const struct yonder_peer *peer, bool final, char *why)
{
	unsigned long epoch = yonder_servers_epoch();
	struct clash_search search = { .members = yonder_members_get(), .why = why };
	struct yonder_view_slot *slot = &peer->server->view;
	int err;

	if (!search.members)
		return -ENOMEM;
	err = yonder_list_objects(peer, 1, 0, check_name, &search, why);
	yonder_members_put(search.members);
	if (err && err != -EEXIST)
		return err;

	yonder_membership_edit();
	if (slot->id == peer->id) {
		strscpy(slot->clash, search.name, sizeof(slot->clash));
		slot->names_checked = final && !err && epoch == yonder_servers_epoch();
	}
	yonder_membership_unlock();
	return 0;
}

/* An operator gave servers up when none could record it. Another is up, so that is void. */
static void cancel_forcing(void)
{
	struct yonder_view *view = yonder_membership_edit();
	struct yonder_view_slot *slot;
	unsigned int nr;

	yonder_for_each_slot(slot, nr, view)
		if (slot->intent == YONDER_INTENT_FORCE)
			slot->intent = YONDER_INTENT_NONE;
	yonder_membership_unlock();
}

int yonder_members_up(struct yonder_server *server, struct yonder_conn *conn)
{
	struct yonder_peer peer = { server, conn, yonder_conn_info(conn)->server_id };
	struct yonder_wire_members *list = kmalloc(sizeof(*list), GFP_NOIO);
	bool clashed;
	int err;

	if (!list)
		return -ENOMEM;
	err = fetch(&peer, list, true, NULL);
	kfree(list);
	if (err)
		return err;

	clashed = yonder_membership_lock()->slots[server->slot]->clash[0];
	yonder_membership_unlock();
	if (clashed)
		err = check_names(&peer, false, NULL);
	if (!err)
		err = reject_if_refused(&peer);
	if (!err)
		cancel_forcing();
	return err;
}

static int store(const struct yonder_peer *peer, char *why)
{
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_SET_MEMBERS, &step.set, yonder_io_deadline());
	struct yonder_view *view;
	int err = yonder_ask(peer, &rpc, why);

	lockdep_assert_held(&step_lock);

	/* The refusal came with the news that this host lacked. */
	if (err)
		return err == -ESTALE ? 0 : err;
	view = yonder_membership_edit();
	if (view->slots[step.nr]->id == peer->id)
		yonder_view_stored(view, &step);
	yonder_membership_unlock();
	return 0;
}

static int take_step(const struct yonder_peer *peer, char *why)
{
	char name[YONDER_ADDR_SIZE];

	lockdep_assert_held(&step_lock);

	if (step.action == YONDER_VIEW_ADD_SLOT) {
		yonder_endpoint_name(&step.addr, name);
		return yonder_servers_add(name, YONDER_ORIGIN_LIST, why);
	}
	if (step.action == YONDER_VIEW_REMOVE_SLOT) {
		pr_info("yonder: %s is listed no more\n", peer->server->name);
		yonder_servers_remove(peer->server);
		return 0;
	}
	/* It has gone down since, so the next step will be another. */
	if (!peer->conn || yonder_conn_info(peer->conn)->server_id != peer->id)
		return 0;

	switch (step.action) {
	case YONDER_VIEW_ASK:
		return fetch(peer, &step.set.list, false, why);
	case YONDER_VIEW_CHECK_NAMES:
		return check_names(peer, true, why);
	case YONDER_VIEW_SET:
		return store(peer, why);
	default:
		reject_if_refused(peer);
		return 0;
	}
}

/* Fill in the step, and @peer with its server if it has one. False if there is nothing to do. */
static bool choose_step(struct yonder_peer *peer)
{
	struct yonder_view *view = yonder_membership_lock();

	*peer = (struct yonder_peer) {};
	yonder_membership_next(&step);
	if (step.action != YONDER_VIEW_DONE && step.action != YONDER_VIEW_ADD_SLOT) {
		peer->server = yonder_server_get(yonder_slot_server(view->slots[step.nr]));
		peer->conn = yonder_server_conn(peer->server);
		peer->id = view->slots[step.nr]->id;
	}
	yonder_membership_unlock();
	return step.action != YONDER_VIEW_DONE;
}

int yonder_members_sync(char *why)
{
	char cause[YONDER_WHY_SIZE] = "";
	unsigned int steps = 0;
	struct yonder_peer peer;
	int err = 0;

	if (mutex_lock_killable(&step_lock))
		return -EINTR;
	while (!err && choose_step(&peer)) {
		if (++steps > STEPS_MAX)
			err = yonder_why(cause, -EBUSY, "the pool's members keep changing");
		else
			err = take_step(&peer, cause);
		/* The rules know what to do about a server that is down. */
		if (err == -EHOSTDOWN)
			err = 0;
		yonder_peer_put(&peer);
	}
	mutex_unlock(&step_lock);
	/* If there was an error, the last step has done nothing. */
	if (steps > (err ? 1 : 0))
		yonder_event_signal();
	return err ? yonder_why(why, err, "%s", cause) : 0;
}

static bool any_first_attempt(void)
{
	const struct yonder_view *view = yonder_membership_lock();
	const struct yonder_view_slot *slot;
	bool first = false;
	unsigned int nr;

	yonder_for_each_slot(slot, nr, view)
		if (!yonder_view_is_applicant(view, slot))
			first |= yonder_server_is_untried(yonder_slot_server(slot));
	yonder_membership_unlock();
	return first;
}

/* A command that follows insmod, or a change of members, should not lose a race with it. */
int yonder_members_catch_up(u64 deadline, char *why)
{
	unsigned long seen = yonder_events();
	bool waiting;
	int err;

	deadline = min(deadline, yonder_deadline_ms(FIRST_CONNECT_MS));
	do {
		waiting = any_first_attempt();
		err = yonder_members_sync(why);
		if (err || (!waiting && !any_first_attempt()))
			return err;
		err = yonder_event_wait(&seen, deadline);
	} while (!err);
	return err == -EINTR ? err : 0;
}

struct yonder_members *yonder_members_get_synced(u64 deadline, char *why)
{
	struct yonder_members *members;
	struct yonder_peer *peer;
	struct yonder_view *view;

	/* Whoever needs the list to be current finds out later that it is not. */
	if (yonder_members_catch_up(deadline, NULL) == -EINTR)
		return ERR_PTR(-EINTR);
	members = yonder_members_get();
	if (!members)
		return ERR_PTR(-ENOMEM);

	view = yonder_membership_lock();
	view->in_use = true;
	yonder_for_each_peer(peer, members) {
		if (yonder_view_is_unchecked(view, &peer->server->view)) {
			yonder_conn_put(peer->conn);
			peer->conn = NULL;
		}
	}
	yonder_membership_unlock();
	if (members->nr)
		return members;
	yonder_members_put(members);
	return ERR_PTR(yonder_why(why, -ENXIO,
				  "no server is listed; run 'yonder server add ADDR'"));
}

int yonder_members_all_up(const struct yonder_server *spared, char *why)
{
	struct yonder_members *members = yonder_members_get();
	int err = members ? yonder_members_need_up(members, spared, why) : -ENOMEM;

	yonder_members_put(members);
	return err;
}

int yonder_members_record_home(const struct yonder_peer *peer, char *why)
{
	int err = yonder_members_sync(why);
	const struct yonder_view *view = yonder_membership_lock();
	bool recorded = !view->list.pool ||
			yonder_entry_is(yonder_list_member(&view->list, peer->id),
					YONDER_MEMBER_HOME);

	yonder_membership_unlock();
	if (err || recorded)
		return err;
	err = yonder_members_all_up(NULL, why);
	return err ? err : yonder_why(why, -EAGAIN, "the servers do not agree on the members yet");
}

int yonder_members_wait(unsigned long *seen, u64 deadline, char *why)
{
	int err = yonder_event_wait(seen, deadline);

	if (err == -ETIMEDOUT)
		return yonder_why(why, err, "the servers did not agree on the members in time");
	return err;
}

int yonder_members_confirm(const struct yonder_members *members, u64 deadline, char *why)
{
	unsigned long seen = yonder_events();
	bool agreed;
	int err;

	do {
		err = yonder_members_sync(why);
		if (err)
			return err;
		agreed = yonder_view_is_agreed(yonder_membership_lock());
		yonder_membership_unlock();
		if (!yonder_members_complete(members))
			return -EAGAIN;
		if (agreed)
			return 0;
		err = yonder_members_all_up(NULL, why);
		if (!err)
			err = yonder_members_wait(&seen, deadline, why);
	} while (!err);
	return err;
}

struct yonder_server *yonder_members_begin_add(const char *address, char *why)
{
	struct yonder_server *server;
	int err;

	if (mutex_lock_killable(&step_lock))
		return ERR_PTR(-EINTR);
	err = yonder_servers_add(address, YONDER_ORIGIN_OPERATOR, why);
	server = !err || err == -EEXIST ? yonder_server_find(address, why) : ERR_PTR(err);
	if (err && !IS_ERR(server)) {
		/* A seed may have yet to join, or be a member's new address. */
		if (yonder_list_member_at(&yonder_membership_edit()->list, &server->view.addr)) {
			yonder_server_put(server);
			server = ERR_PTR(-EEXIST);
		} else {
			server->view.intent = YONDER_INTENT_ADD;
		}
		yonder_membership_unlock();
	}
	mutex_unlock(&step_lock);
	return server;
}

static void sync_work_fn(struct work_struct *work)
{
	unsigned long seen = yonder_events();
	int err = yonder_members_sync(NULL);

	if (!READ_ONCE(stopping))
		yonder_event_work_arm(&sync_work, seen, err ? RETRY_AFTER : MAX_JIFFY_OFFSET);
}

void yonder_members_start(void)
{
	yonder_event_work_init(&sync_work, system_dfl_wq, sync_work_fn);
	yonder_event_work_arm(&sync_work, yonder_events(), 0);
}

void yonder_members_stop(void)
{
	WRITE_ONCE(stopping, true);
	flush_work(&sync_work.dwork.work);
	yonder_event_work_cancel(&sync_work);
}
