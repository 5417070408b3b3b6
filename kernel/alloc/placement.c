// SPDX-License-Identifier: GPL-2.0-only

#include <linux/math64.h>

#include "alloc/placement.h"
#include "cluster/listing.h"

struct yonder_peer *yonder_placement_choose(struct yonder_members *members, u64 skip, u64 id,
					    u32 size, u64 deadline)
{
	struct yonder_wire_name key = { .object = cpu_to_le64(id) };
	u64 room[YONDER_SERVERS_MAX], held, merit, best_merit = 0;
	const struct yonder_answer *answers = members->answers;
	struct yonder_peer *best = NULL;
	unsigned int i;

	yonder_status_all(members, skip, deadline);
	for (i = 0; i < members->nr; i++) {
		room[i] = yonder_placement_room(&answers[i].status);
		if (answers[i].err || room[i] < size)
			skip |= BIT_ULL(i);
	}
	if (id)
		yonder_lookup_all(members, skip, &key, false, deadline);

	for (i = 0; i < members->nr; i++) {
		held = id && !answers[i].err ? le64_to_cpu(answers[i].object.local_bytes) : 0;
		merit = div64_u64(room[i], held / YONDER_WIRE_SEGMENT_ALIGN + 1) ?: 1;
		if (!(skip & BIT_ULL(i)) && merit > best_merit) {
			best_merit = merit;
			best = &members->peers[i];
		}
	}
	return best;
}

static int exclude_holders(const struct yonder_members *members, u64 id, u64 *excluded)
{
	struct yonder_wire_name key = { .object = cpu_to_le64(id) };
	int err = yonder_lookup_all(members, 0, &key, false, yonder_io_deadline());
	unsigned int i;

	for (i = 0; i < members->nr; i++)
		if (!yonder_is_denial(members->answers[i].err))
			*excluded |= BIT_ULL(i);
	return err;
}

struct exclusion {
	const struct yonder_members *members;
	u64 id;
	u64 *excluded;
};

/* Keeping apart binds both regions, but only the younger one records it. */
static int exclude_younger(const struct yonder_peer *peer, const struct yonder_wire_object *object,
			   void *arg)
{
	const struct exclusion *exclusion = arg;

	if (le64_to_cpu(object->apart_from) != exclusion->id)
		return 0;
	return exclude_holders(exclusion->members, le64_to_cpu(object->id), exclusion->excluded);
}

int yonder_placement_excluded(const struct yonder_descriptor *desc,
			      const struct yonder_members *members, u64 *excluded, char *why)
{
	struct exclusion exclusion = { members, desc->info.id, excluded };
	int err = 0;

	*excluded = 0;
	if (desc->apart_from)
		err = exclude_holders(members, desc->apart_from, excluded);
	if (err)
		return err;
	return yonder_list_objects(members->peers, members->nr, yonder_members_down(members),
				   exclude_younger, &exclusion, why);
}

int yonder_placement_settle(struct yonder_conn *conn, const struct yonder_wire_verdict *verdict)
{
	struct yonder_rpc rpc =
		YONDER_RPC(YONDER_REQ_SEGMENT_SETTLE, verdict, yonder_io_deadline());

	rpc.flags = YONDER_RPC_NO_ABANDON;
	return yonder_request(conn, &rpc);
}

/* The home alone knows whether a commit that failed took effect. */
void yonder_placement_abandon(struct yonder_conn *home, struct yonder_conn *conn,
			      struct yonder_wire_verdict *verdict, bool committing)
{
	struct yonder_rpc rpc =
		YONDER_RPC(YONDER_REQ_SEGMENT_RETIRE, verdict, yonder_io_deadline());
	int err;

	verdict->fate = cpu_to_le32(YONDER_WIRE_DOUBT);
	rpc.flags = YONDER_RPC_ONCE | YONDER_RPC_UNKILLABLE;
	err = yonder_request(home, &rpc);
	if (!committing || !err || err == -ENOENT)
		verdict->fate = cpu_to_le32(YONDER_WIRE_DESTROY);
	else if (err == -EBUSY)
		verdict->fate = cpu_to_le32(YONDER_WIRE_KEEP);
	else
		verdict->fate = cpu_to_le32(YONDER_WIRE_ASK);
	yonder_placement_settle(conn, verdict);
}

/* Brings @segment's size down to what the server could give. */
static int segment_create(const struct yonder_descriptor *desc, const struct yonder_peer *peer,
			  struct yonder_wire_segment *segment, u32 min_size)
{
	struct yonder_wire_label label = {
		.object = segment->object,
		.serial = segment->serial,
		.nr = segment->nr,
		.size = segment->size,
		.min_size = cpu_to_le32(min_size),
		.space = segment->space,
		.home = desc->home,
	};
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_SEGMENT_CREATE, &label, yonder_io_deadline());
	char why[YONDER_WHY_SIZE] = "";
	struct yonder_wire_key key;
	int err;

	strscpy(label.name, desc->info.name, sizeof(label.name));
	if (desc->info.kind == YONDER_KIND_REGION)
		label.apart_from = cpu_to_le64(desc->apart_from);
	else
		label.node_size = cpu_to_le32(desc->node_size);
	rpc.flags = YONDER_RPC_ONCE | YONDER_RPC_UNKILLABLE;
	yonder_rpc_expect(&rpc, &key, sizeof(key));
	rpc.why = why;
	err = yonder_request(peer->conn, &rpc);
	if (!err)
		segment->size = key.size;
	if (err != -ENOMEM || !*why)
		return err;
	pr_warn_ratelimited("yonder: server %s is short of the memory that it lends: %s\n",
			    peer->server->name, why);
	return -ENOBUFS;
}

int yonder_placement_begin(const struct yonder_descriptor *desc, struct yonder_conn *home,
			   const struct yonder_peer *peer, struct yonder_wire_segment *segment,
			   struct yonder_wire_verdict *verdict)
{
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_SEGMENT_BEGIN, segment, yonder_io_deadline());
	u32 min_size = le32_to_cpu(segment->size);
	struct yonder_wire_segment begun;
	int err;

	segment->object = cpu_to_le64(desc->info.id);
	yonder_peer_name(peer, &segment->server);
	rpc.flags = YONDER_RPC_NO_ABANDON;
	yonder_rpc_expect(&rpc, &begun, sizeof(begun));
	err = yonder_request(home, &rpc);
	if (err)
		return err;
	segment->serial = begun.serial;
	segment->nr = begun.nr;
	segment->size = begun.size;
	*verdict = (struct yonder_wire_verdict) {
		.object = segment->object,
		.serial = segment->serial,
		.nr = segment->nr,
		.fate = cpu_to_le32(YONDER_WIRE_KEEP),
	};

	err = segment_create(desc, peer, segment, min_size);
	if (err)
		yonder_placement_abandon(home, peer->conn, verdict, false);
	return err;
}
