// SPDX-License-Identifier: GPL-2.0-only
/* The private filesystem in which each open region has an inode. */

#include <linux/backing-dev.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/mount.h>
#include <linux/pseudo_fs.h>
#include <linux/writeback.h>

#include "base/compat.h"
#include "base/deadline.h"
#include "region/cache.h"
#include "region/deferred.h"

static struct vfsmount *mount;
static DECLARE_COMPLETION(unmounted);

struct file *yonder_cache_open(struct yonder_region *region, bool writable,
			       const struct file_operations *fops)
{
	struct file *file;

	ihold(region->inode);
	file = alloc_file_pseudo(region->inode, mount, region->object->desc.info.name,
				 O_LARGEFILE | (writable ? O_RDWR : O_RDONLY), fops);
	if (IS_ERR(file)) {
		iput(region->inode);
		return file;
	}
	__module_get(fops->owner);
	file_ra_state_init(&file->f_ra, file->f_mapping);
	return file;
}

/* /proc/PID/map_files leads to the inode, and must not be a way to truncate it. */
static int refuse_setattr(struct mnt_idmap *idmap, struct dentry *dentry, struct iattr *attr)
{
	return -EPERM;
}

static const struct inode_operations region_iops = {
	.setattr = refuse_setattr,
};

int yonder_cache_attach(struct yonder_region *region)
{
	struct inode *inode = new_inode(mount->mnt_sb);

	if (!inode)
		return -ENOMEM;
	inode->i_ino = get_next_ino();
	inode->i_mode = S_IFREG;
	inode->i_flags |= S_PRIVATE | S_NOATIME | S_NOCMTIME;
	inode->i_op = &region_iops;
	inode->i_private = region;
	inode->i_mapping->a_ops = &yonder_region_aops;
	/* Hosts that share a region must be able to write to neighbouring pages. */
	if (!region->shared)
		mapping_set_folio_order_range(inode->i_mapping, 0, ilog2(YONDER_FOLIO_PAGES));
	/* Write-back passes over inodes that are not hashed. */
	insert_inode_hash(inode);

	region->inode = inode;
	mt_init_flags(&region->advice, MT_FLAGS_USE_RCU);
	init_waitqueue_head(&region->stripe_wq);
	yonder_deferred_init(region);
	return 0;
}

void yonder_cache_detach(struct yonder_region *region)
{
	yonder_deferred_destroy(region);
	iput(region->inode);
}

/* sync(2) has passed over the deferred folios, as they look clean. */
static int region_sync_fs(struct super_block *sb, int wait)
{
	int err;

	if (!wait)
		return 0;
	err = yonder_deferred_wait_all(yonder_io_deadline());
	if (!err)
		sync_inodes_sb(sb);
	return err;
}

static const struct super_operations region_sops = {
	.sync_fs = region_sync_fs,
	.statfs = simple_statfs,
	.drop_inode = inode_just_drop,
};

static int region_init_fs_context(struct fs_context *fc)
{
	struct pseudo_fs_context *pseudo = init_pseudo(fc, YONDER_WIRE_MAGIC);

	if (!pseudo)
		return -ENOMEM;
	pseudo->ops = &region_sops;
	return 0;
}

static void region_kill_sb(struct super_block *sb)
{
	kill_anon_super(sb);
	complete(&unmounted);
}

/* With an owner, the mount would keep the module from ever being removed. */
static struct file_system_type region_fs = {
	.name = "yonder",
	.init_fs_context = region_init_fs_context,
	.kill_sb = region_kill_sb,
};

int yonder_cache_mount(void)
{
	struct super_block *sb;
	int err;

	mount = kern_mount(&region_fs);
	if (IS_ERR(mount))
		return PTR_ERR(mount);
	sb = mount->mnt_sb;
	err = super_setup_bdi_name(sb, "yonder");
	if (err) {
		yonder_cache_unmount();
		return err;
	}
	sb->s_iflags |= SB_I_CGROUPWB;
	sb->s_bdi->ra_pages = YONDER_READ_AHEAD_PAGES;
	sb->s_bdi->io_pages = YONDER_READ_AHEAD_PAGES;
	return 0;
}

/* A file lets go of the module a moment before it lets go of the mount. */
void yonder_cache_unmount(void)
{
	kern_unmount(mount);
	wait_for_completion(&unmounted);
}
