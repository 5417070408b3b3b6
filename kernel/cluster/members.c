// SPDX-License-Identifier: GPL-2.0-only

#include <linux/slab.h>
#include <linux/sort.h>

#include "cluster/members.h"
#include "cluster/membership.h"

static struct yonder_members *alloc_members(unsigned int room)
{
	size_t size = sizeof(struct yonder_members) + room * sizeof(struct yonder_peer);
	struct yonder_members *members;

	members = kvmalloc(size + room * sizeof(struct yonder_answer), GFP_NOIO);
	if (members) {
		members->nr = 0;
		members->answers = (void *)members + size;
	}
	return members;
}

static struct yonder_members *take_snapshot(bool with_applicants)
{
	const struct yonder_view_slot *slot;
	const struct yonder_view *view;
	struct yonder_members *members;
	unsigned int nr, room;

	for (;;) {
		room = yonder_membership_count();
		members = alloc_members(room);
		if (!members)
			return NULL;
		view = yonder_membership_lock();
		if (yonder_membership_count() <= room)
			break;
		yonder_membership_unlock();
		kvfree(members);
	}
	yonder_for_each_slot(slot, nr, view)
		if (with_applicants || !yonder_view_is_applicant(view, slot))
			yonder_peer_get(&members->peers[members->nr++], yonder_slot_server(slot));
	yonder_membership_unlock();
	return members;
}

static int compare_peers(const void *a, const void *b)
{
	const struct yonder_peer *x = a, *y = b;

	return (x->id > y->id) - (x->id < y->id);
}

struct yonder_members *yonder_members_get(void)
{
	struct yonder_members *members = take_snapshot(false);

	if (members)
		sort(members->peers, members->nr, sizeof(*members->peers), compare_peers, NULL);
	return members;
}

struct yonder_members *yonder_members_get_listed(void)
{
	return take_snapshot(true);
}

void yonder_members_put(struct yonder_members *members)
{
	struct yonder_peer *peer;

	if (!members)
		return;
	yonder_for_each_peer(peer, members)
		yonder_peer_put(peer);
	kvfree(members);
}

u64 yonder_members_down(const struct yonder_members *members)
{
	unsigned int i;
	u64 down = 0;

	for (i = 0; i < members->nr; i++)
		if (!members->peers[i].conn)
			down |= BIT_ULL(i);
	return down;
}

const struct yonder_peer *yonder_members_find(const struct yonder_members *members, u64 id)
{
	const struct yonder_peer *peer;

	yonder_for_each_peer(peer, members)
		if (peer->conn && peer->id == id)
			return peer;
	return NULL;
}

int yonder_members_need_up(const struct yonder_members *members, const struct yonder_server *spared,
			   char *why)
{
	const struct yonder_peer *peer;

	yonder_for_each_peer(peer, members)
		if (!peer->conn && peer->server != spared)
			return yonder_peer_down(peer, why);
	return 0;
}

static bool has_id(const struct yonder_members *members, u64 id)
{
	const struct yonder_peer *peer;

	yonder_for_each_peer(peer, members)
		if (peer->id == id)
			return true;
	return false;
}

bool yonder_members_complete(const struct yonder_members *members)
{
	const struct yonder_view *view = yonder_membership_lock();
	bool all = yonder_view_is_current(view);
	const struct yonder_wire_member *member;

	yonder_for_each_member(member, &view->list)
		all = all && has_id(members, yonder_view_slot_of(view, member)->id);
	yonder_membership_unlock();
	return all;
}

int yonder_answer_explain(const struct yonder_members *members, const struct yonder_peer *peer,
			  char *why)
{
	const struct yonder_answer *answer = yonder_answer_of(members, peer);

	return yonder_peer_explain(peer, answer->rpc.status, answer->cause, why);
}

/* Returns zero or -EINTR. The other failures are in the answers. */
static int ask_all(const struct yonder_members *members, u64 skip, const struct yonder_rpc *rpc,
		   bool (*enough)(const struct yonder_rpc *rpc))
{
	struct yonder_rpc *first = NULL, **last = &first;
	struct yonder_answer *answer;
	unsigned int i;
	int err = 0;

	for (i = 0; i < members->nr; i++) {
		answer = &members->answers[i];
		*answer = (struct yonder_answer) { .err = -ECANCELED, .rpc = *rpc };
		answer->rpc.conn = members->peers[i].conn;
		answer->rpc.reply = &answer->object;
		answer->rpc.reply_len = rpc->reply_min;
		answer->rpc.why = answer->cause;
		if (answer->rpc.conn && !(skip & BIT_ULL(i))) {
			*last = &answer->rpc;
			last = &answer->rpc.next;
		}
	}
	*last = NULL;
	yonder_request_all(first, enough);

	for (i = 0; i < members->nr; i++) {
		if (!(skip & BIT_ULL(i)))
			members->answers[i].err = yonder_answer_explain(members, &members->peers[i],
									NULL);
		if (members->answers[i].err == -EINTR)
			err = -EINTR;
	}
	return err;
}

int yonder_ask_all(const struct yonder_members *members, u64 skip, const struct yonder_rpc *rpc,
		   char *why)
{
	int err = ask_all(members, skip, rpc, NULL);
	unsigned int i;

	for (i = 0; i < members->nr && !err; i++)
		if (!(skip & BIT_ULL(i)))
			err = yonder_answer_explain(members, &members->peers[i], why);
	return err;
}

int yonder_status_all(const struct yonder_members *members, u64 skip, u64 deadline)
{
	struct yonder_rpc rpc = {
		.op = YONDER_REQ_STATUS,
		.reply_min = sizeof(struct yonder_wire_status),
		.deadline = deadline,
	};
	int err = ask_all(members, skip, &rpc, NULL);
	const struct yonder_view *view = yonder_membership_lock();
	unsigned int i;

	for (i = 0; i < members->nr; i++)
		if (!members->answers[i].err &&
		    !yonder_view_may_hold(view, &members->peers[i].server->view))
			members->answers[i].status.flags |= cpu_to_le32(YONDER_WIRE_CLOSED);
	yonder_membership_unlock();
	return err;
}

static bool is_from_home(const struct yonder_rpc *rpc)
{
	const struct yonder_wire_object *object = rpc->reply;

	return !rpc->status &&
	       le64_to_cpu(object->home.id) == yonder_conn_info(rpc->conn)->server_id;
}

int yonder_lookup_all(const struct yonder_members *members, u64 skip,
		      const struct yonder_wire_name *key, bool until_home, u64 deadline)
{
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_LOOKUP, key, deadline);

	rpc.reply_min = sizeof(struct yonder_wire_object);
	return ask_all(members, skip, &rpc, until_home ? is_from_home : NULL);
}
