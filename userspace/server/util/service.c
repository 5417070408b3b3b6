// SPDX-License-Identifier: GPL-2.0-only

#include <stdatomic.h>
#include <systemd/sd-daemon.h>
#include <time.h>

#include "util/log.h"
#include "util/service.h"

static void send_state(const char *state)
{
	int err = sd_notify(0, state);

	if (err < 0)
		log_line("cannot notify the service manager: %s", strerror(-err));
}

void service_ready(void)
{
	send_state("READY=1");
}

void service_progress(void)
{
	static atomic_llong last = -1;
	time_t now = time(NULL);

	if (atomic_exchange(&last, now) != now)
		send_state("EXTEND_TIMEOUT_USEC=600000000");
}
