// SPDX-License-Identifier: MIT
/* Tasks on a region's servers. */

#include <errno.h>

#include "internal.h"

int yonder_region_run(int fd, uint64_t offset, uint64_t len, const char *task,
		      const char *const *args, char *report)
{
	struct yonder_run_task req = { .offset = offset, .len = len };
	int err = yonder_set_name(req.task, task);

	if (err)
		return err;
	for (; args && *args; args++) {
		size_t size = strlen(*args) + 1;

		if (size > sizeof(req.args) - req.args_len)
			return yonder_fail(-E2BIG, "the arguments are past the limit of %zu bytes",
					   sizeof(req.args));
		memcpy(req.args + req.args_len, *args, size);
		req.args_len += size;
	}
	err = yonder_request(fd, YONDER_IOC_RUN, &req, req.why);
	if (!err && report)
		memcpy(report, req.report, strlen(req.report) + 1);
	return err;
}

int yonder_region_copy(int from, int to, uint64_t offset, uint64_t len, uint64_t *ferried)
{
	struct yonder_copy_range req = { .source = from, .offset = offset, .len = len };
	int err = yonder_request(to, YONDER_IOC_COPY, &req, req.why);

	if (!err && ferried)
		*ferried = req.ferried;
	return err;
}
