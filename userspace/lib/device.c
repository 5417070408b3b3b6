// SPDX-License-Identifier: MIT
/* Reaching the module. */

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "internal.h"

const char *yonder_library_version(void)
{
	return YONDER_VERSION;
}

int yonder_device_open(void)
{
	int fd = open(YONDER_DEVICE, O_RDWR | O_CLOEXEC);

	if (fd >= 0) {
		yonder_records_opened();
		return fd;
	}

	switch (errno) {
	case ENOENT:
	case ENXIO:
	case ENODEV:
		/* Not ENOENT, which callers take for a missing index or key. */
		if (!access("/sys/module/yonder", F_OK))
			return yonder_fail(-ENODEV, "the module is loaded, but %s is missing",
					   YONDER_DEVICE);
		return yonder_fail(-ENODEV,
				   "the yonder module is not loaded; run 'modprobe yonder servers=ADDR'");
	case EACCES:
		return yonder_fail(-EACCES, "cannot open %s: it is for root and the group 'yonder'",
				   YONDER_DEVICE);
	default:
		return yonder_fail(-errno, "cannot open %s: %m", YONDER_DEVICE);
	}
}

int yonder_request(int fd, unsigned long command, void *arg, const char *why)
{
	if (ioctl(fd, command, arg) >= 0)
		return 0;
	if (why && *why)
		return yonder_fail(-errno, "%.*s", YONDER_WHY_SIZE, why);
	return yonder_fail_errno(-errno);
}

int yonder_bind(const char *name, enum yonder_kind kind, unsigned int flags)
{
	struct yonder_open req = { .kind = kind, .flags = flags };
	int fd, err;

	err = yonder_set_name(req.name, name);
	if (err)
		return err;
	fd = yonder_device_open();
	if (fd < 0)
		return fd;
	err = yonder_request(fd, YONDER_IOC_OPEN, &req, req.why);
	if (err) {
		close(fd);
		return err;
	}
	return fd;
}

int yonder_set_name(char field[YONDER_NAME_MAX + 1], const char *name)
{
	size_t len = strlen(name);

	if (len > YONDER_NAME_MAX)
		return yonder_fail(-ENAMETOOLONG,
				   "a name of %zu characters is past the limit of %d",
				   len, YONDER_NAME_MAX);
	memcpy(field, name, len + 1);
	return 0;
}
