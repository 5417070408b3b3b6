/* SPDX-License-Identifier: GPL-2.0-only */
/* Catching up with a home, or with segments, that may have moved. */
#ifndef _YONDER_OBJECT_FOLLOW_H
#define _YONDER_OBJECT_FOLLOW_H

#include "object/object.h"

/**
 * yonder_home_search() - ask every server whether it is an object's home
 * @key: the object's id or, if that is zero, its name
 * @home: on success, that server, to be put
 * @found: NULL, or room for what it says of the object
 *
 * Return: zero; -ENOENT if all deny it; -EHOSTDOWN if one did not answer; -EINTR
 * or -ENOMEM.
 */
int yonder_home_search(const struct yonder_wire_name *key, struct yonder_peer *home,
		       struct yonder_wire_object *found);

/* The same, filling in @desc. */
int yonder_descriptor_search(const struct yonder_wire_name *key, struct yonder_descriptor *desc);

/* Like yonder_peer_find(), with -EHOSTDOWN and a sentence in @why for all but -EIO. */
int yonder_holder_find(const struct yonder_wire_server *name, struct yonder_peer *peer, char *why);

#endif /* _YONDER_OBJECT_FOLLOW_H */
