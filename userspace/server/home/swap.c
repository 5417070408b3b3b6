// SPDX-License-Identifier: GPL-2.0-only
/* Keeping a region that is for swap off the hosts that swap to it, where it would deadlock. */

#include <yonder/wire/move.h>

#include "home/home.h"

static struct yonder_store_user user_at(const char *host, const char *addr)
{
	return (struct yonder_store_user){
		.host = cpu_to_le64(xxh64(host, strlen(host), 0)),
		.addr = cpu_to_le64(xxh64(addr, address_len(addr), 0)),
	};
}

void home_note_user(struct home *home, const struct session *session, bool creator)
{
	struct yonder_store_object record = *home->record;

	if (!is_region(home) || !(le32_to_cpu(record.object.placement) & YONDER_WIRE_SWAP))
		return;
	*(creator ? &record.creator : &record.writer) = user_at(session->hello.host, session->peer);
	home_write(home, &record);
}

/* A name finds a host that has several addresses, unless it is one that many hosts have. */
static bool same_host(const struct server *server, const struct yonder_store_user *user,
		      const struct yonder_store_user *other)
{
	return user->addr == other->addr ||
	       (user->host == other->host && user->host != user_at(server->config->host, "").host);
}

int serve_home_fits(struct request *req)
{
	const struct yonder_store_object *record = req->home->record;
	const struct yonder_wire_fit *fit = req->body;
	struct yonder_store_user there;

	if (!wire_string_ok(fit->addr) || !wire_string_ok(fit->host))
		return refuse(req, EINVAL, "the address or the host's name has no end");
	if (!is_region(req->home))
		return 0;
	there = user_at(fit->host, fit->addr);
	if (same_host(req->server, &record->creator, &there) ||
	    same_host(req->server, &record->writer, &there))
		return refuse(req, EDEADLK, "that host swaps to '%s'", record->object.name);
	return 0;
}
