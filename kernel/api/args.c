// SPDX-License-Identifier: GPL-2.0-only

#include <linux/uaccess.h>

#include "api/args.h"
#include "api/perm.h"
#include "cluster/lookup.h"

int yonder_check_address(const char *addr, char *why)
{
	if (memchr(addr, 0, YONDER_ADDR_SIZE))
		return 0;
	return yonder_why(why, -EINVAL, "an address has at most %d characters",
			  YONDER_ADDR_SIZE - 1);
}

int yonder_list_begin(struct yonder_list *list, u32 max_kind)
{
	if (list->kind > max_kind || !yonder_is_zero(list->reserved))
		return -EINVAL;
	list->array.total = 0;
	list->result_flags = 0;
	return 0;
}

int yonder_array_append(struct yonder_array *array, const void *entry, size_t size)
{
	u64 at = array->entries + (u64)array->total * size;

	if (array->total++ >= array->room)
		return 0;
	return copy_to_user(u64_to_user_ptr(at), entry, size) ? -EFAULT : 0;
}

int yonder_find_for_use(const char *name, u32 kind, int mask, struct yonder_descriptor *desc,
			char *why)
{
	int err = yonder_catalog_find(name, kind, desc, why);

	if (err)
		return err;
	err = yonder_catalog_need_home(desc, why);
	if (err)
		return err;
	return yonder_perm_access(&desc->info, mask, why);
}
