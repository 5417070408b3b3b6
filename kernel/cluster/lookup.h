/* SPDX-License-Identifier: GPL-2.0-only */
/* Finding objects. No one server knows them all, so every member is asked. */
#ifndef _YONDER_CLUSTER_LOOKUP_H
#define _YONDER_CLUSTER_LOOKUP_H

#include "cluster/peer.h"
#include "format/reply.h"

/* -EINVAL or -ENAMETOOLONG unless the YONDER_NAME_MAX + 1 bytes at @name hold a name. */
int yonder_name_check(const char *name, char *why);

/*
 * Check what @peer has said of an object, and fill in @desc. Its health is OK
 * if that is the home, and else LOST until the caller knows better.
 */
int yonder_descriptor_decode(struct yonder_descriptor *desc, const struct yonder_peer *peer,
			     const struct yonder_wire_object *wire, char *why);

/* Complete @desc, which is not from its home, by asking that; or find out why that fails. */
void yonder_descriptor_verify(struct yonder_descriptor *desc);

/**
 * yonder_home_search() - ask every server whether it is an object's home
 * @key: the object's id or, if that is zero, its name
 * @home: NULL, or on success that server, to be put
 * @desc: NULL, or room for what it says of the object
 *
 * Return: zero; -ENOENT if all deny it; -EHOSTDOWN if one did not answer; -EUCLEAN,
 * -EINTR or -ENOMEM.
 */
int yonder_home_search(const struct yonder_wire_name *key, struct yonder_peer *home,
		       struct yonder_descriptor *desc);

/*
 * Find @name, of @kind or with zero of any, and fail if a server that is down could have
 * it. Succeeds also if only segments of it are found: its health is then UNREACHABLE or LOST.
 */
int yonder_catalog_peek(const char *name, u32 kind, struct yonder_descriptor *desc, char *why);

/* yonder_catalog_peek(), but wait up to io_timeout for a server that is needed, and then fail. */
int yonder_catalog_find(const char *name, u32 kind, struct yonder_descriptor *desc, char *why);

/* Fail, naming the cause, unless the home has described the object. */
int yonder_catalog_need_home(const struct yonder_descriptor *desc, char *why);

/* Reach the home of @desc, or say why not. @home is to be put, whatever the result. */
int yonder_catalog_get_home(const struct yonder_descriptor *desc, struct yonder_peer *home,
			    char *why);

/* Send @rpc to the home of @desc, as yonder_ask() does. */
int yonder_catalog_ask_home(const struct yonder_descriptor *desc, struct yonder_rpc *rpc,
			    char *why);

#endif /* _YONDER_CLUSTER_LOOKUP_H */
