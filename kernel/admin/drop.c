// SPDX-License-Identifier: GPL-2.0-only
/* Dropping an object, and changing who owns it. */

#include "admin/catalog.h"
#include "cluster/members.h"
#include "cluster/sync.h"

int yonder_catalog_drop(const struct yonder_descriptor *desc, char *why)
{
	struct yonder_wire_id id = { .id = cpu_to_le64(desc->info.id) };
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_DROP, &id, yonder_io_deadline());
	struct yonder_members *members = yonder_members_get();
	int err = 0;

	if (!members)
		return -ENOMEM;
	if (desc->info.health == YONDER_HEALTH_OK)
		err = yonder_catalog_ask_home(desc, &rpc, why);
	if (!err || err == -ENOENT) {
		/* A server that is down keeps its share, which then shows as a lost object. */
		rpc.op = YONDER_REQ_PURGE;
		rpc.flags = YONDER_RPC_NO_ABANDON;
		rpc.deadline = yonder_io_deadline();
		yonder_ask_all(members, 0, &rpc, NULL);
		yonder_alloc_note_free();
		yonder_members_sync(NULL);
		why[0] = '\0';
		err = 0;
	}
	yonder_members_put(members);
	return err;
}

int yonder_catalog_setattr(const struct yonder_descriptor *desc, u32 uid, u32 gid, u32 mode,
			   char *why)
{
	struct yonder_wire_setattr attr = {
		.object = cpu_to_le64(desc->info.id),
		.uid = cpu_to_le32(uid),
		.gid = cpu_to_le32(gid),
		.mode = cpu_to_le32(mode),
	};
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_SETATTR, &attr, yonder_io_deadline());

	return yonder_catalog_ask_home(desc, &rpc, why);
}
