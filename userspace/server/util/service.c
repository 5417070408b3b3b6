// SPDX-License-Identifier: GPL-2.0-only
/* The protocol of sd_notify(3). One datagram is not worth libsystemd and all that it loads. */

#include <stdatomic.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "util/log.h"
#include "util/service.h"

static void send_notification(const char *message)
{
	struct sockaddr_un addr = { .sun_family = AF_UNIX };
	const char *path = getenv("NOTIFY_SOCKET");
	size_t len = path ? strlen(path) : 0;
	int fd;

	if (!len)
		return;
	if (len > sizeof(addr.sun_path)) {
		log_line("cannot notify the service manager: NOTIFY_SOCKET is too long");
		return;
	}
	memcpy(addr.sun_path, path, len);
	if (*path == '@')
		addr.sun_path[0] = '\0';

	fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || sendto(fd, message, strlen(message), 0, (struct sockaddr *)&addr,
			     offsetof(struct sockaddr_un, sun_path) + len) < 0)
		log_line("cannot notify the service manager at %s: %m", path);
	if (fd >= 0)
		close(fd);
}

void service_ready(void)
{
	send_notification("READY=1");
}

void service_progress(void)
{
	static atomic_llong last = -1;
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	if (atomic_exchange(&last, now.tv_sec) != now.tv_sec)
		send_notification("EXTEND_TIMEOUT_USEC=600000000");
}
