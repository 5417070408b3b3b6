/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _YONDERD_OPTIONS_H
#define _YONDERD_OPTIONS_H

#include <sys/socket.h>

#include "control/server.h"
#include "rdma/nic.h"

#define EXIT_USAGE	2
#define EXIT_TROUBLE	3

struct options {
	struct sockaddr_storage addr;
	struct store_config store;
	enum locks_place locks;
	int numa;			/* negative: the NIC's node */
	bool no_auth;
	struct server_config config;
};

/* Exits after --help, --version or a mistake. */
void options_parse(struct options *options, int argc, char **argv);

#endif /* _YONDERD_OPTIONS_H */
