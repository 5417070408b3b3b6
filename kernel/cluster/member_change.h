/* SPDX-License-Identifier: GPL-2.0-only */
/* Changing the members for the whole pool. <linux/yonder.h> has the errors. */
#ifndef _YONDER_CLUSTER_MEMBER_CHANGE_H
#define _YONDER_CLUSTER_MEMBER_CHANGE_H

#include <linux/types.h>

int yonder_members_add(const char *address, char *why);
int yonder_members_remove(const char *address, bool force, char *why);
int yonder_members_accept_loss(char *why);

#endif /* _YONDER_CLUSTER_MEMBER_CHANGE_H */
