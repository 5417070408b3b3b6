/* SPDX-License-Identifier: GPL-2.0-only */
/* Joins the pool's objects to the trees that they hold. */
#ifndef _YONDER_API_INDEX_H
#define _YONDER_API_INDEX_H

#include "api/file.h"
#include "object/object.h"

/* @desc has the name, lease policy, owner and mode. */
int yonder_index_create(struct yonder_descriptor *desc, const char *on, char *why);

/* May give an ERR_PTR(). */
struct yonder_index *yonder_index_open(const struct yonder_descriptor *desc, char *why);
void yonder_index_close(struct yonder_index *index);

#endif /* _YONDER_API_INDEX_H */
