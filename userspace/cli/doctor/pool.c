// SPDX-License-Identifier: GPL-2.0-only
/* The pool as a whole: its free memory, its losses, and the health of its objects. */
#include <stdlib.h>
#include <sys/param.h>

#include "checks.h"

/* With less than this, a server may have no room for the segment that one large value needs. */
#define ROOM_MIN	(2ULL << 20)

static bool is_full(const struct yonder_server_info *server)
{
	return server->flags & YONDER_SERVER_CLOSED ||
	       server->free < MIN(ROOM_MIN, server->capacity / 4);
}

static void mend_full(struct exam *exam, const struct yonder_server_info *server)
{
	mend(exam, "%syonder server resize '%s' SIZE  # if its host can spare more", exam->sudo,
	     server->addr);
	mend(exam, "%syonder server add ADDR  # or lend from another host", exam->sudo);
	mend(exam, "yonder index list; yonder region list  # or find something to drop");
}

/* Servers that do not answer give no room, and have their own findings. */
void check_room(struct exam *exam, const struct yonder_server_info *servers, int nr)
{
	const struct yonder_server_info *first = NULL;
	uint64_t left = 0;
	bool room = false;

	for (const struct yonder_server_info *server = servers; server < servers + nr; server++) {
		if (!server->capacity)
			continue;
		if (!first)
			first = server;
		if (!(server->flags & YONDER_SERVER_CLOSED))
			left += server->free;
		room |= !is_full(server);
	}
	if (first && !room) {
		find(exam, VERDICT_FAULT, "room", "the pool is full: %s is left for new data",
		     text_size(left).text);
		mend_full(exam, first);
	}
	for (const struct yonder_server_info *server = servers; server < servers + nr; server++) {
		if (!room || !server->capacity || server->flags & YONDER_SERVER_CLOSED ||
		    !is_full(server))
			continue;
		find(exam, VERDICT_NOTE, "room",
		     "%s is full, so objects that were created --on it cannot grow", server->addr);
		mend_full(exam, server);
	}
}

void check_losses(struct exam *exam)
{
	struct yonder_server_info *lost;
	int nr = yonder_loss_list(&lost);

	if (nr < 0) {
		find(exam, VERDICT_FAULT, "loss", "cannot ask for losses: %s", yonder_error());
		mend(exam, "%sdmesg | grep yonder", exam->sudo);
		return;
	}
	for (int i = 0; i < nr; i++) {
		find(exam, VERDICT_FAULT, "loss", "the objects that were on %s are lost: %s",
		     lost[i].addr, lost[i].error);
		mend(exam, "%syonder doctor --accept-loss  # once they are restored or given up",
		     exam->sudo);
		if (strstr(lost[i].error, "came back empty"))
			mend(exam, "# or, before you drop anything, restart it on its old store");
	}
	free(lost);
}

/* Whether the pool still lists a server that has lost some of the object. Others are refused. */
static bool store_may_return(const struct yonder_object_info *info,
			     const struct yonder_server_info *servers, int nr_servers)
{
	struct yonder_share *shares;
	bool listed = false;
	int nr;

	if (info->health == YONDER_HEALTH_LOST) {
		for (int i = 0; i < nr_servers; i++)
			listed |= !strcmp(servers[i].addr, info->home);
		return listed;
	}
	nr = yonder_object_shares(info->name, &shares);
	if (nr < 0)
		return true;
	for (int i = 0; i < nr; i++)
		listed |= shares[i].health == YONDER_HEALTH_LOST && shares[i].addr[0];
	free(shares);
	return listed;
}

static void report_object(struct exam *exam, const struct yonder_object_info *info,
			  const struct yonder_server_info *servers, int nr_servers)
{
	const char *kind = info->kind == YONDER_KIND_INDEX ? "index" : "region";

	if (info->health == YONDER_HEALTH_UNREACHABLE) {
		find(exam, VERDICT_FAULT, "objects",
		     "%s '%s' cannot be reached: a server that holds some of it does not answer",
		     kind, info->name);
		mend(exam, "yonder %s info %s  # names its servers", kind, info->name);
		return;
	}
	if (info->health == YONDER_HEALTH_DAMAGED) {
		find(exam, VERDICT_FAULT, "objects",
		     "%s '%s' is damaged: a server has lost part of it", kind, info->name);
		mend(exam, "yonder %s info %s  # shows how much; what is left can still be read",
		     kind, info->name);
	} else {
		find(exam, VERDICT_FAULT, "objects", "%s '%s' is lost with its home", kind,
		     info->name);
	}
	mend(exam, "%syonder %s drop %s  # %sthen restore it", exam->sudo, kind, info->name,
	     store_may_return(info, servers, nr_servers) ?
	     "unless the old store can be put back; " : "");
}

/* Hosts of 0.1.0 could do this if they listed different servers; so can an old copy of a store. */
static void report_twins(struct exam *exam, const struct yonder_object_info *a,
			 const struct yonder_object_info *b)
{
	find(exam, VERDICT_FAULT, "objects", "two objects are named '%s', on %s and on %s", a->name,
	     a->home, b->home);
	mend(exam, "# copy out and drop the one that 'info' shows; the other then has the name");
}

void check_objects(struct exam *exam, const struct yonder_server_info *servers, int nr_servers)
{
	struct yonder_object_info *objects;
	int nr, healthy = 0;
	bool partial;

	nr = yonder_object_list(0, &objects, &partial);
	if (nr < 0) {
		find(exam, VERDICT_FAULT, "objects", "cannot list the objects: %s", yonder_error());
		mend(exam, "%sdmesg | grep yonder", exam->sudo);
		return;
	}
	if (partial)
		find(exam, VERDICT_NOTE, "objects", "some objects may not have been checked: %s",
		     yonder_error());
	for (int i = 0; i < nr; i++) {
		if (i && !strcmp(objects[i - 1].name, objects[i].name))
			report_twins(exam, &objects[i - 1], &objects[i]);
		else if (objects[i].health == YONDER_HEALTH_OK)
			healthy++;
		else
			report_object(exam, &objects[i], servers, nr_servers);
	}
	if (!partial && healthy == nr)
		find(exam, VERDICT_OK, "objects", "of %d objects, none is damaged or lost", nr);
	free(objects);
}
