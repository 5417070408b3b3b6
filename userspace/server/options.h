/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _YONDERD_OPTIONS_H
#define _YONDERD_OPTIONS_H

#include "rdma/transport.h"

#define EXIT_USAGE	2
#define EXIT_TROUBLE	3

struct options {
	struct transport_config transport;
	struct store_config store;
	char store_name[sizeof("yonderd-") + YONDER_ADDR_SIZE];	/* of the default store */
	int numa;			/* negative: the NIC's node */
	bool no_auth;
	bool drain_if_unsaved;
	struct server_config config;
};

/* Parse the command line. Exits after --help, --version or a mistake. */
void options_parse(struct options *options, int argc, char **argv);

#endif /* _YONDERD_OPTIONS_H */
