// SPDX-License-Identifier: GPL-2.0-only

#include "cluster/reap.h"
#include "cluster/server.h"

/* Others lose what they have in flight with a connection, so it gets this long to answer. */
#define SILENCE_MS	1000
/* A wait that is over by then has no quarrel with any connection. */
#define HURRY_AFTER	(HZ / 4)

void yonder_reap_hurry(void)
{
	struct yonder_server *server;
	struct yonder_conn *conn;
	unsigned int slot;

	for (slot = 0; (server = yonder_server_next(&slot)); slot++) {
		conn = yonder_server_conn(server);
		if (conn)
			yonder_conn_watch(conn, SILENCE_MS);
		yonder_conn_put(conn);
		yonder_server_put(server);
	}
}

void yonder_reap_wait(bool (*in_flight)(void *arg), void *arg)
{
	while (!wait_event_timeout(yonder_event_wq, !in_flight(arg), HURRY_AFTER))
		yonder_reap_hurry();
}

static bool issuer_in_flight(void *issuer)
{
	return yonder_issuer_abandon(issuer);
}

void yonder_reap(struct yonder_issuer *issuer)
{
	yonder_reap_wait(issuer_in_flight, issuer);
}
