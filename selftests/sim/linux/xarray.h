/* SPDX-License-Identifier: GPL-2.0-only */
/* An XArray, as a sorted array. */
#ifndef _SIM_LINUX_XARRAY_H
#define _SIM_LINUX_XARRAY_H

struct xarray {
	spinlock_t xa_lock;	/* for all the rest */
	unsigned int count;
	struct xa_slot *slots;
};

void *xa_load(struct xarray *xa, unsigned long index);
/* The first entry from *@index to @last. */
void *xa_first(struct xarray *xa, unsigned long *index, unsigned long last);
int xa_insert(struct xarray *xa, unsigned long index, void *entry, gfp_t gfp);
/* Only into a place that has been reserved, which takes no memory. */
void xa_store(struct xarray *xa, unsigned long index, void *entry, gfp_t gfp);
void *__xa_erase(struct xarray *xa, unsigned long index);
void *xa_erase(struct xarray *xa, unsigned long index);
void xa_destroy(struct xarray *xa);

#define DEFINE_XARRAY(name)			struct xarray name = {}
#define xa_init(xa)				(*(xa) = (struct xarray){})
#define xa_reserve(xa, index, gfp)		xa_insert(xa, index, NULL, gfp)
#define xa_release				xa_erase
#define xa_empty(xa)				(!(xa)->count)
#define xa_lock(xa)				spin_lock(&(xa)->xa_lock)
#define xa_unlock(xa)				spin_unlock(&(xa)->xa_lock)
#define xa_find(xa, index, last, filter)	xa_first(xa, index, last)
#define xa_for_each(xa, index, entry) \
	for ((index) = 0; ((entry) = xa_first(xa, &(index), ULONG_MAX)); (index)++)

#endif /* _SIM_LINUX_XARRAY_H */
