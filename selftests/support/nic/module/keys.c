// SPDX-License-Identifier: GPL-2.0-only
/*
 * Programs' registrations. mlx5 keeps a freed key whole and gives it to the next
 * registration, where Soft-RoCE takes a new index and a random low byte.
 *
 * No interface chooses a key, so this moves the new registration inside Soft-RoCE's
 * own table. Its header is not installed: the structures below say where the few
 * fields are, and each use first checks that they hold what they should.
 */

#include <linux/slab.h>

#include "compat.h"
#include "strict.h"

/* A key is an index into the table, above one byte. */
#define KEY_INDEX(key)	((key) >> 8)

/* The start of struct rxe_pool. */
struct rxe_table {
	void *unused_pointers[3];
	int unused_ints[3];
	size_t unused_sizes[2];
	struct xarray entries;
};

/* The start of struct rxe_mr. */
struct rxe_registration {
	struct rxe_table *table;
	void *self;
	struct kref unused_kref;
	struct list_head unused_list;
	struct completion unused_completion;
	u32 index;
	struct ib_mr mr;
	void *unused_umem;
	u32 lkey;
	u32 rkey;
};

struct freed_key {
	struct list_head node;
	u32 device_index;
	u32 key;
};

static DEFINE_MUTEX(freed_lock);
/* The last to be freed comes first. */
static LIST_HEAD(freed_keys);

static void push_key(const struct ib_device *device, u32 key)
{
	struct freed_key *freed = kmalloc(sizeof(*freed), GFP_KERNEL | __GFP_NOFAIL);

	freed->device_index = device->index;
	freed->key = key;
	mutex_lock(&freed_lock);
	list_add(&freed->node, &freed_keys);
	mutex_unlock(&freed_lock);
}

/* Returns 0, which is no key, if the device has freed none. */
static u32 pop_key(const struct ib_device *device)
{
	struct freed_key *freed;
	u32 key = 0;

	mutex_lock(&freed_lock);
	list_for_each_entry(freed, &freed_keys, node) {
		if (freed->device_index == device->index) {
			key = freed->key;
			list_del(&freed->node);
			kfree(freed);
			break;
		}
	}
	mutex_unlock(&freed_lock);
	return key;
}

static bool layout_is_known(struct rxe_registration *reg)
{
	return reg->self == reg && reg->index == KEY_INDEX(reg->mr.lkey) &&
	       reg->lkey == reg->mr.lkey && reg->rkey == reg->mr.rkey &&
	       xa_load(&reg->table->entries, reg->index) == reg;
}

static void reuse_key(const struct ib_device *device, struct ib_mr *mr)
{
	struct rxe_registration *reg = container_of(mr, struct rxe_registration, mr);
	u32 key;

	if (WARN_ONCE(!layout_is_known(reg), "struct rxe_mr has changed; update %s\n", __FILE__))
		return;
	key = pop_key(device);
	/* The index is taken only if Soft-RoCE has since been through all the others. */
	if (!key || xa_insert(&reg->table->entries, KEY_INDEX(key), NULL, GFP_KERNEL))
		return;

	xa_erase(&reg->table->entries, reg->index);
	reg->index = KEY_INDEX(key);
	reg->lkey = key;
	reg->rkey = key;
	mr->lkey = key;
	mr->rkey = key;
	xa_store(&reg->table->entries, reg->index, reg, GFP_KERNEL);
}

static struct ib_mr *reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 iova, int access,
				 REG_MR_PARAMETERS)
{
	struct ib_mr *mr;

	if (!strict_has_atomics())
		access &= ~IB_ACCESS_REMOTE_ATOMIC;
	mr = strict_rxe.reg_user_mr(pd, start, length, iova, access, REG_MR_ARGUMENTS);
	if (!IS_ERR(mr) && strict_driver->reuses_keys)
		reuse_key(pd->device, mr);
	return mr;
}

static int dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
	const struct ib_device *device = mr->device;
	bool from_program = mr->type == IB_MR_TYPE_USER;
	u32 key = mr->lkey;
	int ret;

	ret = strict_rxe.dereg_mr(mr, udata);
	if (!ret && from_program)
		push_key(device, key);
	return ret;
}

void strict_keys_attach(struct ib_device_ops *ops)
{
	ops->reg_user_mr = reg_user_mr;
	if (strict_driver->reuses_keys)
		ops->dereg_mr = dereg_mr;
}
