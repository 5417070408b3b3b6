// SPDX-License-Identifier: GPL-2.0-only

struct xa_slot {
	unsigned long index;
	void *entry;
};

/* The first slot at or above @index, which may be the one past the end. */
static unsigned int rank(const struct xarray *xa, unsigned long index)
{
	unsigned int at = 0;

	while (at < xa->count && xa->slots[at].index < index)
		at++;
	return at;
}

static bool has_slot(const struct xarray *xa, unsigned int at, unsigned long index)
{
	return at < xa->count && xa->slots[at].index == index;
}

void *xa_first(struct xarray *xa, unsigned long *index, unsigned long last)
{
	unsigned int at = rank(xa, *index);

	while (at < xa->count && !xa->slots[at].entry)
		at++;
	if (at == xa->count || xa->slots[at].index > last)
		return NULL;
	*index = xa->slots[at].index;
	return xa->slots[at].entry;
}

void *xa_load(struct xarray *xa, unsigned long index)
{
	return xa_first(xa, &index, index);
}

int xa_insert(struct xarray *xa, unsigned long index, void *entry, gfp_t gfp)
{
	unsigned int at;

	might_sleep();
	at = rank(xa, index);
	if (has_slot(xa, at, index))
		return -EBUSY;
	xa->slots = machine_realloc(xa->slots, (xa->count + 1) * sizeof(*xa->slots));
	memmove(xa->slots + at + 1, xa->slots + at, (xa->count++ - at) * sizeof(*xa->slots));
	xa->slots[at] = (struct xa_slot){ index, entry };
	return 0;
}

void xa_store(struct xarray *xa, unsigned long index, void *entry, gfp_t gfp)
{
	unsigned int at;

	xa_lock(xa);
	at = rank(xa, index);
	WARN_ON(!has_slot(xa, at, index));
	xa->slots[at].entry = entry;
	xa_unlock(xa);
}

void *__xa_erase(struct xarray *xa, unsigned long index)
{
	unsigned int at = rank(xa, index);
	void *entry = xa_load(xa, index);

	lockdep_assert_held(&xa->xa_lock);
	if (!has_slot(xa, at, index))
		return NULL;
	memmove(xa->slots + at, xa->slots + at + 1, (--xa->count - at) * sizeof(*xa->slots));
	if (!xa->count)
		xa_destroy(xa);
	return entry;
}

void *xa_erase(struct xarray *xa, unsigned long index)
{
	void *entry;

	xa_lock(xa);
	entry = __xa_erase(xa, index);
	xa_unlock(xa);
	return entry;
}

void xa_destroy(struct xarray *xa)
{
	kfree(xa->slots);
	xa->slots = NULL;
	xa->count = 0;
}
