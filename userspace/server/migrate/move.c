// SPDX-License-Identifier: GPL-2.0-only
/*
 * The home's part in a move, of one of its segments or of itself. Nothing of it
 * is stored until the commit, so a restart cancels it.
 */

#include "migrate/migrate.h"

static int begin(struct request *req, const struct yonder_wire_server *to)
{
	struct home *home = req->home;

	if (!to->id || !wire_string_ok(to->addr))
		return refuse(req, EINVAL, "the move names no server");
	if (home->move.mover || home->leases.locker || home->creator || home->dropping)
		return refuse(req, EAGAIN, "'%s' is being moved, checked, made or dropped",
			      descriptor(home)->name);
	/* Emptying the log may take a new segment, which a move would hold up. */
	if (home_log_recall(home))
		return refuse(req, EAGAIN, "the write log of '%s' has yet to be applied",
			      descriptor(home)->name);

	home_set(home, last_serial, cpu_to_le64(le64_to_cpu(home->record->last_serial) + 1));
	home->move = (struct move){
		.mover = req->session,
		.serial = home->record->last_serial,
		.to = *to,
	};
	return 0;
}

static int begin_segment(struct request *req, const struct yonder_wire_segment *wanted)
{
	const struct yonder_wire_segment *segment = table_committed(req->home, wanted->nr);
	int err;

	if (!segment || segment->serial != wanted->serial)
		return refuse(req, ESTALE, "'%s' no longer has that segment",
			      descriptor(req->home)->name);
	if (segment->server.id == wanted->server.id)
		return refuse(req, EINVAL, "the segment is on that server already");
	err = begin(req, &wanted->server);
	if (!err)
		req->home->move.nr = segment->nr;
	return err;
}

static int refuse_unsettled(struct request *req)
{
	return refuse(req, EAGAIN, "'%s' is growing or shrinking", descriptor(req->home)->name);
}

static int begin_home(struct request *req, const struct yonder_wire_server *to)
{
	if (le64_to_cpu(to->id) == req->server->id)
		return refuse(req, EINVAL, "the home is on that server already");
	return table_is_settled(req->home) ? begin(req, to) : refuse_unsettled(req);
}

static int begin_whole(struct request *req, const struct yonder_wire_server *to)
{
	struct home *home = req->home;
	int err = begin_home(req, to);

	if (err)
		return err;
	home->move.whole = true;
	home_set(home, last_serial, cpu_to_le64(move_copy_serial(&home->move, table_length(home))));
	return 0;
}

int serve_move_begin(struct request *req)
{
	const struct yonder_wire_segment *wanted = req->body;
	bool whole = le32_to_cpu(wanted->nr) == YONDER_WIRE_WHOLE;
	int err = whole ? begin_whole(req, &wanted->server) : begin_segment(req, wanted);
	const struct yonder_wire_object *object = descriptor(req->home);
	struct yonder_wire_label *label;
	struct yonder_wire_move *reply;

	if (err)
		return err;
	reply = reply_add(req, sizeof(*reply));
	reply->epoch = object->epoch;
	label = &reply->label;
	label->object = object->id;
	label->serial = req->home->move.serial;
	label->home = object->home;
	memcpy(label->name, object->name, sizeof(object->name));
	if (is_region(req->home))
		label->apart_from = object->apart_from;
	else
		label->node_size = object->node_size;
	return 0;
}

static int check_mover(struct request *req, __le64 serial)
{
	const struct move *move = &req->home->move;

	if (move->mover == req->session && move->serial == serial)
		return 0;
	return refuse(req, ESTALE, "the move of '%s' has been given up",
		      descriptor(req->home)->name);
}

/* A host that maps the store uses no key, so only its own clock can stop it. */
static bool lost_holders_have_expired(const struct home *home)
{
	struct lease_holder *holder;

	list_for_each_entry(holder, &home->leases.holders, node)
		if (!holder->owner && !holder->flushed &&
		    home->object->server->now < holder->expires)
			return false;
	return true;
}

int serve_move_recall(struct request *req)
{
	const struct yonder_wire_verdict *verdict = req->body;
	int err = check_mover(req, verdict->serial);
	struct home *home = req->home;

	if (err)
		return err;
	if (home->move.whole)
		return refuse(req, EINVAL, "what moves whole is recalled by having its home leave");
	if (!home->move.paused) {
		home->move.paused = true;
		home_set(home, table_version,
			 cpu_to_le64(le64_to_cpu(home->record->table_version) + 1));
		home_notify_all(home, YONDER_NOTICE_RECALL, le32_to_cpu(home->move.nr));
	}
	home->move.recalled = !home->forgetting && lost_holders_have_expired(home);
	if (home->move.recalled)
		return 0;
	return refuse(req, EAGAIN, "a host has not let go of '%s' yet", descriptor(home)->name);
}

int serve_move_commit(struct request *req)
{
	const struct yonder_wire_verdict *verdict = req->body;
	int err = check_mover(req, verdict->serial);
	struct home *home = req->home;
	struct move *move = &home->move;

	if (err)
		return err;
	if (!move->recalled)
		return refuse(req, EINVAL, "hosts may still be using what is to move");
	if (move->of_home)
		return migration_depart(home) ? refuse(req, ENOMEM, "the store is full") : 0;
	table_commit_move(home, move->nr, move->serial, &move->to);
	home_end_move(home);
	return 0;
}

int serve_move_cancel(struct request *req)
{
	if (req->home->move.mover == req->session)
		home_end_move(req->home);
	return 0;
}

static int begin_leaving(struct request *req, const struct yonder_wire_server *to)
{
	struct home *home = req->home;
	struct move *move = &home->move;
	bool begun = move->mover == req->session && move->to.id == to->id;
	struct opener *opener;
	int err;

	if (begun && move->of_home)
		return 0;
	if (begun && move->whole)
		err = table_is_settled(home) ? 0 : refuse_unsettled(req);
	else
		err = begin_home(req, to);
	if (err)
		return err;

	move->of_home = true;
	move->left_at = req->server->now;
	list_for_each_entry(opener, &home->openers, home_node) {
		if (!opener->evicted)
			opener_notify(opener, YONDER_NOTICE_REOPEN, 0, NULL, 0);
		opener->evicted = true;
	}
	return 0;
}

int serve_home_leave(struct request *req)
{
	const struct yonder_wire_migration *migration = req->body;
	int err = begin_leaving(req, &migration->home);
	struct yonder_wire_chunk *reply;
	struct home *home = req->home;
	struct move *move = &home->move;

	if (err)
		return err;
	/* The openers' leases rest on heartbeats that the new home would not hear. */
	if (!list_empty(&home->openers) ||
	    (move->whole && !move->recalled && !lost_holders_have_expired(home)))
		return refuse(req, EAGAIN, "a host has not let go of '%s' yet",
			      descriptor(home)->name);

	home_extend_leases(home);
	if (!move->image)
		move->image = image_pack(home, &move->to, &move->len);
	if (!move->image)
		return refuse_nomem(req);
	move->recalled = true;
	reply = reply_add(req, sizeof(*reply));
	reply->object = migration->object;
	reply->serial = move->serial;
	reply->total = cpu_to_le32(move->len);
	return 0;
}

int serve_home_read(struct request *req)
{
	const struct yonder_wire_chunk *at = req->body;
	const struct move *move = &req->home->move;
	u32 offset = le32_to_cpu(at->offset), len;
	int err = check_mover(req, at->serial);
	struct yonder_wire_chunk *reply;

	if (err)
		return err;
	if (!move->image || offset >= move->len)
		return refuse(req, EINVAL, "the image has no byte %u", offset);
	len = min_t(u32, move->len - offset, YONDER_WIRE_CHUNK_MAX);
	reply = reply_add(req, sizeof(*reply) + len);
	reply->object = at->object;
	reply->serial = at->serial;
	reply->total = cpu_to_le32(move->len);
	reply->offset = at->offset;
	memcpy(reply->bytes, (u8 *)move->image + offset, len);
	return 0;
}
