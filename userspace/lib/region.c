// SPDX-License-Identifier: MIT
/* An open region. */

#include <errno.h>
#include <unistd.h>

#include "internal.h"

int yonder_region_open(const char *name, unsigned int flags)
{
	return yonder_bind(name, YONDER_KIND_REGION, flags);
}

int yonder_region_size(int fd, uint64_t *size)
{
	struct yonder_stats stats;
	int err;

	/* An index has counters too, but no position. Seeking to the end would move that. */
	if (lseek(fd, 0, SEEK_CUR) < 0)
		return yonder_fail_errno(errno == ESPIPE ? -EBADFD : -errno);
	err = yonder_get_stats(fd, &stats);
	if (!err)
		*size = stats.counter[YONDER_REGION_STAT_SIZE];
	return err;
}

static int on_span(int fd, unsigned long command, uint64_t offset, uint64_t len, uint32_t advice)
{
	struct yonder_span req = { .offset = offset, .len = len, .advice = advice };

	return yonder_request(fd, command, &req, req.why);
}

int yonder_region_advise(int fd, uint64_t offset, uint64_t len, enum yonder_advice advice)
{
	return on_span(fd, YONDER_IOC_ADVISE, offset, len, advice);
}

int yonder_region_flush(int fd, uint64_t offset, uint64_t len)
{
	return on_span(fd, YONDER_IOC_FLUSH, offset, len, 0);
}

int yonder_region_refresh(int fd, uint64_t offset, uint64_t len)
{
	return on_span(fd, YONDER_IOC_REFRESH, offset, len, 0);
}

const char *yonder_region_counter_name(unsigned int counter)
{
	static const char *const names[YONDER_REGION_STAT_NR] = {
		[YONDER_REGION_STAT_SIZE]		= "size",
		[YONDER_REGION_STAT_READS]		= "reads",
		[YONDER_REGION_STAT_WRITES]		= "writes",
		[YONDER_REGION_STAT_ATOMICS]		= "atomics",
		[YONDER_REGION_STAT_BYTES_READ]		= "bytes_read",
		[YONDER_REGION_STAT_BYTES_WRITTEN]	= "bytes_written",
		[YONDER_REGION_STAT_DOORBELLS]		= "doorbells",
		[YONDER_REGION_STAT_FLUSHES]		= "flushes",
		[YONDER_REGION_STAT_RETRIES]		= "retries",
		[YONDER_REGION_STAT_ERRORS]		= "errors",
		[YONDER_REGION_STAT_PAGES_READ]		= "pages_read",
		[YONDER_REGION_STAT_PAGES_WRITTEN]	= "pages_written",
		[YONDER_REGION_STAT_PAGES_SPARED]	= "pages_spared",
		[YONDER_REGION_STAT_PAGES_KEPT]		= "pages_kept",
		[YONDER_REGION_STAT_PAGES_DROPPED]	= "pages_dropped",
		[YONDER_REGION_STAT_PAGES_CACHED]	= "pages_cached",
		[YONDER_REGION_STAT_BYTES_COPIED]	= "bytes_copied",
		[YONDER_REGION_STAT_PAGES_MAPPED]	= "pages_mapped",
	};

	return counter < YONDER_REGION_STAT_NR ? names[counter] : NULL;
}

int yonder_buffer_register(int fd, void *buf, size_t len)
{
	struct yonder_buffer req = { .addr = (uintptr_t)buf, .len = len };

	return yonder_request(fd, YONDER_IOC_REGISTER, &req, req.why);
}

int yonder_buffer_unregister(int fd, void *buf)
{
	struct yonder_buffer req = { .addr = (uintptr_t)buf };

	return yonder_request(fd, YONDER_IOC_UNREGISTER, &req, req.why);
}

int yonder_region_submit(int fd, struct yonder_io *ios, size_t nr)
{
	bool failed = false;
	size_t at, end;
	int err;

	for (at = 0; at < nr; at++)
		ios[at].status = -ECANCELED;

	for (at = 0; at < nr; at = end) {
		struct yonder_submit req = {
			.ops = (uintptr_t)&ios[at],
			.flags = YONDER_SUBMIT_REGION,
		};

		/* The module cannot know that a barrier waits on an earlier ioctl's failure. */
		for (end = at; end < nr && end - at < YONDER_BATCH_MAX; end++)
			if (failed && ios[end].flags & YONDER_IO_BARRIER)
				nr = end;
		end = end < nr ? end : nr;
		req.nr = end - at;
		err = yonder_request(fd, YONDER_IOC_SUBMIT, &req, NULL);
		if (err)
			return err;
		while (at < end)
			failed |= ios[at++].status != 0;
	}
	return 0;
}

static int explain_invalid(const struct yonder_io *io)
{
	bool atomic = io->opcode == YONDER_IO_CAS || io->opcode == YONDER_IO_ADD;

	if (atomic && io->offset % sizeof(uint64_t))
		return yonder_fail(-EINVAL,
				   "an atomic works on an aligned word, and the offset %llu is not a multiple of 8",
				   (unsigned long long)io->offset);
	if (atomic && (io->len != sizeof(uint64_t) || io->addr % sizeof(uint64_t)))
		return yonder_fail(-EINVAL, "an atomic's result needs 8 aligned bytes");
	return yonder_fail(-EINVAL, "unknown opcode or flag, or a reserved field that is not zero");
}

int yonder_io_status(const struct yonder_io *io)
{
	switch (-io->status) {
	case 0:
		return 0;
	case EINVAL:
		return explain_invalid(io);
	case E2BIG:
		return yonder_fail(io->status, "%u bytes are past the limit of %d (1 GiB)", io->len,
				   YONDER_IO_LEN_MAX);
	case ERANGE:
		return yonder_fail(io->status, "%u bytes at %llu reach past the end of the region",
				   io->len, (unsigned long long)io->offset);
	case EFAULT:
		return yonder_fail(io->status, "the memory is not within one registered buffer");
	case EBADF:
		return yonder_fail(io->status, "the region is open read-only");
	case EPERM:
		return yonder_fail(io->status, "the range has been declared immutable");
	case ECANCELED:
		return yonder_fail(io->status, "not run, because an operation before it failed");
	case EOPNOTSUPP:
		return yonder_fail_no_atomics();
	default:
		return yonder_fail_errno(io->status);
	}
}
