/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _YONDER_CLUSTER_ADDRESS_H
#define _YONDER_CLUSTER_ADDRESS_H

#include <linux/socket.h>
#include <yonder/members.h>

/* Two addresses are the same if their names are. */
struct yonder_address {
	struct sockaddr_storage addr;
	char name[YONDER_ADDR_SIZE];
};

/* Reads @len bytes of "ADDR[:PORT]". -EINVAL comes with a sentence in @why. */
int yonder_address_parse(const char *text, size_t len, struct yonder_address *address, char *why);

void yonder_endpoint_of(const struct sockaddr_storage *addr, struct yonder_wire_endpoint *endpoint);

/* Writes what yonder_address_parse() reads, in YONDER_ADDR_SIZE bytes. */
void yonder_endpoint_name(const struct yonder_wire_endpoint *endpoint, char *name);

#endif /* _YONDER_CLUSTER_ADDRESS_H */
