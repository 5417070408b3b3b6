/* SPDX-License-Identifier: GPL-2.0-only */
/* Doing what servers ask of this host. */
#ifndef _YONDER_OBJECT_NOTICE_H
#define _YONDER_OBJECT_NOTICE_H

#include "cluster/server.h"

int yonder_notice(struct yonder_server *server, struct yonder_conn *conn,
		  struct yonder_message *msg);

#endif /* _YONDER_OBJECT_NOTICE_H */
