/* SPDX-License-Identifier: GPL-2.0-only */
/* The ioctls that manage servers and objects. Each works on a copy of its argument. */
#ifndef _YONDER_API_MANAGE_H
#define _YONDER_API_MANAGE_H

#include <linux/string.h>
#include <linux/yonder.h>

#define yonder_is_zero(field)	(!memchr_inv(&(field), 0, sizeof(field)))

int yonder_manage_version(struct yonder_version *version);
int yonder_manage_server(struct yonder_server_change *change, bool add);
int yonder_manage_store(struct yonder_server_store *store, unsigned int cmd);
int yonder_manage_list_servers(struct yonder_list *list);
int yonder_manage_list_losses(struct yonder_list *list);
int yonder_manage_accept_loss(struct yonder_accept_loss *accept);
int yonder_manage_create(struct yonder_create *create);
int yonder_manage_list(struct yonder_list *list);
int yonder_manage_info(struct yonder_info *info);
int yonder_manage_drop(struct yonder_drop *drop);
int yonder_manage_setattr(struct yonder_setattr *attr);
int yonder_manage_attach(struct yonder_attach *attach);
int yonder_manage_detach(struct yonder_attach *attach);
int yonder_manage_list_disks(struct yonder_list *list);

#endif /* _YONDER_API_MANAGE_H */
