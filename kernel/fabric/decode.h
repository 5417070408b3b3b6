/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Checking what a server says of itself and of its failures. These are pure
 * functions, so they also compile in userspace, where they are fuzzed.
 */
#ifndef _YONDER_FABRIC_DECODE_H
#define _YONDER_FABRIC_DECODE_H

#include <yonder/wire/session.h>

#include "fabric/conn.h"

/* The status in @header: zero, or a negative error number that is safe to pass on. */
int yonder_status_decode(const struct yonder_wire_header *header);

/* Fill the YONDER_WHY_SIZE bytes at @why with a sentence fit for a log or a terminal. */
void yonder_why_decode(char *why, const char *body, u32 len);

/* Decode the @welcome of a server that was asked for @lanes. Returns its fault, or NULL. */
const char *yonder_welcome_decode(struct yonder_conn_info *info, struct yonder_link *link,
				  const struct yonder_wire_welcome *welcome, u32 lanes);

#endif /* _YONDER_FABRIC_DECODE_H */
