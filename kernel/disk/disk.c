// SPDX-License-Identifier: GPL-2.0-only
/*
 * Attaching and detaching disks. Both can wait for a server, so neither holds
 * the table's lock: a disk's state keeps others off it, and its place in the
 * table keeps its number and its region's name taken.
 *
 * A disk that is forced off while it is open stays in the table until its last
 * close, since a filesystem names things in sysfs and /proc after its device.
 */

#include <linux/module.h>
#include <linux/xarray.h>

#include "base/compat.h"
#include "cluster/event.h"
#include "disk/disk.h"
#include "disk/queue.h"
#include "object/object.h"

enum disk_state {
	DISK_ATTACHING,
	DISK_LIVE,
	DISK_DETACHING,
	DISK_REMOVED,		/* but open; it has let go of its region, and of that name */
};

/**
 * struct disk - an attached region
 * @queue: its I/O path
 * @region: the name, which no other disk has
 * @id: the region's
 * @number: the N of yonderN
 * @state: under the table's lock
 * @closed: admits no more openers; under the gendisk's open_mutex
 * @size_lock: keeps the capacity from falling
 */
struct disk {
	struct yonder_disk_queue queue;
	char region[YONDER_NAME_MAX + 1];
	u64 id;
	u32 number;
	enum disk_state state;
	bool closed;
	struct mutex size_lock;		/* innermost */
};

static DEFINE_MUTEX(table_lock);
static DEFINE_XARRAY_ALLOC(table);

static void cleanup(struct work_struct *work);
static DECLARE_WORK(cleanup_work, cleanup);

static struct disk *device_disk(struct device *device)
{
	return dev_to_disk(device)->private_data;
}

static ssize_t region_show(struct device *device, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", device_disk(device)->region);
}

static ssize_t timeout_show(struct device *device, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%u\n", READ_ONCE(device_disk(device)->queue.timeout));
}

static ssize_t timeout_store(struct device *device, struct device_attribute *attr, const char *buf,
			     size_t len)
{
	u32 seconds;

	if (kstrtou32(buf, 10, &seconds) || seconds > YONDER_DISK_TIMEOUT_MAX)
		return -EINVAL;
	WRITE_ONCE(device_disk(device)->queue.timeout, seconds);
	return len;
}

static DEVICE_ATTR_RO(region);
static DEVICE_ATTR_RW(timeout);

static struct attribute *disk_attrs[] = { &dev_attr_region.attr, &dev_attr_timeout.attr, NULL };
static const struct attribute_group disk_group = { .name = "yonder", .attrs = disk_attrs };
static const struct attribute_group *disk_groups[] = { &disk_group, NULL };

static int disk_open(yonder_blk_opened *opened, blk_mode_t mode)
{
	struct disk *disk = yonder_opened_disk(opened)->private_data;

	lockdep_assert_held(&disk->queue.gendisk->open_mutex);
	return disk->closed ? -ENXIO : 0;
}

/* The opener no longer counts, so a disk that was forced off may have been freed by now. */
static void disk_release(YONDER_BLK_RELEASE_ARGS)
{
	queue_work(system_dfl_wq, &cleanup_work);
}

static const struct block_device_operations disk_ops = {
	.owner = THIS_MODULE,
	.open = disk_open,
	.release = disk_release,
};

static void disk_grown(struct yonder_region_handle *handle, u64 size)
{
	struct disk *disk = container_of(handle, struct disk, queue.handle);

	mutex_lock(&disk->size_lock);
	if (size >> SECTOR_SHIFT > get_capacity(disk->queue.gendisk))
		set_capacity_and_notify(disk->queue.gendisk, size >> SECTOR_SHIFT);
	mutex_unlock(&disk->size_lock);
}

static struct disk *find(const char *region)
{
	unsigned long number;
	struct disk *disk;

	lockdep_assert_held(&table_lock);
	xa_for_each(&table, number, disk)
		if (disk->state != DISK_REMOVED && !strcmp(disk->region, region))
			return disk;
	return NULL;
}

static void disk_free(struct disk *disk)
{
	yonder_disk_queue_destroy(&disk->queue);
	mutex_destroy(&disk->size_lock);
	kfree(disk);
}

static void free_removed(void)
{
	unsigned long number;
	struct disk *disk;

	lockdep_assert_held(&table_lock);
	xa_for_each(&table, number, disk)
		if (disk->state == DISK_REMOVED && !disk_openers(disk->queue.gendisk))
			disk_free(xa_erase(&table, number));
}

static int table_add(struct disk *disk, char *why)
{
	struct disk *other;
	int err;

	mutex_lock(&table_lock);
	free_removed();
	other = find(disk->region);
	if (other)
		err = yonder_why(why, -EEXIST, "%s'%s' is attached already, as /dev/yonder%u",
				 other->id == disk->id ? "" : "an earlier region named ",
				 disk->region, other->number);
	else
		err = xa_alloc(&table, &disk->number, disk, xa_limit_31b, GFP_KERNEL);
	mutex_unlock(&table_lock);
	return err;
}

static void disk_destroy(struct disk *disk)
{
	mutex_lock(&table_lock);
	xa_erase(&table, disk->number);
	mutex_unlock(&table_lock);
	yonder_event_signal();
	disk_free(disk);
}

static void set_state(struct disk *disk, enum disk_state state)
{
	mutex_lock(&table_lock);
	disk->state = state;
	if (disk->queue.forced)
		queue_work(system_dfl_wq, &cleanup_work);
	mutex_unlock(&table_lock);
	yonder_event_signal();
}

static struct disk *disk_alloc(const struct yonder_object_info *info, bool read_only, u32 timeout)
{
	struct disk *disk = kzalloc(sizeof(*disk), GFP_KERNEL);

	if (!disk)
		return NULL;
	if (yonder_disk_queue_init(&disk->queue)) {
		kfree(disk);
		return NULL;
	}
	strscpy(disk->region, info->name, sizeof(disk->region));
	disk->id = info->id;
	mutex_init(&disk->size_lock);
	disk->queue.timeout = timeout;
	disk->queue.handle.flags = read_only ? 0 : YONDER_OPEN_WRITE;
	disk->queue.handle.uncached = true;
	disk->queue.handle.grown = disk_grown;
	disk->queue.gendisk->fops = &disk_ops;
	disk->queue.gendisk->private_data = disk;
	set_disk_ro(disk->queue.gendisk, read_only);
	return disk;
}

/* With no major number, the device and its partitions get extended ones. */
static int disk_start(struct disk *disk, const struct yonder_descriptor *desc, char *why)
{
	struct yonder_region_handle *handle = &disk->queue.handle;
	struct gendisk *gendisk = disk->queue.gendisk;
	int err;

	snprintf(gendisk->disk_name, sizeof(gendisk->disk_name), "yonder%u", disk->number);
	err = yonder_region_open(handle, desc, why);
	if (err)
		return err;
	disk_grown(handle, yonder_region_size(handle->region));
	err = device_add_disk(NULL, gendisk, disk_groups);
	if (err)
		yonder_region_close(handle);
	return err;
}

int yonder_disk_attach(const struct yonder_descriptor *desc, bool read_only, u32 timeout, char *why)
{
	struct disk *disk;
	int err, number;

	if (desc->info.size < SECTOR_SIZE)
		return yonder_why(why, -EINVAL, "'%s' is smaller than a sector of %d bytes",
				  desc->info.name, SECTOR_SIZE);
	disk = disk_alloc(&desc->info, read_only, timeout);
	if (!disk)
		return -ENOMEM;
	err = table_add(disk, why);
	if (err) {
		disk_free(disk);
		return err;
	}
	err = disk_start(disk, desc, why);
	if (err) {
		disk_destroy(disk);
		return err;
	}
	number = disk->number;
	set_state(disk, DISK_LIVE);
	return number;
}

/* Deleting the device writes out a mounted filesystem, and waits for the last request. */
static void disk_remove(struct disk *disk)
{
	del_gendisk(disk->queue.gendisk);
	yonder_region_close(&disk->queue.handle);
}

/* Whoever has a partition open counts as an opener of the whole. */
static int shut_out_openers(struct disk *disk, char *why)
{
	struct gendisk *gendisk = disk->queue.gendisk;

	if (mutex_lock_killable(&gendisk->open_mutex))
		return -EINTR;
	disk->closed = !disk_openers(gendisk);
	mutex_unlock(&gendisk->open_mutex);
	if (disk->closed)
		return 0;
	return yonder_why(why, -EBUSY,
			  "/dev/%s is in use: mounted, swapped to, part of another device, or open",
			  gendisk->disk_name);
}

static bool is_swap(struct gendisk *gendisk)
{
	struct block_device *part;
	unsigned long number;
	bool swap = false;

	rcu_read_lock();
	xa_for_each(&gendisk->part_tbl, number, part)
		swap |= IS_SWAPFILE(yonder_bdev_inode(part));
	rcu_read_unlock();
	return swap;
}

/*
 * The caller has put @disk in DISK_DETACHING. One that is swap stays as it is even
 * if forced, because swapoff(2) has to open the device.
 */
static int detach(struct disk *disk, bool force, char *why)
{
	int err = shut_out_openers(disk, force ? NULL : why);

	if (!err) {
		disk_remove(disk);
		disk_destroy(disk);
	} else if (force && err == -EBUSY && !is_swap(disk->queue.gendisk)) {
		disk_remove(disk);
		set_state(disk, DISK_REMOVED);
	} else {
		set_state(disk, DISK_LIVE);
	}
	return force && err == -EBUSY ? 0 : err;
}

/* Finish with the disks that were forced off while open, and have since been closed. */
static void cleanup(struct work_struct *work)
{
	unsigned long number;
	struct disk *disk;

	mutex_lock(&table_lock);
	free_removed();
	xa_for_each(&table, number, disk) {
		if (!disk->queue.forced || disk->state != DISK_LIVE ||
		    disk_openers(disk->queue.gendisk))
			continue;
		disk->state = DISK_DETACHING;
		mutex_unlock(&table_lock);
		detach(disk, false, NULL);
		mutex_lock(&table_lock);
	}
	mutex_unlock(&table_lock);
}

/* Put the disk of @region in DISK_DETACHING. An ERR_PTR() is -ENXIO or -EBUSY. */
static struct disk *start_detach(const char *region, bool force)
{
	struct disk *disk;

	mutex_lock(&table_lock);
	disk = find(region);
	if (disk && force)
		WRITE_ONCE(disk->queue.forced, true);
	if (!disk)
		disk = ERR_PTR(-ENXIO);
	else if (disk->state != DISK_LIVE)
		disk = ERR_PTR(-EBUSY);
	else
		disk->state = DISK_DETACHING;
	mutex_unlock(&table_lock);
	return disk;
}

int yonder_disk_detach(const char *region, bool force, char *why)
{
	unsigned long seen = yonder_events();
	struct disk *disk = start_detach(region, force);
	u64 deadline = yonder_io_deadline();

	if (disk == ERR_PTR(-ENXIO))
		return yonder_why(why, -ENXIO, "'%s' is not attached on this host", region);

	/* An attach or a detach that was waiting for a request now gets on. */
	while (force && disk == ERR_PTR(-EBUSY) && !yonder_event_wait(&seen, deadline))
		disk = start_detach(region, force);
	if (disk == ERR_PTR(-ENXIO))
		return 0;
	if (IS_ERR(disk))
		return yonder_why(why, -EBUSY, "'%s' is being attached or detached", region);
	return detach(disk, force, why);
}

static void describe(struct disk *disk, struct yonder_disk_info *info)
{
	*info = (struct yonder_disk_info){
		.id = disk->id,
		.size = get_capacity(disk->queue.gendisk) << SECTOR_SHIFT,
		.number = disk->number,
		.flags = disk->queue.handle.flags & YONDER_OPEN_WRITE ? 0 : YONDER_DISK_READ_ONLY,
		.timeout = READ_ONCE(disk->queue.timeout),
		.openers = disk_openers(disk->queue.gendisk),
	};
	strscpy(info->region, disk->region, sizeof(info->region));
}

bool yonder_disk_next(u32 from, struct yonder_disk_info *info)
{
	unsigned long number;
	struct disk *disk;

	mutex_lock(&table_lock);
	xa_for_each_start(&table, number, disk, from) {
		if (disk->state == DISK_LIVE || disk->state == DISK_DETACHING) {
			describe(disk, info);
			break;
		}
	}
	mutex_unlock(&table_lock);
	return disk;
}

/* Openers pin the module, so there are none. */
void yonder_disks_exit(void)
{
	unsigned long number;
	struct disk *disk;

	cancel_work_sync(&cleanup_work);
	xa_for_each(&table, number, disk) {
		if (disk->state != DISK_REMOVED)
			disk_remove(disk);
		disk_destroy(disk);
	}
	xa_destroy(&table);
	yonder_disk_queues_exit();
}
