/* SPDX-License-Identifier: GPL-2.0-only */
/* Doing what servers ask of this host. */
#ifndef _YONDER_OBJECT_NOTICE_H
#define _YONDER_OBJECT_NOTICE_H

#include "cluster/server.h"

/* Obey any notice but EVACUATE that has come on @conn. Returns the status for its ack. */
int yonder_object_notice(struct yonder_conn *conn, struct yonder_message *msg);

#endif /* _YONDER_OBJECT_NOTICE_H */
