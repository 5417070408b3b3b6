/* SPDX-License-Identifier: GPL-2.0-only */
/* The two servers that pool_start runs in a test's guest. */
#ifndef _SELFTESTS_SERVERS_H
#define _SELFTESTS_SERVERS_H

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "must.h"

static inline void signal_server(int port, int signal)
{
	char path[32], pid[16] = "";
	int fd;

	snprintf(path, sizeof(path), "/run/yonderd-%d.pid", port);
	fd = open(path, O_RDONLY);
	if (read(fd, pid, sizeof(pid) - 1) <= 0 || kill(strtol(pid, NULL, 10), signal))
		die("cannot signal the server of %s: %m", path);
	close(fd);
	/* A signal takes a moment to reach all threads. */
	usleep(50000);
}

static inline void signal_servers(int signal)
{
	signal_server(9663, signal);
	signal_server(9664, signal);
}

#endif /* _SELFTESTS_SERVERS_H */
