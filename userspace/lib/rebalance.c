// SPDX-License-Identifier: MIT
#include <errno.h>
#include <unistd.h>

#include "internal.h"

int yonder_server_rebalance(yonder_rebalance_fn *progress, void *arg)
{
	struct yonder_rebalance req = {};
	int fd = yonder_device_open();
	int err = 0;

	if (fd < 0)
		return fd;
	while (!err && !req.done) {
		err = yonder_request(fd, YONDER_IOC_SERVER_REBALANCE, &req, req.why);
		if (!err && progress && progress(&req, arg) && !req.done)
			err = yonder_fail(-ECANCELED,
					  "stopped before the pool was even; run it again to go on");
	}
	close(fd);
	return err;
}
