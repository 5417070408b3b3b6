/* SPDX-License-Identifier: GPL-2.0-only */
/* Replaying the write logs of indexes that no host has come for, when their homes ask. */
#ifndef _YONDER_ADMIN_ORPHAN_H
#define _YONDER_ADMIN_ORPHAN_H

#include "object/object.h"

typedef struct yonder_object *(*yonder_open_fn)(const struct yonder_descriptor *desc, char *why);

void yonder_orphans_start(yonder_open_fn open);
void yonder_orphans_stop(void);

/* Obey a YONDER_NOTICE_REPLAY, in the background. */
int yonder_orphan_notice(const struct yonder_message *msg);

#endif /* _YONDER_ADMIN_ORPHAN_H */
