/* SPDX-License-Identifier: GPL-2.0-only */
/* What doctor looks at: a file for each subject. */
#ifndef YONDER_CLI_CHECKS_H
#define YONDER_CLI_CHECKS_H

#include <yonder.h>

#include "exam.h"

#define KEY_FILE	"/etc/yonder/pool.key"

/* module.c. Returns whether the module can be asked about its servers. */
bool check_module(struct exam *exam);

/* memlock.c. @lend is the size that a server here is to lend, or zero. */
void check_memlock(struct exam *exam, uint64_t lend);

/* rdma.c. @wanted_on is an interface that needs a device, or empty. */
void check_rdma(struct exam *exam, const char *wanted_on);
/* The interface of the default route, or else of any route. */
struct phrase likely_netdev(void);
void mend_with_soft_roce(struct exam *exam, const char *netdev);
void mend_iwarp(struct exam *exam, const char *device);

/* server.c */
void check_server(struct exam *exam, const struct yonder_server_info *server);
/* The interface that leads to @server, if the module has found no RDMA device on it; or empty. */
struct phrase bare_netdev(const struct yonder_server_info *server);

/* pool.c: what concerns the servers together. */
void check_room(struct exam *exam, const struct yonder_server_info *servers, int nr);
void check_losses(struct exam *exam);
void check_objects(struct exam *exam, const struct yonder_server_info *servers, int nr_servers);

#endif
