/* SPDX-License-Identifier: GPL-2.0-only */
/* A server's address as text, as the wire has it, and as the connection manager takes it. */
#ifndef _YONDER_CLUSTER_ADDRESS_H
#define _YONDER_CLUSTER_ADDRESS_H

#include <linux/socket.h>
#include <yonder/members.h>

/* Read "ADDR[:PORT]". -EINVAL comes with a sentence in @why. */
int yonder_endpoint_parse(const char *text, struct yonder_wire_endpoint *endpoint, char *why);

/* Write what yonder_endpoint_parse() reads, in YONDER_ADDR_SIZE bytes. */
void yonder_endpoint_name(const struct yonder_wire_endpoint *endpoint, char *name);

/* Fill in @addr, which is zeroed. */
void yonder_endpoint_sockaddr(const struct yonder_wire_endpoint *endpoint,
			      struct sockaddr_storage *addr);

#endif /* _YONDER_CLUSTER_ADDRESS_H */
