// SPDX-License-Identifier: GPL-2.0-only
/* An operator's requests. Each notes its intent in the view, and waits for the rules to act. */

#include <linux/mutex.h>

#include "base/deadline.h"
#include "cluster/event.h"
#include "cluster/membership.h"
#include "cluster/sync.h"

/* Comes before the locks of sync.c. An add does without, as it may be waiting for a removal. */
static DEFINE_MUTEX(request_lock);

/* An add and a removal of one server may overlap, and neither takes back the other's intent. */
static void end_intent(struct yonder_server *server, bool adding)
{
	bool for_add;

	yonder_membership_edit();
	for_add = server->view.intent == YONDER_INTENT_ADD;
	if (for_add == adding)
		server->view.intent = YONDER_INTENT_NONE;
	yonder_membership_unlock();
}

/* Zero once @server is a member at its address and has the list; -EAGAIN until then. */
static int add_outcome(const struct yonder_server *server, char *why)
{
	struct yonder_view *view = yonder_membership_lock();
	const struct yonder_view_slot *slot = &server->view;
	struct yonder_server *twin = yonder_server_by_id(slot->twin);
	char cause[YONDER_WHY_SIZE];
	int err = -EAGAIN;

	if (twin && twin->view.up)
		err = yonder_why(why, -EEXIST, "%s is the same server as %s", server->name,
				 twin->name);
	else if (slot->id && yonder_members_explain(view, slot, cause))
		err = yonder_why(why, -EXDEV, "cannot add %s: %s", server->name, cause);
	else if (yonder_list_member_at(&view->list, &slot->addr) &&
		 yonder_view_standing(view, slot) == YONDER_STANDING_JOINED)
		err = 0;
	else if (slot->intent != YONDER_INTENT_ADD)
		err = yonder_why(why, -ECANCELED, "another command has given up %s; add it again",
				 server->name);
	yonder_membership_unlock();
	yonder_server_put(twin);
	return err;
}

static int await_joining(struct yonder_server *server, char *why)
{
	unsigned long seen = yonder_events();
	u64 deadline = yonder_io_deadline();
	struct yonder_peer peer;
	int err;

	do {
		err = yonder_members_sync(why);
		if (err)
			return err;
		err = add_outcome(server, why);
		if (err != -EAGAIN)
			return err;
		err = yonder_members_wait(&seen, deadline, why);
	} while (!err);
	if (err != -ETIMEDOUT)
		return err;

	yonder_peer_get(&peer, server);
	err = peer.conn ? yonder_members_all_up(server, why) : yonder_peer_down(&peer, why);
	yonder_peer_put(&peer);
	return err ?: -ETIMEDOUT;
}

int yonder_members_add(const char *address, char *why)
{
	struct yonder_server *server;
	int err;

	if (yonder_members_sync(NULL) == -EINTR)
		return -EINTR;
	server = yonder_members_begin_add(address, why);
	if (IS_ERR(server))
		return PTR_ERR(server);
	err = await_joining(server, why);
	end_intent(server, true);
	yonder_server_put(server);
	/* A killed caller leaves it to the background to drop the applicant. */
	if (yonder_members_sync(NULL))
		yonder_event_signal();
	return err;
}

/* Whether the removal of @server can go ahead. It then has the intent. */
static int begin_removal(struct yonder_server *server, bool force, char *why)
{
	struct yonder_view_slot *slot = &server->view;
	bool listed = yonder_membership_edit()->slots[server->slot] == slot;
	int err = 0;

	if (listed && slot->up && slot->news & YONDER_NEWS_HOLDS)
		err = yonder_why(why, -EBUSY,
				 "server %s holds data; run 'yonder server drain %s', and drop what is lost",
				 server->name, server->name);
	else if (listed && !slot->up && !force)
		err = yonder_why(why, -EHOSTDOWN,
				 "server %s is down; if it is switched off for good, --force gives up what it holds",
				 server->name);
	else if (listed)
		slot->intent = slot->up ? YONDER_INTENT_REMOVE : YONDER_INTENT_FORCE;
	yonder_membership_unlock();
	return err;
}

/* -EAGAIN if it is worth another try. */
static int try_remove(const char *address, bool force, char *why)
{
	struct yonder_server *server = yonder_server_find(address, why);
	const struct yonder_view_slot *listed;
	struct yonder_wire_status status;
	struct yonder_peer peer;
	bool being_forced;
	int err;

	lockdep_assert_held(&request_lock);

	if (IS_ERR(server))
		return PTR_ERR(server);
	/* Get fresh news of it, or find out that it is down. */
	yonder_peer_get(&peer, server);
	if (peer.conn)
		yonder_peer_status(&peer, &status, yonder_answer_deadline(peer.conn));
	yonder_peer_put(&peer);

	err = begin_removal(server, force, why);
	if (!err)
		err = yonder_members_sync(why);

	/* If the removal was undone, another slot has the address. */
	listed = yonder_view_slot_at(yonder_membership_lock(), &server->view.addr);
	being_forced = listed == &server->view && listed->intent == YONDER_INTENT_FORCE;
	yonder_membership_unlock();
	if (!err && being_forced && yonder_members_all_up(server, NULL)) {
		/* The intent stays, for when the others are given up too. */
		err = yonder_why(why, -EHOSTDOWN,
				 "no member is up to record that %s is gone; start one, or remove the others with --force too",
				 server->name);
		goto put_server;
	}
	if (!err && listed)
		err = yonder_members_all_up(server, why) ?: -EAGAIN;
	end_intent(server, false);
put_server:
	yonder_server_put(server);
	return err;
}

int yonder_members_remove(const char *address, bool force, char *why)
{
	unsigned long seen = yonder_events();
	u64 deadline = yonder_io_deadline();
	int err;

	if (mutex_lock_killable(&request_lock))
		return -EINTR;
	err = yonder_members_catch_up(deadline, NULL);
	if (err != -EINTR)
		err = try_remove(address, force, why);
	while (err == -EAGAIN) {
		err = yonder_members_wait(&seen, deadline, why);
		if (!err)
			err = try_remove(address, force, why);
	}
	mutex_unlock(&request_lock);
	return err;
}

static void want_loss_accepted(bool wanted)
{
	yonder_membership_edit()->accept_loss = wanted;
	yonder_membership_unlock();
}

int yonder_members_accept_loss(char *why)
{
	unsigned long seen = yonder_events();
	u64 deadline = yonder_io_deadline();
	struct yonder_server_info loss;
	int err;

	if (mutex_lock_killable(&request_lock))
		return -EINTR;
	want_loss_accepted(true);
	err = yonder_members_catch_up(deadline, why);
	while (!err && yonder_membership_loss(0, &loss)) {
		err = yonder_members_all_up(NULL, why);
		if (!err)
			err = yonder_members_wait(&seen, deadline, why);
		if (!err)
			err = yonder_members_sync(why);
	}
	want_loss_accepted(false);
	mutex_unlock(&request_lock);
	return err;
}
