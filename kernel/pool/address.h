/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _YONDER_ADDRESS_H
#define _YONDER_ADDRESS_H

#include <linux/socket.h>
#include <linux/yonder.h>

/* Two addresses are the same if their names are. */
struct yonder_address {
	struct sockaddr_storage addr;
	char name[YONDER_ADDR_SIZE];
};

/* Reads @len bytes of "ADDR[:PORT]". -EINVAL comes with a sentence in @why. */
int yonder_address_parse(const char *text, size_t len, struct yonder_address *address, char *why);

#endif /* _YONDER_ADDRESS_H */
