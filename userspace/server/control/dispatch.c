// SPDX-License-Identifier: GPL-2.0-only
/* Checking requests, and handing each to its layer. */

#include <yonder/wire/dax.h>
#include <yonder/wire/lease.h>
#include <yonder/wire/log.h>

#include "control/control.h"
#include "dax/dax.h"

enum {
	LONGER	= BIT(0),	/* the handler checks what follows the fixed part */
	HOME	= BIT(1),	/* it starts with the id of an object whose home this is */
	INDEX	= BIT(2),	/* which is an index that the sender has open */
	LEAVING	= BIT(3),	/* and which may be on its way to another server */
	EARLY	= BIT(4),	/* and which another host may still be creating */
};

struct handler {
	request_handler *serve;
	u32 len;
	u32 flags;
};

#define BODY(name)	sizeof(struct yonder_wire_##name)

static const struct handler handlers[] = {
	[YONDER_REQ_HELLO]		= { serve_hello, BODY(hello) },
	[YONDER_REQ_AUTH]		= { serve_auth, BODY(auth) },
	[YONDER_REQ_STATUS]		= { serve_status },
	[YONDER_REQ_FENCE]		= { serve_fence, BODY(id) },
	[YONDER_REQ_LOOKUP]		= { serve_lookup, BODY(name) },
	[YONDER_REQ_LIST]		= { serve_list, BODY(id) },
	[YONDER_REQ_RESERVE]		= { serve_reserve, BODY(name) },
	[YONDER_REQ_RECHECK]		= { serve_recheck, BODY(name) },
	[YONDER_REQ_UNRESERVE]		= { serve_unreserve, BODY(name) },
	[YONDER_REQ_MEMBERS]		= { serve_members },
	[YONDER_REQ_SET_MEMBERS]	= { serve_set_members, BODY(set_members) },

	[YONDER_REQ_CREATE]		= { serve_create, BODY(object) },
	[YONDER_REQ_COMMIT]		= { serve_commit, BODY(commit), HOME },
	[YONDER_REQ_DROP]		= { serve_drop, BODY(id) },
	[YONDER_REQ_SETATTR]		= { serve_setattr, BODY(setattr), HOME },
	[YONDER_REQ_RESIZE]		= { serve_resize, BODY(resize), HOME },
	[YONDER_REQ_OPEN]		= { serve_open, BODY(open), HOME },
	[YONDER_REQ_CLOSE]		= { serve_close, BODY(close), HOME | LEAVING },
	[YONDER_REQ_TABLE]		= { serve_table, BODY(page), HOME | LEAVING },
	[YONDER_REQ_SEGMENT_BEGIN]	= { serve_segment_begin, BODY(segment), HOME },
	[YONDER_REQ_SEGMENT_COMMIT]	= { serve_segment_commit, BODY(segment), HOME },
	[YONDER_REQ_SEGMENT_RETIRE]	= { serve_segment_retire, BODY(verdict),
					    HOME | LEAVING | EARLY },
	[YONDER_REQ_WANT]		= { serve_want, BODY(want), HOME | INDEX | LONGER },
	[YONDER_REQ_LEASE]		= { serve_lease, BODY(lease), HOME | INDEX | LONGER },
	[YONDER_REQ_LEASES]		= { serve_leases, BODY(page), HOME | LEAVING },
	[YONDER_REQ_ACTIVITY]		= { serve_activity, 0, LONGER },
	[YONDER_REQ_LOCK_EXCLUSIVE]	= { serve_lock_exclusive, BODY(id), HOME | INDEX },
	[YONDER_REQ_REPAIR]		= { serve_repair, BODY(id), HOME | INDEX },
	[YONDER_REQ_UNLOCK_EXCLUSIVE]	= { serve_unlock_exclusive, BODY(id),
					    HOME | INDEX },
	[YONDER_REQ_LOG_OPEN]		= { serve_log_open, BODY(log_open), HOME | INDEX },
	[YONDER_REQ_LOG_TRIM]		= { serve_log_trim, BODY(log_trim),
					    HOME | INDEX | LEAVING },
	[YONDER_REQ_LOG_SPEND]		= { serve_log_spend, BODY(id), HOME | INDEX | LEAVING },
	[YONDER_REQ_LOG_CLOSE]		= { serve_log_close, BODY(id), HOME | INDEX | LEAVING },
	[YONDER_REQ_LOG_CLAIM]		= { serve_log_claim, BODY(id), HOME | INDEX },
	[YONDER_REQ_LOG_UNCLAIM]	= { serve_log_unclaim, BODY(id), HOME | INDEX | LEAVING },

	[YONDER_REQ_SEGMENT_CREATE]	= { serve_segment_create, BODY(label) },
	[YONDER_REQ_SEGMENT_SETTLE]	= { serve_segment_settle, BODY(verdict) },
	[YONDER_REQ_KEYS]		= { serve_keys, BODY(page), LONGER },
	[YONDER_REQ_ALLOC]		= { serve_alloc, BODY(alloc) },
	[YONDER_REQ_FREE]		= { serve_free, BODY(free), LONGER },
	[YONDER_REQ_BITMAP]		= { serve_bitmap, BODY(bitmap) },
	[YONDER_REQ_PURGE]		= { serve_purge, BODY(id) },

	[YONDER_REQ_DRAIN]		= { serve_drain, BODY(drain) },
	[YONDER_REQ_LEND]		= { serve_lend, BODY(id) },
	[YONDER_REQ_MOVE_BEGIN]		= { serve_move_begin, BODY(segment), HOME },
	[YONDER_REQ_MOVE_RECALL]	= { serve_move_recall, BODY(verdict), HOME },
	[YONDER_REQ_MOVE_COMMIT]	= { serve_move_commit, BODY(verdict), HOME | LEAVING },
	[YONDER_REQ_MOVE_CANCEL]	= { serve_move_cancel, BODY(verdict), HOME | LEAVING },
	[YONDER_REQ_SEGMENT_CLAIM]	= { serve_segment_claim, BODY(verdict) },
	[YONDER_REQ_SEGMENT_FREEZE]	= { serve_segment_freeze, BODY(verdict) },
	[YONDER_REQ_SEGMENT_MARK]	= { serve_segment_mark, BODY(chunk), LONGER },
	[YONDER_REQ_HOME_FITS]		= { serve_home_fits, BODY(fit), HOME },
	[YONDER_REQ_HOME_EXPECT]	= { serve_home_expect },
	[YONDER_REQ_HOME_LEAVE]		= { serve_home_leave, BODY(migration), HOME | LEAVING },
	[YONDER_REQ_HOME_READ]		= { serve_home_read, BODY(chunk), HOME | LEAVING },
	[YONDER_REQ_HOME_WRITE]		= { serve_home_write, BODY(chunk), LONGER },
	[YONDER_REQ_HOME_RETIRE]	= { serve_home_retire, BODY(verdict) },
	[YONDER_REQ_HOME_SETTLE]	= { serve_home_settle, BODY(verdict) },
	[YONDER_REQ_MIGRATION]		= { serve_migration },
	[YONDER_REQ_RELABEL]		= { serve_relabel, BODY(migration) },

	[YONDER_REQ_TASK]		= { serve_task, BODY(task) },

	[YONDER_REQ_PROBE]		= { serve_probe },
	[YONDER_REQ_ATTACH]		= { serve_attach, BODY(probe) },
	[YONDER_REQ_MAP]		= { serve_map, BODY(map) },
	[YONDER_REQ_UNMAP]		= { serve_unmap, BODY(map) },
	[YONDER_REQ_UNMAP_OLD]		= { serve_unmap_old },
	[YONDER_REQ_WRITE_OFF]		= { serve_write_off, BODY(host) },
};

static int find_subject(struct request *req, u32 flags)
{
	const struct yonder_wire_id *object = req->body;
	struct home *home = home_find(req->server, le64_to_cpu(object->id));

	if (!home || (home->creator && home->creator != req->session && !(flags & EARLY)))
		return migration_refuse(req, le64_to_cpu(object->id));
	req->home = home;
	req->opener = opener_find(home, req->session);
	/* Hold it until the move ends, unless it is an opener's: the move waits for that. */
	if (home_is_leaving(home) && !(flags & LEAVING))
		return refuse(req, req->opener || req->late ? EREMOTE : EAGAIN,
			      "the home of '%s' is moving", descriptor(home)->name);
	if (!(flags & INDEX))
		return 0;
	if (!req->opener || is_region(home))
		return refuse(req, EBADF, "'%s' is not an open index", descriptor(home)->name);
	home_mark_dirty(home);
	return 0;
}

int dispatch(struct request *req)
{
	u8 op = req->op;
	const struct handler *handler = op < ARRAY_SIZE(handlers) ? &handlers[op] : NULL;

	if (!handler || !handler->serve)
		return refuse(req, EOPNOTSUPP, "this server knows no request %u", op);
	if (req->len < handler->len || (req->len > handler->len && !(handler->flags & LONGER)))
		return refuse(req, EINVAL, "request %u takes %u bytes, not %u", op, handler->len,
			      req->len);
	if (handler->flags & HOME) {
		int err = find_subject(req, handler->flags);

		if (err)
			return err;
	}
	return handler->serve(req);
}
