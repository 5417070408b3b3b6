// SPDX-License-Identifier: GPL-2.0-only

#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/fs_struct.h>
#include <linux/fs.h>

#include "api/perm.h"
#include "base/why.h"

#define MODE_OTHER_USERS	0077

static bool is_owner(const struct yonder_object_info *info)
{
	return uid_eq(current_fsuid(), make_kuid(&init_user_ns, info->uid));
}

static bool is_member(u32 gid)
{
	return in_group_p(make_kgid(&init_user_ns, gid));
}

void yonder_perm_init(struct yonder_object_info *info, u32 mode)
{
	info->uid = from_kuid(&init_user_ns, current_fsuid());
	info->gid = from_kgid(&init_user_ns, current_fsgid());
	info->mode = mode & ~current_umask();
}

int yonder_perm_access(const struct yonder_object_info *info, int mask, char *why)
{
	u32 granted = info->mode >> (is_owner(info) ? 6 : is_member(info->gid) ? 3 : 0);

	if (!(mask & ~granted) || (mask == MAY_READ && capable(CAP_DAC_READ_SEARCH)) ||
	    capable(CAP_DAC_OVERRIDE))
		return 0;
	return yonder_why(why, -EACCES, "no permission to %s '%s' (owner %u, group %u, mode %04o)",
			  mask & MAY_WRITE ? "write" : "read", info->name, info->uid, info->gid,
			  info->mode);
}

int yonder_perm_drop(const struct yonder_object_info *info, char *why)
{
	/* Its owner was lost with it, and so was all that a permission could protect. */
	if (info->health == YONDER_HEALTH_LOST)
		return 0;
	if (is_owner(info) || capable(CAP_FOWNER))
		return 0;
	return yonder_why(why, -EPERM, "only its owner, user %u, may drop '%s'", info->uid,
			  info->name);
}

int yonder_perm_attach(const struct yonder_object_info *info, char *why)
{
	if (!is_owner(info))
		return yonder_why(why, -EPERM,
				  "user %u owns the region, and could use the disk; drop it or, if you trust its contents, run 'yonder chown %u %s'",
				  info->uid, from_kuid_munged(current_user_ns(), current_fsuid()),
				  info->name);
	if (info->mode & MODE_OTHER_USERS)
		return yonder_why(why, -EPERM,
				  "the region has mode %04o, so other users could use the disk; run 'yonder chmod 600 %s'",
				  info->mode, info->name);
	return 0;
}

bool yonder_perm_shares(const struct yonder_object_info *info, const struct yonder_setattr *attr)
{
	return (attr->valid & YONDER_ATTR_MODE && attr->mode & MODE_OTHER_USERS) ||
	       (attr->valid & YONDER_ATTR_UID && attr->uid != info->uid);
}

int yonder_perm_setattr(const struct yonder_object_info *info, struct yonder_setattr *attr)
{
	bool owner = is_owner(info);

	if (attr->valid & YONDER_ATTR_MODE && !owner && !capable(CAP_FOWNER))
		return yonder_why(attr->why, -EPERM, "only its owner may change the mode of '%s'",
				  info->name);

	if (attr->valid & YONDER_ATTR_UID) {
		kuid_t uid = make_kuid(current_user_ns(), attr->uid);

		if (!uid_valid(uid))
			return yonder_why(attr->why, -EINVAL, "%u is no user id", attr->uid);
		attr->uid = from_kuid(&init_user_ns, uid);
		if (!(owner && attr->uid == info->uid) && !capable(CAP_CHOWN))
			return yonder_why(attr->why, -EPERM, "changing an owner needs CAP_CHOWN");
	}

	if (attr->valid & YONDER_ATTR_GID) {
		kgid_t gid = make_kgid(current_user_ns(), attr->gid);

		if (!gid_valid(gid))
			return yonder_why(attr->why, -EINVAL, "%u is no group id", attr->gid);
		attr->gid = from_kgid(&init_user_ns, gid);
		if (!(owner && (attr->gid == info->gid || is_member(attr->gid))) &&
		    !capable(CAP_CHOWN))
			return yonder_why(attr->why, -EPERM,
					  "only its owner may give '%s' to a group, and only to their own",
					  info->name);
	}
	return 0;
}

void yonder_perm_show(struct yonder_object_info *info)
{
	info->uid = from_kuid_munged(current_user_ns(), make_kuid(&init_user_ns, info->uid));
	info->gid = from_kgid_munged(current_user_ns(), make_kgid(&init_user_ns, info->gid));
}
