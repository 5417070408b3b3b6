// SPDX-License-Identifier: GPL-2.0-only
/* The ioctls that attach, detach and list disks. */

#include <linux/capability.h>
#include <linux/fs.h>

#include "api/args.h"
#include "api/ioctl.h"
#include "api/perm.h"
#include "cluster/lookup.h"
#include "disk/disk.h"

static int check_attach(struct yonder_attach *attach, u32 flags)
{
	if (!capable(CAP_SYS_ADMIN))
		return yonder_why(attach->why, -EPERM,
				  "attaching and detaching disks needs CAP_SYS_ADMIN");
	if (attach->flags & ~flags || !yonder_is_zero(attach->reserved))
		return -EINVAL;
	if (attach->timeout > YONDER_DISK_TIMEOUT_MAX)
		return yonder_why(attach->why, -EINVAL, "a time-out is at most %d seconds",
				  YONDER_DISK_TIMEOUT_MAX);
	return yonder_name_check(attach->region, attach->why);
}

int yonder_ioctl_disk_attach(struct yonder_attach *attach)
{
	bool read_only = attach->flags & YONDER_DISK_READ_ONLY;
	struct yonder_descriptor desc;
	int ret = check_attach(attach, YONDER_DISK_READ_ONLY);

	if (ret)
		return ret;
	ret = yonder_find_for_use(attach->region, YONDER_KIND_REGION,
				  MAY_READ | (read_only ? 0 : MAY_WRITE), &desc, attach->why);
	if (ret)
		return ret;
	ret = yonder_perm_attach(&desc.info, attach->why);
	if (ret)
		return ret;
	ret = yonder_disk_attach(&desc, read_only, attach->timeout, attach->why);
	if (ret < 0)
		return ret;
	attach->number = ret;
	return 0;
}

int yonder_ioctl_disk_detach(struct yonder_attach *attach)
{
	int err = check_attach(attach, YONDER_DISK_READ_ONLY | YONDER_DISK_FORCE);

	if (err)
		return err;
	return yonder_disk_detach(attach->region, attach->flags & YONDER_DISK_FORCE, attach->why);
}

int yonder_ioctl_disk_list(struct yonder_list *list)
{
	struct yonder_disk_info info;
	int err = 0;
	u32 from;

	if (yonder_list_begin(list, 0))
		return -EINVAL;
	for (from = 0; !err && yonder_disk_next(from, &info); from = info.number + 1)
		err = yonder_array_append(&list->array, &info, sizeof(info));
	return err;
}
