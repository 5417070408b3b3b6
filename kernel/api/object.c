// SPDX-License-Identifier: GPL-2.0-only
/* The ioctls that create, list, drop and change objects by name. */

#include <linux/fs.h>

#include "admin/catalog.h"
#include "api/args.h"
#include "api/index.h"
#include "api/ioctl.h"
#include "api/perm.h"
#include "disk/disk.h"

int yonder_ioctl_create(struct yonder_create *create)
{
	struct yonder_descriptor desc = { .info.lease_policy = create->lease_policy };
	int err;

	if (create->flags & ~(YONDER_CREATE_MODE | YONDER_CREATE_SWAP) ||
	    !yonder_is_zero(create->reserved))
		return -EINVAL;
	err = yonder_name_check(create->name, create->why);
	if (err)
		return err;
	err = yonder_check_address(create->on, create->why);
	if (err)
		return err;
	if (create->kind != YONDER_KIND_INDEX && create->kind != YONDER_KIND_REGION)
		return yonder_why(create->why, -EINVAL, "%u is no kind of object", create->kind);
	if (create->lease_policy > YONDER_LEASES_OFF)
		return yonder_why(create->why, -EINVAL, "%u is no lease policy",
				  create->lease_policy);
	if (create->mode & ~0777)
		return yonder_why(create->why, -EINVAL, "a mode is at most 0777");

	strscpy(desc.info.name, create->name, sizeof(desc.info.name));
	yonder_perm_init(&desc.info, create->flags & YONDER_CREATE_MODE ? create->mode :
			 YONDER_MODE_DEFAULT);
	if (create->kind == YONDER_KIND_REGION)
		return yonder_region_create(&desc, create);
	if (create->size || create->apart_from[0] || create->flags & YONDER_CREATE_SWAP)
		return yonder_why(create->why, -EINVAL,
				  "only regions have a size, keep apart, or are for swap");
	return yonder_index_create(&desc, create->on, create->why);
}

static int emit_object(struct yonder_array *array, const void *entry, size_t size)
{
	struct yonder_object_info info = *(const struct yonder_object_info *)entry;

	yonder_perm_show(&info);
	return yonder_array_append(array, &info, sizeof(info));
}

int yonder_ioctl_list(struct yonder_list *list)
{
	int err = yonder_list_begin(list, YONDER_KIND_REGION);

	return err ? err : yonder_catalog_list(list, emit_object);
}

int yonder_ioctl_info(struct yonder_info *info)
{
	struct yonder_descriptor desc;
	int err;

	if (info->kind > YONDER_KIND_REGION || info->reserved)
		return -EINVAL;
	info->shares.total = 0;
	info->holders.total = 0;
	err = yonder_catalog_peek(info->name, info->kind, &desc, info->why);
	if (err)
		return err;

	if (desc.info.kind == YONDER_KIND_INDEX && desc.info.health == YONDER_HEALTH_OK &&
	    !yonder_perm_access(&desc.info, MAY_READ, NULL))
		err = yonder_catalog_holders(&desc, yonder_array_append, &info->holders, info->why);
	if (!err)
		err = yonder_catalog_shares(&desc, yonder_array_append, &info->shares, info->why);
	info->object = desc.info;
	yonder_perm_show(&info->object);
	return err;
}

int yonder_ioctl_drop(struct yonder_drop *drop)
{
	struct yonder_descriptor desc;
	int err;

	if (drop->kind > YONDER_KIND_REGION || drop->flags || !yonder_is_zero(drop->reserved))
		return -EINVAL;
	err = yonder_catalog_find(drop->name, drop->kind, &desc, drop->why);
	if (err)
		return err;
	err = yonder_perm_drop(&desc.info, drop->why);
	if (err)
		return err;
	return yonder_catalog_drop(&desc, drop->why);
}

static u32 if_valid(const struct yonder_setattr *attr, u32 which, u32 value)
{
	return attr->valid & which ? value : YONDER_WIRE_UNCHANGED;
}

static bool is_attached(u64 id)
{
	struct yonder_disk_info disk;
	u32 from;

	for (from = 0; yonder_disk_next(from, &disk); from = disk.number + 1)
		if (disk.id == id)
			return true;
	return false;
}

int yonder_ioctl_setattr(struct yonder_setattr *attr)
{
	struct yonder_setattr mapped = *attr;
	struct yonder_descriptor desc;
	int err;

	if (attr->valid & ~(YONDER_ATTR_MODE | YONDER_ATTR_UID | YONDER_ATTR_GID) ||
	    !yonder_is_zero(attr->reserved))
		return -EINVAL;
	if (attr->valid & YONDER_ATTR_MODE && attr->mode & ~0777)
		return yonder_why(attr->why, -EINVAL, "a mode is at most 0777");

	err = yonder_find_for_use(attr->name, 0, 0, &desc, attr->why);
	if (err)
		return err;
	err = yonder_perm_setattr(&desc.info, &mapped);
	if (err)
		return yonder_why(attr->why, err, "%s", mapped.why);
	if (yonder_perm_shares(&desc.info, &mapped) && is_attached(desc.info.id))
		return yonder_why(attr->why, -EBUSY,
				  "'%s' is attached as a disk, and must stay private; detach it first",
				  desc.info.name);
	return yonder_catalog_setattr(&desc, if_valid(attr, YONDER_ATTR_UID, mapped.uid),
				      if_valid(attr, YONDER_ATTR_GID, mapped.gid),
				      if_valid(attr, YONDER_ATTR_MODE, mapped.mode), attr->why);
}
