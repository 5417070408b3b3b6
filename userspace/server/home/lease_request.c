// SPDX-License-Identifier: GPL-2.0-only
/* Requests about leases: between the wire and the lease table. */

#include <yonder/wire/lease.h>

#include "format/node.h"
#include "home/home.h"

u32 range_to_wire(void *out, const struct yonder_fences *range, enum yonder_lease_mode mode)
{
	struct yonder_wire_range *wire = out;
	u8 *keys = (u8 *)(wire + 1);

	wire->from_len = cpu_to_le16(range->low.len);
	wire->to_len = cpu_to_le16(range->high.len);
	wire->mode = cpu_to_le32(mode);
	if (range->low.len)
		memcpy(keys, range->low.data, range->low.len);
	if (range->high.len)
		memcpy(keys + range->low.len, range->high.data, range->high.len);
	return sizeof(*wire) + range->low.len + range->high.len;
}

static int explain(struct request *req, int err)
{
	const char *name = descriptor(req->home)->name;

	switch (err) {
	case 0:
		return 0;
	case -EAGAIN:
		return refuse(req, EAGAIN, "another host has not let go of '%s' yet", name);
	case -EOWNERDEAD:
		return refuse(req, EOWNERDEAD, "the write log of '%s' has yet to be replayed",
			      name);
	case -EPERM:
		return refuse(req, EPERM, "'%s' was created with its leases off", name);
	case -EINVAL:
		return refuse(req, EINVAL, "the range is empty: it must start below its end");
	case -ENOSPC:
		return refuse(req, ENOSPC, "leases may cut '%s' into at most %d ranges", name,
			      LEASE_SPANS_MAX);
	default:
		return refuse(req, -err, "%s", strerror(-err));
	}
}

static int refuse_keys(struct request *req)
{
	return refuse(req, EINVAL, "keys must fill the request, and have at most %d bytes",
		      YONDER_KEY_MAX);
}

int serve_want(struct request *req)
{
	const struct yonder_wire_want *want = req->body;
	u32 len = le32_to_cpu(want->key_len), flags = le32_to_cpu(want->flags);

	if (len > YONDER_KEY_MAX || req->len != sizeof(*want) + len)
		return refuse_keys(req);
	return explain(req, lease_want(&req->home->leases, req->opener->holder, want->key, len,
				       flags & YONDER_WIRE_BEFORE, flags & YONDER_WIRE_WRITING,
				       req->server->now));
}

int serve_lease(struct request *req)
{
	const struct yonder_wire_lease *lease = req->body;
	u32 mode = le32_to_cpu(lease->range.mode);
	struct yonder_fences range = {
		.low = { (const u8 *)(lease + 1), le16_to_cpu(lease->range.from_len) },
		.high.len = le16_to_cpu(lease->range.to_len),
	};

	if (range.low.len > YONDER_KEY_MAX || range.high.len > YONDER_KEY_MAX ||
	    req->len != sizeof(*lease) + range.low.len + range.high.len)
		return refuse_keys(req);
	if (mode > YONDER_LEASE_EXCLUSIVE)
		return refuse(req, EINVAL, "there is no lease mode %u", mode);

	range.high.data = range.low.data + range.low.len;
	return explain(req, lease_take(&req->home->leases, req->opener->holder, &range, mode,
				       req->server->now));
}

int serve_activity(struct request *req)
{
	const struct yonder_wire_activity *activity = req->body;

	if (req->len % sizeof(*activity))
		return refuse(req, EINVAL, "the list ends in the middle of an entry");

	for (u32 i = 0; i < req->len / sizeof(*activity); i++) {
		struct home *home = home_find(req->server, le64_to_cpu(activity[i].object));
		struct opener *opener = home ? opener_find(home, req->session) : NULL;
		u32 flags = le32_to_cpu(activity[i].flags);

		if (!opener || !flags)
			continue;
		lease_touch(&home->leases, opener->holder, flags & YONDER_WIRE_WRITING,
			    req->server->now);
		home_mark_dirty(home);
	}
	return 0;
}

static bool add_holding(struct request *req, const struct lease_holder *holder,
			const struct lease_cell *cell, const struct yonder_fences *range)
{
	struct yonder_wire_holding *out;

	out = reply_add(req, ALIGN(sizeof(*out) + range->low.len + range->high.len, 8));
	if (!out)
		return false;
	out->client = cpu_to_le64(holder->client);
	out->flags = cpu_to_le32((holder->owner ? 0 : YONDER_WIRE_GONE) |
				 (cell->claim ? YONDER_WIRE_STICKY : 0));
	memcpy(out->host, holder->host, sizeof(out->host));
	range_to_wire(&out->range, range, cell->held);
	return true;
}

int serve_leases(struct request *req)
{
	const struct lease_table *table = &req->home->leases;
	const struct yonder_wire_page *page = req->body;
	struct lease_holder *holder;
	struct yonder_fences range;
	u32 at = 0;

	list_for_each_entry(holder, &table->holders, node) {
		for (u32 span = 0; span < table->spans;) {
			const struct lease_cell *cell = &holder->cells[span];

			span = lease_stretch(table, holder, span, &range);
			if (cell->held && at++ >= le32_to_cpu(page->first) &&
			    !add_holding(req, holder, cell, &range))
				return 0;
		}
	}
	return 0;
}

int serve_lock_exclusive(struct request *req)
{
	/* The exclusive locker could not ack a notice that needs it to drain. */
	if (req->home->dropping || req->home->move.mover)
		return explain(req, -EAGAIN);
	return explain(req, lease_lock_exclusive(&req->home->leases, req->opener->holder));
}

int serve_repair(struct request *req)
{
	const struct yonder_wire_object *object = descriptor(req->home);
	struct yonder_wire_id *epoch;

	if (req->home->leases.locker != req->opener->holder)
		return refuse(req, ESTALE, "'%s' is not locked by this host", object->name);
	home_set(req->home, object.epoch, cpu_to_le64(le64_to_cpu(object->epoch) + 1));
	epoch = reply_add(req, sizeof(*epoch));
	epoch->id = object->epoch;
	return 0;
}

int serve_unlock_exclusive(struct request *req)
{
	lease_unlock_exclusive(&req->home->leases, req->opener->holder);
	return 0;
}
